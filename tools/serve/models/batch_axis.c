/* Finds a model's batch axis. */
#include "batch_axis.h"

#include <stdlib.h>
#include <string.h>

#include "serve/base/log.h"

/* ---- Shapes. Those that a model declares for its outputs are hints, and show nothing ---- */

static oph_dim first_size(const oph_value_info *value) {
    return value->inferred->rank > 0 ? value->inferred->dims[0] : OPH_DIM_UNKNOWN;
}

static bool check_later_axes(const oph_value_info *value, oph_dim batch, problem *obstacle) {
    for (int32_t axis = 1; axis < value->inferred->rank; axis++)
        if (value->inferred->dims[axis] == batch)
            return problem_set(obstacle, "\"%s\" has the batch's size past its first axis",
                               value->name);
    return true;
}

/* The first size of every output must be the same one, and also the first of an input. An output
 * that only happened to have as many rows as a batch would be dealt out to the wrong clients. */
static bool match_axes(const oph_graph_info *info, bool *in_input, problem *obstacle) {
    oph_dim batch = OPH_DIM_UNKNOWN;
    for (int64_t i = 0; i < info->output_count; i++) {
        const oph_value_info *output = info->outputs[i];
        if (output->type->dtype == OPH_HANDLE) continue;
        if (batch == OPH_DIM_UNKNOWN) batch = first_size(output);
        if (batch == OPH_DIM_UNKNOWN || oph_dim_is_known(batch) || first_size(output) != batch)
            return problem_set(obstacle,
                               "the ops do not show that output \"%s\" has a row for each row of "
                               "the inputs",
                               output->name);
        if (!check_later_axes(output, batch, obstacle)) return false;
    }
    bool is_found = false;
    for (int64_t i = 0; batch != OPH_DIM_UNKNOWN && i < info->input_count; i++) {
        is_found |= in_input[i] = first_size(info->inputs[i]) == batch;
        if (!check_later_axes(info->inputs[i], batch, obstacle)) return false;
    }
    return is_found || problem_set(obstacle, "no input's first size is that of the outputs");
}

/* ---- Effects. A batch that fails is run again request by request, which would repeat them ---- */

struct effect_search {
    const oph_graph_info *info;
    problem *obstacle;
    bool is_found;
};

static void look_for_effect(void *user_data, const oph_step_info *step) {
    struct effect_search *search = user_data;
    for (int64_t i = 0; i < search->info->library_count; i++) {
        const oph_library_info *library = oph_library_describe(search->info->libraries[i]);
        for (int64_t j = 0; j < library->op_count && !search->is_found; j++) {
            const oph_op_info *op = library->ops[j];
            if (!(op->flags & (OPH_OP_EFFECT | OPH_OP_HAS_STATE)) ||
                strcmp(op->name, step->op) != 0 || strcmp(op->domain, step->domain) != 0)
                continue;
            search->is_found = true;
            problem_set(search->obstacle, "node \"%s\" (%s) has an effect or state", step->node,
                        step->op);
        }
    }
}

static bool check_effects(oph_graph *graph, const oph_graph_info *info, problem *obstacle) {
    struct effect_search search = {info, obstacle, false};
    return succeeded(oph_graph_list_steps(graph, NULL, look_for_effect, &search), obstacle) &&
           !search.is_found;
}

bool batch_axis_find(const char *path, oph_graph *graph, const oph_session *session,
                     const model_config *config, batch_axis *out_axis, problem *why) {
    const oph_graph_info *info = oph_session_describe(session);
    problem obstacle = {"\"max_batch_size\" is not set"};
    *out_axis = (batch_axis){0};
    if (config->max_batch_size) {
        if (!(out_axis->in_input = calloc((size_t)info->input_count + 1, sizeof(bool))))
            return problem_set(why, "out of memory");
        if (!match_axes(info, out_axis->in_input, &obstacle)) batch_axis_release(out_axis);
    }
    if (!config->has_dynamic_batching) return true;
    out_axis->can_join = out_axis->in_input && check_effects(graph, info, &obstacle);
    if (!out_axis->can_join)
        log_event(OPH_LOG_WARNING, "%s: each request runs alone, since %s", path, obstacle.text);
    return true;
}

void batch_axis_release(batch_axis *axis) {
    free(axis->in_input);
    axis->in_input = NULL;
}
