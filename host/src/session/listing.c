/* Describing steps, for observers and for a listing of a plan. */
#include "session/listing.h"

/* The host drives If, Loop and Scan, so they are said to be where they keep their results. */
static struct device *step_device(const struct plan *plan, const struct planned_step *step) {
    const struct site *site = &step->operation->site;
    for (int64_t i = 0; step->bodies[0] && i < site->output_count; i++)
        if (step->outputs[i] != NO_INDEX && plan->slots.items[step->outputs[i]].device)
            return plan->slots.items[step->outputs[i]].device;
    return site->device;
}

oph_step_info step_describe(const struct plan *plan, const struct planned_step *step, int64_t depth,
                            const char **names) {
    const struct operation *operation = step->operation;
    const struct site *site = &operation->site;
    for (int64_t i = 0; i < site->output_count; i++)
        names[i] = operation->outputs[i] ? operation->outputs[i]->name : "";
    bool is_copy = operation->kind == OPERATION_COPY;
    return (oph_step_info){
        .size = sizeof(oph_step_info),
        .node = is_copy               ? names[0]
                : site->location.node ? site->location.node
                                      : site->location.op,
        .domain = is_copy ? "" : site->location.domain,
        .op = is_copy ? "Copy" : site->location.op,
        .depth = depth,
        .output_names = names,
        .output_count = site->output_count,
        .device = device_name(step_device(plan, step)),
        .source_device = is_copy ? device_name(plan->slots.items[step->inputs[0]].device) : NULL,
    };
}

struct listing {
    struct arena *arena;
    void (*visit)(void *user_data, const oph_step_info *step);
    void *user_data;
};

static oph_error *list_plan(const struct listing *listing, const struct plan *plan, int64_t depth) {
    for (int64_t i = 0; i < plan->steps.count; i++) {
        const struct planned_step *step = &plan->steps.items[i];
        const struct site *site = &step->operation->site;
        if (step->operation->kind == OPERATION_CHECK) continue;
        /* A copy to the device that its input is planned on only serves inputs fed elsewhere. */
        if (step->operation->kind == OPERATION_COPY &&
            site->device == plan->slots.items[step->inputs[0]].device)
            continue;
        const char **names = ARENA_NEW(listing->arena, const char *, site->output_count);
        NEED(names);
        oph_step_info info = step_describe(plan, step, depth, names);
        listing->visit(listing->user_data, &info);
        for (int j = 0; j < 2 && step->bodies[j]; j++)
            TRY(list_plan(listing, step->bodies[j], depth + 1));
    }
    return NULL;
}

oph_error *oph_graph_list_steps(oph_graph *graph, const char *device,
                                void (*visit)(void *user_data, const oph_step_info *step),
                                void *user_data) {
    REQUIRE(graph);
    REQUIRE(visit);
    struct program *program = NULL;
    TRY(program_create(graph, &(oph_session_options){.device = device}, &program));
    const struct block *block = &program->block;
    const struct plan *plan = NULL;
    oph_error *error = plan_create(&program->arena, program, block, block->outputs.items,
                                   block->outputs.count, PLAN_ALL_EFFECTS, NULL, &plan);
    if (!error) error = list_plan(&(struct listing){&program->arena, visit, user_data}, plan, 0);
    program_free(program);
    return error;
}
