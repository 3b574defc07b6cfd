/* The steps of one inference request. */
#include "job.h"

#include <fenv.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "serve/base/log.h"

http_status status_for(oph_code code) {
    switch (code) {
    case OPH_OK: return HTTP_OK;
    case OPH_INVALID_ARGUMENT:
    case OPH_NOT_FOUND:
    case OPH_OUT_OF_RANGE:
    case OPH_UNSUPPORTED: return HTTP_BAD_REQUEST;
    case OPH_OUT_OF_MEMORY:
    case OPH_CANCELLED:
    case OPH_DEADLINE_EXCEEDED:
    case OPH_LIMIT_EXCEEDED:
    case OPH_UNAVAILABLE:
    case OPH_STATE_LOST: return HTTP_UNAVAILABLE;
    default: return HTTP_INTERNAL_ERROR;
    }
}

static const oph_graph_info *graph_of(const inference_job *job) {
    return oph_session_describe(job->version->session);
}

/* ---- Before the run ---- */

static bool refuse_handle(const char *name, problem *why) {
    return problem_set(why, "output \"%s\" is a handle, which is never sent", name);
}

/* Only the graph's outputs can be asked for, and each once, so the job's `outputs` have room. */
static bool check_outputs(const inference_job *job, problem *why) {
    const oph_graph_info *info = graph_of(job);
    const requested_output *wanted = job->request.outputs;
    for (int64_t i = 0; i < job->request.output_count; i++) {
        int64_t index = find_value(info->outputs, info->output_count, wanted[i].name);
        if (index < 0) return problem_set(why, "the model has no output \"%s\"", wanted[i].name);
        if (info->outputs[index]->type->dtype == OPH_HANDLE)
            return refuse_handle(wanted[i].name, why);
        for (int64_t j = 0; j < i; j++)
            if (strcmp(wanted[j].name, wanted[i].name) == 0)
                return problem_set(why, "output \"%s\" is asked for twice", wanted[i].name);
    }
    return true;
}

const oph_tensor *job_find_input(const inference_job *job, const char *name) {
    for (int64_t i = 0; i < job->request.input_count; i++)
        if (strcmp(job->request.input_names[i], name) == 0) return job->request.inputs[i];
    return NULL;
}

bool job_has_batch_axis(const inference_job *job, int64_t input) {
    const oph_graph_info *info = graph_of(job);
    int64_t index = find_value(info->inputs, info->input_count, job->request.input_names[input]);
    return index >= 0 && job->version->batch.in_input[index] && job->request.inputs[input]->rank;
}

/* Inputs that are too many, or disagree on their rows, are left to a run of their own. */
static bool count_rows(inference_job *job, problem *why) {
    int64_t limit = job->version->config.max_batch_size, rows = -1;
    if (job->request.input_count > graph_of(job)->input_count) return true;
    for (int64_t i = 0; i < job->request.input_count; i++) {
        if (!job_has_batch_axis(job, i)) continue;
        int64_t size = job->request.inputs[i]->shape[0];
        if (size > limit)
            return problem_set(
                why, "input \"%s\" has %" PRId64 " rows, but \"max_batch_size\" is %" PRId64,
                job->request.input_names[i], size, limit);
        rows = rows < 0 || rows == size ? size : 0;
    }
    job->rows = rows < 0 ? 0 : rows;
    return true;
}

http_status job_prepare(inference_job *job) {
    problem *why = &job->exchange->why;
    if (!check_outputs(job, why) || (job->version->batch.in_input && !count_rows(job, why)))
        return HTTP_BAD_REQUEST;
    size_t room = (size_t)graph_of(job)->output_count + 1;
    if (!(job->outputs = malloc(room * (sizeof *job->outputs + 2 * sizeof(void *))))) {
        problem_set(why, "out of memory");
        return HTTP_UNAVAILABLE;
    }
    job->values = (oph_value **)(job->outputs + room);
    job->results = (const oph_tensor **)(job->values + room);
    return HTTP_OK;
}

void job_release(inference_job *job) {
    free(job->outputs);
    request_release(&job->request);
    version_release(job->version);
}

bool job_check_ready(inference_job *job) {
    problem *why = &job->exchange->why;
    return model_check_version(job->model, job->version, why) ||
           problem_prefix(why, "model \"%s\" is not ready: ", job->exchange->model);
}

