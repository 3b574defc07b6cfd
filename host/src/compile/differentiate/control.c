/* Gradients of If, Loop and Scan. The gradient of an If is an If. That of a loop is a Scan that
 * runs the other way, and carries the gradients of the states and a running sum for each value that
 * the body captures. */
#include "compile/differentiate/backward.h"

/* ---- The backward operation ---- */

/* The parts of the backward If or Scan, while it is put together. Its output i is the gradient of
 * `targets[i]`, a variable of the forward block. */
struct reversal {
    struct backward *outer;
    struct operation *forward;
    variable_list inputs;
    variable_list targets;
    LIST(struct scan_axis) axes;
};

static oph_error *start_body(const struct reversal *reversal, int body, struct backward *inner) {
    struct backward *outer = reversal->outer;
    *inner = (struct backward){.pass = outer->pass,
                               .from = reversal->forward->bodies[body],
                               .to = block_create(program_of(outer), outer->to),
                               .outer = outer,
                               .forward = reversal->forward};
    NEED(inner->to);
    inner->to->is_conditional = inner->from->is_conditional;
    return NULL;
}

static oph_error *append_reversal(const struct reversal *reversal, enum operation_kind kind,
                                  int64_t carried, struct block *first, struct block *second) {
    struct backward *outer = reversal->outer;
    struct program *program = program_of(outer);
    struct site site = {.location = reversal->forward->site.location,
                        .input_count = reversal->inputs.count,
                        .output_count = reversal->targets.count};
    struct operation *operation = NULL;
    TRY(block_add_operation(program, outer->to, kind, &site, &operation));
    operation->bodies[0] = first;
    operation->bodies[1] = second;
    operation->carried_count = carried;
    operation->axes = reversal->axes.items;
    for (int64_t i = 0; i < site.input_count; i++) operation->inputs[i] = reversal->inputs.items[i];
    for (int64_t i = 0; i < site.output_count; i++) {
        const struct variable *target = reversal->targets.items[i];
        TRY(variable_create_like(program, outer->to, target, NULL, &operation->outputs[i]));
        operation->outputs[i]->producer = operation;
        TRY(backward_accumulate(outer, reversal->forward, target, operation->outputs[i]));
    }
    return NULL;
}

static oph_error *add_result(struct backward *inner, struct variable *result) {
    NEED(LIST_APPEND(&program_of(inner)->arena, &inner->to->outputs, result));
    return NULL;
}

/* ---- If ---- */

static oph_error *reverse_branch(const struct reversal *reversal, struct backward *inner) {
    const struct block *branch = inner->from;
    for (int64_t i = 0, count = reversal->forward->site.output_count; i < count; i++) {
        struct variable *gradient = backward_given(reversal->outer, reversal->forward->outputs[i]);
        if (!gradient) continue;
        TRY(variable_capture(&inner->pass->capturer, inner->to, &gradient));
        TRY(backward_accumulate(inner, reversal->forward, branch->outputs.items[i], gradient));
    }
    TRY(backward_run(inner, branch->operations));
    struct variable **sums =
        ARENA_NEW(&inner->pass->temporary, struct variable *, reversal->targets.count);
    NEED(sums);
    for (int64_t i = 0; i < branch->captures.count; i++) {
        const struct variable *capture = branch->captures.items[i];
        struct variable *gradient = backward_given(inner, capture);
        if (gradient)
            TRY(backward_add(inner, reversal->forward,
                             &sums[backward_adjoint(inner, capture->outer)->target], gradient));
    }
    for (int64_t i = 0; i < reversal->targets.count; i++) {
        struct variable *sum = sums[i];
        struct variable *like = NULL;
        if (!sum) TRY(backward_recall_outer(inner, reversal->targets.items[i], &like));
        if (!sum) TRY(backward_fill(inner, reversal->forward, like, false, &sum));
        TRY(add_result(inner, sum));
    }
    return NULL;
}

static oph_error *reverse_if(struct reversal *reversal) {
    struct arena *arena = &program_of(reversal->outer)->arena;
    for (int i = 0; i < 2; i++) {
        const variable_list *captures = &reversal->forward->bodies[i]->captures;
        for (int64_t j = 0; j < captures->count; j++) {
            struct variable *outer = captures->items[j]->outer;
            if (!is_active(reversal->outer, captures->items[j])) continue;
            int64_t *target = &backward_adjoint(reversal->outer, outer)->target;
            if ((uint64_t)*target < (uint64_t)reversal->targets.count &&
                reversal->targets.items[*target] == outer)
                continue;
            *target = reversal->targets.count;
            NEED(LIST_APPEND(arena, &reversal->targets, outer));
        }
    }
    struct variable *condition = NULL;
    TRY(backward_recall(reversal->outer, reversal->forward->inputs[0], &condition));
    NEED(LIST_APPEND(arena, &reversal->inputs, condition));
    struct backward branches[2];
    for (int i = 0; i < 2; i++) {
        TRY(start_body(reversal, i, &branches[i]));
        TRY(reverse_branch(reversal, &branches[i]));
    }
    return append_reversal(reversal, OPERATION_IF, 0, branches[0].to, branches[1].to);
}

/* ---- Loop and Scan ---- */

/* How the forward operation walks its scanned input or stacked output `index`, turned round. */
static struct scan_axis opposite_axis(const struct operation *forward, int64_t index) {
    struct scan_axis axis = forward->axes ? forward->axes[index] : (struct scan_axis){0};
    return (struct scan_axis){axis.axis, !axis.reversed};
}

