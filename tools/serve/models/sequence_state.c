/* What a sequence keeps between its requests. */
#include "sequence_state.h"

#include <stdlib.h>
#include <string.h>

#include "serve/protocol/datatypes.h"

oph_code sequence_state_open(sequence_state *state, model_version *version, memory_budget *budget,
                             problem *why) {
    oph_value **values = calloc((size_t)version->config.state_count + 1, sizeof(oph_value *));
    if (!values) {
        problem_set(why, "out of memory");
        return OPH_OUT_OF_MEMORY;
    }
    oph_session *fork = NULL;
    oph_error *error = oph_session_fork(version->session, &fork);
    oph_code code = oph_error_code(error);
    if (succeeded(error, why))
        *state = (sequence_state){version_retain(version), fork, NULL, values, budget, 0};
    else
        free(values);
    return code;
}

/* Takes or gives the difference. */
static bool set_bytes(sequence_state *state, size_t bytes, problem *why) {
    if (bytes > state->bytes && !budget_keep(state->budget, bytes - state->bytes, why))
        return problem_prefix(why, "cannot keep the sequence's state: ");
    if (bytes < state->bytes) budget_give_kept(state->budget, state->bytes - bytes);
    state->bytes = bytes;
    return true;
}

static void release_contents(sequence_state *state) {
    for (int64_t i = 0; state->values && i < state->version->config.state_count; i++)
        oph_value_release(state->values[i]);
    free(state->values);
    state->values = NULL;
    (void)set_bytes(state, 0, NULL);
    oph_session_release(state->fork);
    state->fork = NULL;
}

void sequence_state_close(sequence_state *state) {
    release_contents(state);
    free(state->loss);
    version_release(state->version);
    *state = (sequence_state){0};
}

void sequence_state_lose(sequence_state *state, const char *reason) {
    release_contents(state);
    state->loss = strdup(reason);
}

/* ---- Values ---- */

static int64_t size_named(const char *name, const oph_graph_info *info,
                          const inference_request *request) {
    for (int64_t i = 0; name && i < request->input_count; i++) {
        int64_t index = find_value(info->inputs, info->input_count, request->input_names[i]);
        const oph_type *type = index < 0 ? NULL : info->inputs[index]->type;
        for (int32_t axis = 0; type && type->rank == request->inputs[i]->rank && axis < type->rank;
             axis++)
            if (type->dim_names[axis] && strcmp(type->dim_names[axis], name) == 0)
                return request->inputs[i]->shape[axis];
    }
    return 1;
}

oph_code sequence_state_set_zeros(sequence_state *state, int64_t index, oph_host *host,
                                  const inference_request *request, problem *why) {
    const oph_graph_info *info = oph_session_describe(state->fork);
    const oph_value_info *input = info->inputs[state->version->config.states[index].input];
    const oph_type *type = input->type;
    if (!type->dtype || type->rank == OPH_RANK_UNKNOWN) {
        problem_set(why,
                    "the state \"%s\" must be given at the start, since the model does not "
                    "declare its type and rank",
                    input->name);
        return OPH_INVALID_ARGUMENT;
    }
    /* An empty input can name any size, so the budget is asked before anything is allocated. */
    int64_t shape[OPH_MAX_RANK], bytes = oph_dtype_size(type->dtype);
    for (int32_t axis = 0; axis < type->rank; axis++) {
        shape[axis] = type->dims[axis] >= 0 ? type->dims[axis]
                                            : size_named(type->dim_names[axis], info, request);
        if (__builtin_mul_overflow(bytes, shape[axis], &bytes)) bytes = INT64_MAX;
    }
    if (!set_bytes(state, state->bytes + (size_t)bytes, why)) return OPH_LIMIT_EXCEEDED;
    oph_error *error =
        oph_value_create(host, type->dtype, type->rank, shape, &state->values[index]);
    oph_code code = oph_error_code(error);
    (void)succeeded(error, why);
    return code;
}

bool sequence_state_advance(sequence_state *state, oph_value *const *outputs, problem *why) {
    const model_config *config = &state->version->config;
    size_t bytes = 0;
    for (int64_t i = 0; i < config->state_count; i++)
        bytes += tensor_memory(oph_value_tensor(outputs[config->states[i].output]));
    if (!set_bytes(state, bytes, why)) return false;
    for (int64_t i = 0; i < config->state_count; i++) {
        oph_value_release(state->values[i]);
        oph_value_retain(state->values[i] = outputs[config->states[i].output]);
    }
    return true;
}