/* ---- The run, and the reply ---- */

/* A plugin's shape function may say one thing of a name, and another of a number. */
static void check_rows(const inference_job *job, int64_t rows) {
    for (int64_t i = 0; i < graph_of(job)->output_count; i++) {
        const oph_tensor *result = job->results[i];
        if (result->dtype == OPH_HANDLE || (result->rank && result->shape[0] == rows)) continue;
        if (atomic_exchange(&job->version->batch.can_join, false))
            log_event(OPH_LOG_WARNING,
                      "model \"%s\": from now on each request runs alone, since output \"%s\" does "
                      "not have as many rows as the inputs",
                      job->exchange->model, graph_of(job)->outputs[i]->name);
    }
}

/* Every run is a full one, so that a model's effects do not depend on what is asked for. */
oph_code job_run(inference_job *job, model_run *turn, oph_session *session, input_list inputs,
                 int64_t rows) {
    model_traffic *traffic = model_traffic_of(job->model);
    int64_t output_count = graph_of(job)->output_count;
    job->run_time = monotonic_nanoseconds();
    traffic_begin_run(traffic, job->version->session, session, turn);
    oph_error *error = oph_session_run(session, inputs.names, inputs.tensors, inputs.count, NULL,
                                       job->values, output_count);
    traffic_end_run(traffic, turn);
    job->run_nanoseconds = monotonic_nanoseconds() - job->run_time;
    /* A rounding mode that a kernel has left must not reach this thread's next request. */
    (void)fesetenv(FE_DFL_ENV);
    oph_code code = oph_error_code(error);
    if (!succeeded(error, &job->exchange->why)) return code;
    statistics_count_run(&job->version->statistics, rows ? rows : 1, job->run_nanoseconds);
    for (int64_t i = 0; i < output_count; i++) job->results[i] = oph_value_tensor(job->values[i]);
    if (rows && job->version->batch.can_join) check_rows(job, rows);
    return OPH_OK;
}

void job_drop_values(inference_job *job) {
    for (int64_t i = 0; i < graph_of(job)->output_count; i++) oph_value_release(job->values[i]);
}

http_status job_reply(inference_job *job) {
    http_exchange *exchange = job->exchange;
    const inference_request *request = &job->request;
    const oph_graph_info *info = graph_of(job);
    inference_response response = {exchange->model, job->version->number, request->id, job->outputs,
                                   0};
    for (int64_t i = 0; i < request->output_count; i++) {
        const requested_output *wanted = &request->outputs[i];
        const oph_tensor *tensor =
            job->results[find_value(info->outputs, info->output_count, wanted->name)];
        if (tensor->dtype == OPH_HANDLE) {
            refuse_handle(wanted->name, &exchange->why);
            return HTTP_BAD_REQUEST;
        }
        response.outputs[response.output_count++] =
            (response_output){wanted->name, wanted->is_binary, tensor};
    }
    for (int64_t i = 0; !request->output_count && i < info->output_count; i++)
        if (job->results[i] && job->results[i]->dtype != OPH_HANDLE)
            response.outputs[response.output_count++] = (response_output){
                info->outputs[i]->name, request->binary_by_default, job->results[i]};
    exchange->reply_json_length = response_write(exchange->reply, &response);
    if (fflush(exchange->reply) == 0 && !ferror(exchange->reply)) return HTTP_OK;
    problem_set(&exchange->why, "there was no memory for the reply");
    return HTTP_UNAVAILABLE;
}

http_status job_answer(inference_job *job, model_run *turn) {
    oph_code code = job_run(job, turn, job->version->session, job_inputs(job), job->rows);
    if (code != OPH_OK) return status_for(code);
    http_status status = job_reply(job);
    job_drop_values(job);
    return status;
}

/* A model that is not ready keeps no request waiting, not even one that was in its queue. */
http_status job_answer_alone(inference_job *job) {
    model_traffic *traffic = model_traffic_of(job->model);
    bool must_wait = !traffic_try_enter(traffic);
    if (must_wait && !traffic_enter(traffic, &job->exchange->why)) return HTTP_UNAVAILABLE;
    model_run turn = {0};
    http_status status =
        !must_wait || job_check_ready(job) ? job_answer(job, &turn) : HTTP_UNAVAILABLE;
    traffic_leave(traffic, &turn);
    return status;
}
