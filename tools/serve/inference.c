/* The inference route: takes a turn, reads the request, runs the session and writes the answer. */
#include <fenv.h>
#include <stdlib.h>
#include <string.h>

#include "exchange.h"
#include "response.h"

static http_status status_for(oph_code code) {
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

/* Only the graph's outputs can be asked for, and each once, so `response` has room. */
static bool add_requested(const oph_graph_info *info, oph_value *const *values,
                          const requested_output *wanted, inference_response *response,
                          problem *why) {
    int64_t index = 0;
    while (index < info->output_count && strcmp(info->outputs[index]->name, wanted->name) != 0)
        index++;
    if (index == info->output_count)
        return problem_set(why, "the model has no output \"%s\"", wanted->name);
    const oph_tensor *tensor = oph_value_tensor(values[index]);
    if (tensor->dtype == OPH_HANDLE)
        return problem_set(why, "output \"%s\" is a handle, which is never sent", wanted->name);
    for (int64_t i = 0; i < response->output_count; i++)
        if (strcmp(response->outputs[i].name, wanted->name) == 0)
            return problem_set(why, "output \"%s\" is asked for twice", wanted->name);
    response->outputs[response->output_count++] =
        (response_output){wanted->name, wanted->is_binary, tensor};
    return true;
}

static bool choose_outputs(const oph_graph_info *info, oph_value *const *values,
                           const inference_request *request, inference_response *response,
                           problem *why) {
    for (int64_t i = 0; i < request->output_count; i++)
        if (!add_requested(info, values, &request->outputs[i], response, why)) return false;
    for (int64_t i = 0; !request->output_count && i < info->output_count; i++) {
        const oph_tensor *tensor = oph_value_tensor(values[i]);
        if (tensor->dtype != OPH_HANDLE)
            response->outputs[response->output_count++] =
                (response_output){info->outputs[i]->name, request->binary_by_default, tensor};
    }
    return true;
}

/* One request's turn at a version of a model. */
typedef struct model_turn {
    served_model *model;
    const model_version *version;
    model_run run;
} model_turn;

/* Every run is a full one, so that a model's effects do not depend on what is asked for. */
static http_status run_and_reply(http_exchange *exchange, model_turn *turn,
                                 const inference_request *request, oph_value **values,
                                 response_output *outputs) {
    const model_version *version = turn->version;
    const oph_graph_info *info = oph_session_describe(version->session);
    traffic_begin_run(model_traffic_of(turn->model), version->session, &turn->run);
    oph_error *error = oph_session_run(version->session, request->input_names, request->inputs,
                                       request->input_count, NULL, values, info->output_count);
    traffic_end_run(model_traffic_of(turn->model), &turn->run);
    /* A rounding mode that a kernel has left must not reach this thread's next request. */
    (void)fesetenv(FE_DFL_ENV);
    http_status status = status_for(oph_error_code(error));
    if (!succeeded(error, &exchange->why)) return status;

    inference_response response = {exchange->model, version->number, request->id, outputs, 0};
    if (choose_outputs(info, values, request, &response, &exchange->why))
        exchange->reply_json_length = response_write(exchange->reply, &response);
    else
        status = HTTP_BAD_REQUEST;
    for (int64_t i = 0; i < info->output_count; i++) oph_value_release(values[i]);
    return status;
}

static http_status answer(http_exchange *exchange, model_turn *turn) {
    size_t room = (size_t)oph_session_describe(turn->version->session)->output_count + 1;
    oph_value **values = calloc(room, sizeof *values);
    response_output *outputs = calloc(room, sizeof *outputs);
    oph_host *host = repository_host(exchange->repository);
    const request_body body = exchange_body(exchange);
    inference_request request;
    http_status status = HTTP_UNAVAILABLE;
    if (!request_parse(host, &body, &request, &exchange->why))
        status = HTTP_BAD_REQUEST;
    else if (values && outputs)
        status = run_and_reply(exchange, turn, &request, values, outputs);
    else
        problem_set(&exchange->why, "out of memory");
    request_release(&request);
    free(outputs);
    free(values);
    return status;
}

static bool check_ready(http_exchange *exchange, const model_turn *turn) {
    return model_check_version(turn->model, turn->version, &exchange->why) ||
           problem_prefix(&exchange->why, "model \"%s\" is not ready: ", exchange->model);
}

/* Parsing is part of the turn, since a tensor can take several times the memory of its text. A
 * model that is not ready keeps no request waiting, not even one that was in its queue. */
static http_status answer_in_turn(http_exchange *exchange, model_turn *turn) {
    model_traffic *traffic = model_traffic_of(turn->model);
    if (!check_ready(exchange, turn)) return HTTP_UNAVAILABLE;
    bool must_wait = !traffic_try_enter(traffic);
    if (must_wait && !traffic_enter(traffic, &exchange->why)) return HTTP_UNAVAILABLE;
    http_status status =
        !must_wait || check_ready(exchange, turn) ? answer(exchange, turn) : HTTP_UNAVAILABLE;
    traffic_leave(traffic, &turn->run);
    return status;
}

http_status handle_inference(http_exchange *exchange) {
    int64_t start = monotonic_nanoseconds();
    served_model *model = exchange_find_model(exchange);
    if (!model) return HTTP_NOT_FOUND;
    version_list versions;
    model_turn turn = {.model = model, .version = exchange_find_version(exchange, &versions)};
    http_status status = turn.version ? answer_in_turn(exchange, &turn) : HTTP_NOT_FOUND;
    versions_release(&versions);
    traffic_count(model_traffic_of(model), start, status != HTTP_OK);
    return status;
}
