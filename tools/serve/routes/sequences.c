/* Requests that are in a sequence. */
#include "sequences.h"

#include <stdlib.h>

/* ---- One run ---- */

/* Adds the state to the request's inputs, for which `inputs` has room. */
static oph_code feed_state(inference_job *job, sequence_state *state, input_list *inputs) {
    const inference_request *request = &job->request;
    const model_config *config = &job->version->config;
    const oph_graph_info *info = oph_session_describe(state->fork);
    problem *why = &job->exchange->why;
    for (; inputs->count < request->input_count; inputs->count++) {
        inputs->names[inputs->count] = request->input_names[inputs->count];
        inputs->tensors[inputs->count] = request->inputs[inputs->count];
    }
    for (int64_t i = 0; i < config->state_count; i++) {
        const char *name = info->inputs[config->states[i].input]->name;
        if (job_find_input(job, name)) {
            if (request->sequence.starts) continue;
            problem_set(why, "input \"%s\" is a state, which only a sequence's start may give",
                        name);
            return OPH_INVALID_ARGUMENT;
        }
        oph_host *host = repository_host(job->exchange->repository);
        oph_code code =
            state->values[i] ? OPH_OK : sequence_state_set_zeros(state, i, host, request, why);
        if (code != OPH_OK) return code;
        inputs->names[inputs->count] = name;
        inputs->tensors[inputs->count++] = oph_value_tensor(state->values[i]);
    }
    return OPH_OK;
}

static oph_code run_with_state(inference_job *job, model_run *turn, sequence_state *state) {
    size_t room = (size_t)(job->request.input_count + job->version->config.state_count) + 1;
    input_list inputs = {calloc(room, sizeof(char *)), calloc(room, sizeof(oph_tensor *)), 0};
    oph_code code = OPH_OUT_OF_MEMORY;
    if (inputs.names && inputs.tensors)
        code = feed_state(job, state, &inputs);
    else
        problem_set(&job->exchange->why, "out of memory");
    if (code == OPH_OK) code = job_run(job, turn, state->fork, inputs, 0);
    free(inputs.names);
    free(inputs.tensors);
    return code;
}

static bool is_state(const model_config *config, int64_t output) {
    for (int64_t i = 0; i < config->state_count; i++)
        if (config->states[i].output == output) return true;
    return false;
}

/* For a request that names no outputs. A model that has nothing else to say sends its state. */
static void leave_out_state(inference_job *job) {
    const model_config *config = &job->version->config;
    int64_t other = oph_session_describe(job->version->session)->output_count - 1;
    while (other >= 0 && is_state(config, other)) other--;
    for (int64_t i = 0; other >= 0 && i < config->state_count; i++)
        job->results[config->states[i].output] = NULL;
}

static http_status advance_and_reply(inference_job *job, sequence_state *state) {
    if (!job->request.sequence.ends &&
        !sequence_state_advance(state, job->values, &job->exchange->why))
        return HTTP_UNAVAILABLE;
    if (!job->request.output_count) leave_out_state(job);
    return job_reply(job);
}

/* A run that was cut short has changed an unknown part of the state, and one whose reply was lost
 * has changed all of it. The same request sent again would get a wrong answer, so none may follow.
 */
static http_status run_in_turn(inference_job *job, model_run *turn, sequence_state *state) {
    problem *why = &job->exchange->why;
    oph_code code = OPH_OK;
    if (job->request.sequence.starts) {
        /* A fork runs plugins' code, which may be as stuck as a kernel. */
        model_traffic *traffic = model_traffic_of(job->model);
        traffic_begin_run(traffic, job->version->session, job->version->session, turn);
        code = sequence_state_open(state, job->version, job->exchange->account.budget, why);
        traffic_end_run(traffic, turn);
    }
    if (code == OPH_OK) code = run_with_state(job, turn, state);
    http_status status = code == OPH_OK ? advance_and_reply(job, state) : status_for(code);
    if (code == OPH_OK) job_drop_values(job);
    bool is_cut_short = code == OPH_CRASHED || (job->run_time && status == HTTP_UNAVAILABLE);
    if (is_cut_short || (code == OPH_OK && status != HTTP_OK))
        sequence_state_lose(state, why->text);
    return code == OPH_STATE_LOST && !job->request.sequence.starts ? HTTP_BAD_REQUEST : status;
}

/* What the version's own session has lost with a worker is nothing to a fork, which finds its own
 * losses when it runs. */
static http_status take_turn(inference_job *job, sequence_state *state) {
    model_traffic *traffic = model_traffic_of(job->model);
    http_status status = job_prepare(job);
    if (status != HTTP_OK) return status;
    if (traffic_count_stuck(traffic, job->version->session) && !job_check_ready(job))
        return HTTP_UNAVAILABLE;
    if (!traffic_try_enter(traffic) && !traffic_enter(traffic, &job->exchange->why))
        return HTTP_UNAVAILABLE;
    model_run turn = {0};
    status = run_in_turn(job, &turn, state);
    traffic_leave(traffic, &turn);
    return status;
}

/* ---- Starts and ends ---- */

static http_status refuse_closed(inference_job *job, const char *name) {
    problem_set(&job->exchange->why,
                "sequence %s is not open: it has ended, was idle too long, or never had a "
                "\"sequence_start\"",
                name);
    return HTTP_BAD_REQUEST;
}

static http_status go_on(inference_job *job, const char *name, sequence_state *state) {
    if (!state->version) return refuse_closed(job, name);
    version_release(job->version);
    job->version = version_retain(state->version);
    http_status status = state->fork ? take_turn(job, state) : HTTP_BAD_REQUEST;
    if (state->fork || status != HTTP_BAD_REQUEST) return status;
    problem_set(&job->exchange->why, "sequence %s has lost its state, and must start anew: %s",
                name, state->loss ? state->loss : "out of memory");
    return HTTP_BAD_REQUEST;
}

/* As in Triton, a start takes the place of an open sequence of that name. An unload does not see a
 * start that is still on its way, so that one ends its own sequence. */
static http_status start(inference_job *job, sequence_state *state) {
    sequence_state_close(state);
    http_status status = take_turn(job, state);
    model_version *served = model_find_version(job->model, "");
    if (status != HTTP_OK || !served) sequence_state_close(state);
    version_release(served);
    return status;
}

/* 7 and "7" are two sequences, and so is one id on the paths of two versions. */
static void write_name(const inference_job *job, char *name, size_t capacity) {
    const sequence_request *sequence = &job->request.sequence;
    const char *quote = sequence->has_text_id ? "\"" : "", *version = job->exchange->version;
    (void)snprintf(name, capacity, "%s%s%s%s%s", quote, sequence->id, quote,
                   *version ? " of version " : "", version);
}

http_status sequences_answer(inference_job *job) {
    const sequence_request *sequence = &job->request.sequence;
    sequence_table *table = model_sequences(job->model);
    char name[SEQUENCE_ID_LIMIT + sizeof job->exchange->version + 16];
    write_name(job, name, sizeof name);
    sequence_ticket ticket;
    oph_code code =
        sequence_table_enter(table, name, sequence->starts, &ticket, &job->exchange->why);
    if (code != OPH_OK) return code == OPH_NOT_FOUND ? refuse_closed(job, name) : status_for(code);
    http_status status =
        sequence->starts ? start(job, ticket.state) : go_on(job, name, ticket.state);
    bool may_be_sent_again = status == HTTP_UNAVAILABLE && !job->run_time;
    if (sequence->ends && !may_be_sent_again) sequence_state_close(ticket.state);
    sequence_table_leave(table, &ticket);
    return status;
}
