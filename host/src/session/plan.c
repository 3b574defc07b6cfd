/* Planning: choosing the operations that must run, and giving them steps and slots. */
#include "session/plan.h"

#include <assert.h>

#include "session/buffers.h"

struct planner {
    struct arena *arena;
    struct arena temporary;
    const struct program *program;
    struct plan *plan;
    const struct operation *control; /* whose body it is, or NULL */
    const bool *watched;             /* by label, or NULL */
    bool *needed;                    /* by variable */
    int64_t *members_seen; /* by fusion: how many are chosen; negative if it is ruled out */
};

/* ---- What must run ---- */

static bool is_watched_inside(const bool *watched, const struct operation *operation) {
    for (int i = 0; i < 2 && operation->bodies[i]; i++) {
        const struct block *body = operation->bodies[i];
        for (int64_t j = 0; j < body->labels.count; j++)
            if (watched[body->labels.items[j]->index]) return true;
        for (int64_t j = 0; j < body->operations.count; j++)
            if (is_watched_inside(watched, body->operations.items[j])) return true;
    }
    return false;
}

/* Only computed values are marked, so an input that is merely watched need not be fed. */
static void need_watched(const struct planner *planner) {
    const label_list *labels = &planner->plan->block->labels;
    for (int64_t i = 0; planner->watched && i < labels->count; i++) {
        const struct variable *variable = labels->items[i]->variable;
        if (planner->watched[labels->items[i]->index] && variable->producer)
            planner->needed[variable->index] = true;
    }
}

static void choose_operations(const struct planner *planner, bool all_effects, bool *chosen) {
    const struct block *block = planner->plan->block;
    for (int64_t i = block->operations.count - 1; i >= 0; i--) {
        const struct operation *operation = block->operations.items[i];
        chosen[i] = (all_effects && operation->has_effect) ||
                    (planner->watched && is_watched_inside(planner->watched, operation));
        for (int64_t j = 0; j < operation->site.output_count; j++)
            chosen[i] |= operation->outputs[j] && planner->needed[operation->outputs[j]->index];
        for (int64_t j = 0; chosen[i] && j < operation_read_count(operation); j++)
            if (operation_read_at(operation, j))
                planner->needed[operation_read_at(operation, j)->index] = true;
    }
}

/* ---- Fusions ---- */

static bool is_output_of(const struct operation *operation, const struct variable *variable) {
    for (int64_t i = 0; i < operation->site.output_count; i++)
        if (operation->outputs[i] == variable) return true;
    return false;
}

/* Rules out the fusion that a value lies within, or whose last member is yet to come. `reader` is
 * NULL for a value that is fetched or watched. */
static void note_read(const struct planner *planner, const struct operation *reader,
                      const struct variable *variable) {
    const struct fusion *fusion =
        variable && variable->producer ? variable->producer->fusion : NULL;
    if (!fusion || (reader && reader->fusion == fusion)) return;
    int64_t *seen = &planner->members_seen[fusion->index];
    if (*seen < fusion->members.count || !is_output_of(&fusion->operation, variable))
        *seen = INT64_MIN;
}

static void choose_fusions(const struct planner *planner, const bool *chosen,
                           struct variable *const *results, int64_t result_count) {
    const struct block *block = planner->plan->block;
    for (int64_t i = 0; i < block->operations.count; i++) {
        const struct operation *operation = block->operations.items[i];
        for (int64_t j = 0; chosen[i] && j < operation_read_count(operation); j++)
            note_read(planner, operation, operation_read_at(operation, j));
        if (chosen[i] && operation->fusion) planner->members_seen[operation->fusion->index]++;
    }
    for (int64_t i = 0; i < result_count; i++) note_read(planner, NULL, results[i]);
    for (int64_t i = 0; planner->watched && i < block->labels.count; i++)
        if (planner->watched[block->labels.items[i]->index])
            note_read(planner, NULL, block->labels.items[i]->variable);
}

/* What runs for a chosen operation: itself, or its fusion's op, or nothing. */
static const struct operation *stand_in(const struct planner *planner,
                                        const struct operation *operation) {
    const struct fusion *fusion = operation->fusion;
    if (!fusion || planner->members_seen[fusion->index] != fusion->members.count) return operation;
    return operation == fusion->members.items[fusion->members.count - 1] ? &fusion->operation
                                                                         : NULL;
}

/* ---- Slots and steps ---- */