static int64_t sequence_count(const struct operation *forward) {
    return forward->kind == OPERATION_SCAN ? forward->site.input_count - forward->carried_count : 0;
}

/* The backward states: the gradients of the forward ones, then the sums for captured values. Lists
 * in `ends` the variable of the forward body whose gradient goes into each at the end of a step. */
static oph_error *add_states(struct reversal *reversal, struct backward *inner,
                             variable_list *ends) {
    struct operation *forward = reversal->forward;
    struct backward *outer = reversal->outer;
    struct arena *arena = &program_of(outer)->arena;
    const struct block *body = inner->from;
    int64_t first = operation_first_input(forward);
    for (int64_t i = 0; i < forward->carried_count + body->captures.count; i++) {
        bool is_state = i < forward->carried_count;
        struct variable *end = is_state ? body->inputs.items[first + i]
                                        : body->captures.items[i - forward->carried_count];
        if (!is_active(outer, end)) continue;
        struct variable *target = is_state ? forward->inputs[first + i] : end->outer;
        struct variable *initial = NULL;
        struct variable *state = NULL;
        TRY(is_state ? backward_gradient(outer, forward, forward->outputs[i], &initial)
                     : backward_recall(outer, target, &initial));
        if (!is_state) TRY(backward_fill(outer, forward, initial, false, &initial));
        TRY(backward_add_input(inner, end, &state));
        TRY(backward_accumulate(
            inner, forward,
            is_state ? body->outputs.items[operation_first_result(forward) + i] : end, state));
        /* Accumulating gave `state` the type of the body's result, which is wrong for a loop of no
         * steps. */
        TRY(variable_set_type(program_of(inner), state, &end->fact.type));
        NEED(LIST_APPEND(arena, &reversal->inputs, initial) &&
             LIST_APPEND(arena, &reversal->targets, target) && LIST_APPEND(arena, ends, end));
    }
    return NULL;
}

static oph_error *add_stack_gradients(struct reversal *reversal, struct backward *inner) {
    const struct operation *forward = reversal->forward;
    struct arena *arena = &program_of(inner)->arena;
    for (int64_t i = forward->carried_count; i < forward->site.output_count; i++) {
        struct variable *gradient = backward_given(reversal->outer, forward->outputs[i]);
        if (!gradient) continue;
        const struct variable *item =
            inner->from->outputs.items[operation_first_result(forward) + i];
        struct variable *slice = NULL;
        TRY(backward_add_input(inner, item, &slice));
        TRY(backward_accumulate(inner, forward, item, slice));
        NEED(LIST_APPEND(arena, &reversal->inputs, gradient) &&
             LIST_APPEND(
                 arena, &reversal->axes,
                 opposite_axis(forward, sequence_count(forward) + i - forward->carried_count)));
    }
    return NULL;
}

/* The scanned inputs are complete only now that the body has said what it needs. */
static oph_error *add_sequences(struct reversal *reversal, struct backward *inner) {
    const struct operation *forward = reversal->forward;
    struct arena *arena = &program_of(inner)->arena;
    /* With nothing else to walk, something must still give the number of steps. */
    struct variable *unused = NULL;
    int64_t counter = forward->kind == OPERATION_SCAN ? forward->carried_count : 0;
    if (!reversal->axes.count && !inner->sequences.count)
        TRY(backward_recall(inner, inner->from->inputs.items[counter], &unused));
    for (int64_t i = 0; i < inner->sequences.count; i++)
        NEED(LIST_APPEND(arena, &reversal->inputs, inner->sequences.items[i]) &&
             LIST_APPEND(arena, &reversal->axes, (struct scan_axis){0, true}));
    for (int64_t i = 0; i < sequence_count(forward); i++)
        if (is_active(inner, inner->from->inputs.items[forward->carried_count + i]))
            NEED(LIST_APPEND(arena, &reversal->targets,
                             forward->inputs[forward->carried_count + i]) &&
                 LIST_APPEND(arena, &reversal->axes, opposite_axis(forward, i)));
    return NULL;
}

static oph_error *reverse_loop(struct reversal *reversal) {
    struct operation *forward = reversal->forward;
    struct backward inner;
    variable_list ends = {0};
    TRY(start_body(reversal, 0, &inner));
    TRY(add_states(reversal, &inner, &ends));
    int64_t carried = ends.count;
    TRY(add_stack_gradients(reversal, &inner));
    TRY(backward_run(&inner, inner.from->operations));
    for (int64_t i = 0; i < sequence_count(forward); i++) {
        struct variable *slice = inner.from->inputs.items[forward->carried_count + i];
        if (is_active(&inner, slice)) NEED(LIST_APPEND(&program_of(&inner)->arena, &ends, slice));
    }
    for (int64_t i = 0; i < ends.count; i++) {
        struct variable *gradient = NULL;
        TRY(backward_gradient(&inner, forward, ends.items[i], &gradient));
        TRY(add_result(&inner, gradient));
    }
    TRY(add_sequences(reversal, &inner));
    return append_reversal(reversal, OPERATION_SCAN, carried, inner.to, NULL);
}

oph_error *backward_control(struct backward *backward, struct operation *forward) {
    struct reversal reversal = {.outer = backward, .forward = forward};
    return forward->kind == OPERATION_IF ? reverse_if(&reversal) : reverse_loop(&reversal);
}