static oph_error *add_slot(const struct planner *planner, const struct variable *variable,
                           struct device *device) {
    struct plan *plan = planner->plan;
    bool is_given = plan->slots.count < plan->block->inputs.count ||
                    (variable->parameter && !plan->first_slots[variable->index]);
    struct planned_slot slot = {
        .variable = variable,
        .producer = NO_INDEX,
        .root = (int32_t)plan->slots.count,
        .buffer = NO_INDEX,
        .is_needed = planner->needed[variable->index],
        .device = device,
        .is_on_any_device = planner->program->devices.count && !plan->block->parent && is_given &&
                            dtype_is_plain(variable->fact.type.dtype),
        .next_copy = NO_INDEX,
    };
    NEED(LIST_APPEND(planner->arena, &plan->slots, slot));
    return NULL;
}

/* The slot in which the variable first appears. */
static oph_error *find_slot(const struct planner *planner, const struct variable *variable,
                            int32_t *out_slot) {
    struct plan *plan = planner->plan;
    *out_slot = NO_INDEX;
    if (!variable) return NULL;
    if (!plan->first_slots[variable->index]) {
        int32_t index = (int32_t)plan->slots.count;
        TRY(add_slot(planner, variable, variable->device));
        if (variable->parameter) NEED(LIST_APPEND(planner->arena, &plan->parameters, index));
        plan->first_slots[variable->index] = index + 1;
    }
    *out_slot = plan->first_slots[variable->index] - 1;
    return NULL;
}

static oph_error *add_copy(const struct planner *planner, int32_t from, struct device *device,
                           const struct location *location, int32_t *out_slot) {
    struct plan *plan = planner->plan;
    const struct variable *variable = plan->slots.items[from].variable;
    struct operation *operation = ARENA_NEW(planner->arena, struct operation, 1);
    struct variable **ends = arena_copy(planner->arena, &variable, sizeof variable);
    int32_t *slots = ARENA_NEW(planner->arena, int32_t, 2);
    NEED(operation && ends && slots);
    *operation = (struct operation){
        .kind = OPERATION_COPY,
        .site = {.location = *location, .input_count = 1, .output_count = 1, .device = device},
        .inputs = ends,
        .outputs = ends};
    slots[0] = from;
    slots[1] = *out_slot = (int32_t)plan->slots.count;
    TRY(add_slot(planner, variable, device));
    plan->slots.items[*out_slot].producer = (int32_t)plan->steps.count;
    NEED(LIST_APPEND(planner->arena, &plan->steps,
                     (struct planned_step){operation, slots, slots + 1, .input_count = 1}));
    return NULL;
}

static oph_error *import_slot(const struct planner *planner, int32_t index) {
    struct plan *plan = planner->plan;
    struct planned_slot *slot = &plan->slots.items[index];
    slot->is_imported = true;
    slot_list *list = slot->variable->outer ? &plan->captures : &plan->items;
    NEED(LIST_APPEND(planner->arena, list, index));
    return NULL;
}

/* Replaces a variable's first slot with its slot on a device, for the node at `location`. */
static oph_error *find_slot_on_device(const struct planner *planner, struct device *device,
                                      const struct location *location, int32_t *slot) {
    struct planned_slot *first = &planner->plan->slots.items[*slot];
    if (first->is_unread) first->device = device;
    first->is_unread = false;
    int32_t last = *slot;
    for (int32_t i = *slot; i != NO_INDEX; i = planner->plan->slots.items[last = i].next_copy) {
        if (planner->plan->slots.items[i].device != device ||
            planner->plan->slots.items[i].is_on_any_device)
            continue;
        *slot = i;
        return NULL;
    }
    if (first->is_imported) {
        *slot = (int32_t)planner->plan->slots.count;
        TRY(add_slot(planner, first->variable, device));
        TRY(import_slot(planner, *slot));
    } else {
        TRY(add_copy(planner, *slot, device, location, slot));
    }
    planner->plan->slots.items[last].next_copy = *slot;
    return NULL;
}

static oph_error *find_input(const struct planner *planner, const struct operation *operation,
                             int64_t input, int32_t *out_slot) {
    struct device *device = NULL;
    TRY(find_slot(planner, operation->inputs[input], out_slot));
    if (!operation_reads_on(operation, input, &device)) return NULL;
    return find_slot_on_device(planner, device, &operation->site.location, out_slot);
}

/* The outer value for one of a body's items or captures, on the device where the body wants it. A
 * capture that is read only for its shape may be anywhere. */
static oph_error *find_import(const struct planner *planner, const struct operation *operation,
                              const struct plan *body, int32_t index, int32_t *out_slot) {
    const struct planned_slot *inner = &body->slots.items[index];
    const struct variable *outer = inner->variable->outer;
    TRY(find_slot(planner, outer ? outer : operation->inputs[plan_position(body, index)],
                  out_slot));
    if (outer && inner->is_unread) return NULL;
    return find_slot_on_device(planner, inner->device, &operation->site.location, out_slot);
}

static oph_error *make_plan(struct planner planner, const struct block *block,
                            struct variable *const *results, int64_t result_count, int flags,
                            const struct plan **out_plan);

/* The bodies come first, since they say where they read the values from outside. */
static oph_error *find_inputs(const struct planner *planner, struct planned_step *step) {
    const struct operation *operation = step->operation;
    int64_t count = step->input_count = operation_unscanned_count(operation);
    for (int i = 0; i < 2 && operation->bodies[i]; i++) {
        const struct block *body = operation->bodies[i];
        struct planner inner = {.arena = planner->arena,
                                .program = planner->program,
                                .control = operation,
                                .watched = planner->watched};
        TRY(make_plan(inner, body, body->outputs.items, body->outputs.count, PLAN_ALL_EFFECTS,
                      &step->bodies[i]));
        step->input_count += step->bodies[i]->items.count + step->bodies[i]->captures.count;
        planner->plan->uses_devices |= step->bodies[i]->uses_devices;
    }
    NEED(step->inputs =
             ARENA_NEW(planner->arena, int32_t, step->input_count + operation->site.output_count));
    step->outputs = step->inputs + step->input_count;
    for (int64_t i = 0; i < count; i++) TRY(find_input(planner, operation, i, &step->inputs[i]));
    for (int i = 0; i < 2 && step->bodies[i]; i++) {
        const struct plan *body = step->bodies[i];
        for (int64_t j = 0; j < body->items.count; j++)
            TRY(find_import(planner, operation, body, body->items.items[j],
                            &step->inputs[count++]));
        step->first_captures[i] = (int32_t)count;
        for (int64_t j = 0; j < body->captures.count; j++)
            TRY(find_import(planner, operation, body, body->captures.items[j],
                            &step->inputs[count++]));
    }
    return NULL;
}

static bool is_skipped(const struct planner *planner, const struct operation *operation,
                       int64_t output) {
    if (operation->kind == OPERATION_CHECK) return true;
    return operation->kind == OPERATION_OP && operation->outputs[output] &&
           !planner->needed[operation->outputs[output]->index] &&
           argument_has(argument_at(&operation->site.op->signature.outputs, output),
                        OPH_ARGUMENT_OPTIONAL);
}

static oph_error *add_step(const struct planner *planner, const struct operation *operation) {
    struct plan *plan = planner->plan;
    struct planned_step step = {.operation = operation};
    TRY(find_inputs(planner, &step));
    int32_t index = (int32_t)plan->steps.count;
    for (int64_t i = 0; i < step.input_count; i++) {
        if (step.inputs[i] == NO_INDEX) continue;
        assert(plan->slots.items[step.inputs[i]].producer < index);
        if (operation->kind == OPERATION_OP || operation->kind == OPERATION_CHECK)
            NEED(LIST_APPEND(planner->arena, &plan->slots.items[step.inputs[i]].consumers, index));
    }
    for (int64_t i = 0; i < operation->site.output_count; i++) {
        TRY(find_slot(planner, is_skipped(planner, operation, i) ? NULL : operation->outputs[i],
                      &step.outputs[i]));
        if (step.outputs[i] == NO_INDEX) continue;
        struct planned_slot *slot = &plan->slots.items[step.outputs[i]];
        slot->producer = index;
        /* A fused op may be on a device where the variable's own producer has no kernel. */
        if (slot->variable->producer != operation &&
            dtype_is_plain(slot->variable->fact.type.dtype))
            slot->device = operation->site.device;
    }
    if (operation_aliases(operation))
        plan->slots.items[step.outputs[0]].root = plan->slots.items[step.inputs[0]].root;
    NEED(LIST_APPEND(planner->arena, &plan->steps, step));
    return NULL;
}

/* ---- The plan ---- */

/* Makes room at once for the values that are needed and for their steps. Copies may add more. */
static oph_error *reserve(const struct planner *planner, const bool *chosen) {
    struct plan *plan = planner->plan;
    int64_t slots = 0;
    int64_t steps = 0;
    for (int64_t i = 0; i < plan->block->variable_count; i++) slots += planner->needed[i];
    for (int64_t i = 0; i < plan->block->operations.count; i++) steps += chosen[i];
    NEED(LIST_RESERVE(planner->arena, &plan->slots, slots) &&
         LIST_RESERVE(planner->arena, &plan->steps, steps));
    return NULL;
}

static oph_error *add_inputs(const struct planner *planner) {
    struct plan *plan = planner->plan;
    const variable_list *inputs = &plan->block->inputs;
    const variable_list *captures = &plan->block->captures;
    const struct operation *control = planner->control;
    int64_t first_import =
        control && control->kind == OPERATION_SCAN ? control->carried_count : inputs->count;
    for (int64_t i = 0; i < inputs->count + captures->count; i++) {
        int32_t slot = 0;
        TRY(find_slot(planner,
                      i < inputs->count ? inputs->items[i] : captures->items[i - inputs->count],
                      &slot));
        assert(slot == i);
        plan->slots.items[slot].is_unread = i >= first_import;
        if (i >= first_import) TRY(import_slot(planner, slot));
    }
    return NULL;
}

static oph_error *fill(struct planner *planner, struct variable *const *results,
                       int64_t result_count, int flags) {
    struct plan *plan = planner->plan;
    const struct block *block = plan->block;
    planner->needed = ARENA_NEW(&planner->temporary, bool, block->variable_count);
    plan->first_slots = ARENA_NEW(planner->arena, int32_t, block->variable_count);
    bool *chosen = ARENA_NEW(&planner->temporary, bool, block->operations.count);
    planner->members_seen = ARENA_NEW(&planner->temporary, int64_t, block->fusions.count);
    NEED(planner->needed && plan->first_slots && chosen && planner->members_seen);
    for (int64_t i = 0; i < result_count; i++) planner->needed[results[i]->index] = true;
    need_watched(planner);
    choose_operations(planner, flags & PLAN_ALL_EFFECTS, chosen);
    if (block->fusions.count) choose_fusions(planner, chosen, results, result_count);
    TRY(reserve(planner, chosen));

    int32_t slot = 0;
    TRY(add_inputs(planner));
    for (int64_t i = 0; i < block->operations.count; i++) {
        const struct operation *operation =
            chosen[i] ? stand_in(planner, block->operations.items[i]) : NULL;
        if (operation) TRY(add_step(planner, operation));
    }
    for (int64_t i = 0; planner->watched && i < block->labels.count; i++)
        if (block->labels.items[i]->variable->parameter &&
            planner->watched[block->labels.items[i]->index])
            TRY(find_slot(planner, block->labels.items[i]->variable, &slot));
    for (int64_t i = 0; i < result_count; i++) {
        TRY(find_slot(planner, results[i], &slot));
        const struct location location = {.file = planner->program->graph->source,
                                          .node = results[i]->name,
                                          .domain = "",
                                          .op = "Copy"};
        struct device *device =
            planner->control ? operation_result_device(planner->control, i) : NULL;
        if (flags & PLAN_RESULTS_ON_DEVICE && dtype_is_plain(results[i]->fact.type.dtype))
            device = planner->program->devices.items[0];
        if (device || !(flags & PLAN_KEEP_ON_DEVICE))
            TRY(find_slot_on_device(planner, device, &location, &slot));
        NEED(LIST_APPEND(planner->arena, &plan->results, slot));
    }
    for (int64_t i = 0; i < plan->slots.count; i++)
        plan->uses_devices |= plan->slots.items[i].device != NULL;
    return buffers_assign(plan, planner->program, &planner->temporary);
}

static oph_error *make_plan(struct planner planner, const struct block *block,
                            struct variable *const *results, int64_t result_count, int flags,
                            const struct plan **out_plan) {
    NEED(*out_plan = planner.plan = ARENA_NEW(planner.arena, struct plan, 1));
    planner.temporary.host = planner.arena->host;
    planner.plan->block = block;
    oph_error *error = fill(&planner, results, result_count, flags);
    arena_free(&planner.temporary);
    return error;
}

oph_error *plan_create(struct arena *arena, const struct program *program,
                       const struct block *block, struct variable *const *results,
                       int64_t result_count, int flags, const bool *watched,
                       const struct plan **out_plan) {
    struct planner planner = {.arena = arena, .program = program, .watched = watched};
    return make_plan(planner, block, results, result_count, flags, out_plan);
}
