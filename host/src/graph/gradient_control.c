/* Gradients of If, Loop and Scan.
 *
 * The gradient of a loop is a Scan that runs the other way. It carries the gradients of the states,
 * and a running sum for each value that the body captures. Whatever it needs of the forward body
 * is added to the forward loop's stacked outputs, so nothing runs twice and memory grows in
 * proportion to the number of steps; only what is the same in every step is computed again. The
 * gradient of an If is an If, and the forward one hands over values in the same way. */
#include <string.h>

#include "graph/backward.h"

static struct program *program_of(const struct backward *backward) {
    return backward->scope.lowering->program;
}

/* A variable of the type of another, with `length` put in as its first dimension unless NULL. */
static oph_error *create_like(struct program *program, struct block *block,
                              const struct variable *like, const oph_dim *length,
                              struct variable **out_variable) {
    oph_type type = like->fact.type;
    oph_dim dims[OPH_MAX_RANK];
    if (length) TRY(stack_check_item(like->name, type.dtype, type.rank));
    if (length && type.rank >= 0) {
        dims[0] = *length;
        for (int32_t i = 0; i < type.rank; i++) dims[i + 1] = type.dims[i];
        type.dims = dims;
        type.rank++;
    }
    NEED(*out_variable = variable_create(program, block, like->name));
    return variable_set_type(program, *out_variable, &type);
}

static oph_error *add_input_like(struct backward *backward, const struct variable *like,
                                 struct variable **out_input) {
    struct block *block = backward->scope.block;
    TRY(create_like(program_of(backward), block, like, NULL, out_input));
    NEED(LIST_APPEND(&program_of(backward)->arena, &block->inputs, *out_input));
    return NULL;
}

/* A copy of an array with room for more items, which are zero. */
static void *lengthen(struct arena *arena, const void *items, int64_t count, int64_t more,
                      size_t item_size) {
    void *longer = arena_allocate(arena, (size_t)(count + more), item_size);
    return longer && count ? memcpy(longer, items, (size_t)count * item_size) : longer;
}

/* ---- Forward values ---- */

static oph_error *append_output(struct arena *arena, struct operation *forward,
                                struct variable *output) {
    struct site *site = &forward->site;
    if (!forward->spare_outputs) {
        int64_t more = forward->spare_outputs = site->input_count + site->output_count + 1;
        int64_t axis_count = site->input_count + site->output_count - 2 * forward->carried_count;
        if (forward->axes)
            NEED(forward->axes =
                     lengthen(arena, forward->axes, axis_count, more, sizeof *forward->axes));
        NEED(forward->outputs = lengthen(arena, forward->outputs, site->output_count, more,
                                         sizeof *forward->outputs));
    }
    forward->spare_outputs--;
    forward->outputs[site->output_count++] = output;
    return NULL;
}

/* Gives the forward operation one more output, for which its bodies get results. */
static oph_error *export_value(struct backward *backward, struct variable *variable,
                               struct variable **out_export) {
    struct program *program = program_of(backward);
    struct operation *forward = backward->forward;
    bool is_if = forward->kind == OPERATION_IF;
    TRY(create_like(program, backward->from->parent, variable,
                    is_if ? NULL : &(oph_dim){OPH_DIM_UNKNOWN}, out_export));
    (*out_export)->producer = forward;
    (*out_export)->may_be_blank = is_if || variable->may_be_blank;
    TRY(append_output(&program->arena, forward, *out_export));
    NEED(LIST_APPEND(&program->arena, &backward->from->outputs, variable));
    if (!is_if) return NULL;

    /* The other branch gives a blank in its place. */
    oph_dtype dtype = variable->fact.type.dtype;
    if (!dtype || dtype == OPH_HANDLE)
        return error_new(
            OPH_UNSUPPORTED,
            "the gradient needs \"%s\" from a branch, but it is a handle or of unknown type",
            variable->name);
    (*out_export)->fact.type.rank = OPH_RANK_UNKNOWN;
    struct block *other = forward->bodies[forward->bodies[0] == backward->from];
    struct variable *filler = variable_create(program, other, variable->name);
    oph_value *empty = NULL;
    NEED(filler && LIST_APPEND(&program->arena, &other->outputs, filler));
    filler->may_be_blank = true;
    TRY(value_allocate(program->arena.host, dtype, 1, (const int64_t[]){0}, &empty));
    oph_error *error = variable_set_constant(program, filler, empty);
    oph_value_release(empty);
    return error;
}

/* A variable of the forward block around the body, as the backward body sees it. */
static oph_error *recall_outer(struct backward *backward, struct variable *variable,
                               struct variable **out_recalled) {
    TRY(backward_recall(backward->outer, variable, out_recalled));
    return variable_capture(program_of(backward), backward->scope.block, out_recalled);
}

static oph_error *hand_over(struct backward *backward, struct variable *variable,
                            struct variable **out_recalled) {
    struct variable *exported = NULL;
    TRY(export_value(backward, variable, &exported));
    if (backward->forward->kind == OPERATION_IF) {
        TRY(recall_outer(backward, exported, out_recalled));
        return variable_set_type(program_of(backward), *out_recalled, &variable->fact.type);
    }
    TRY(backward_recall(backward->outer, exported, &exported));
    NEED(LIST_APPEND(&program_of(backward)->arena, &backward->sequences, exported));
    return add_input_like(backward, variable, out_recalled);
}

/* Whether a loop's body computes it with a size that inference could not even name. */
static bool may_change_shape(const struct backward *backward, const struct variable *variable) {
    const oph_type *type = &variable->fact.type;
    if (backward->forward->kind == OPERATION_IF || !variable->producer || variable->may_be_blank ||
        !type->dtype || !dtype_is_plain(type->dtype))
        return false;
    /* What an inner Scan stacked for its own gradient has no name for its number of steps. */
    bool may = type->rank < 0;
    for (int32_t i = variable->producer->kind == OPERATION_SCAN; i < type->rank; i++)
        may |= type->dims[i] == OPH_DIM_UNKNOWN;
    return may;
}

static oph_error *hand_over_any(struct backward *backward, struct variable *variable,
                                struct variable **out_recalled) {
    if (!may_change_shape(backward, variable) || !backward_can_stow(backward))
        return hand_over(backward, variable, out_recalled);
    struct variable *parts[STOWED_PARTS] = {0};
    TRY(backward_stow(backward, variable, parts));
    for (int i = 0; i < STOWED_PARTS; i++) TRY(hand_over(backward, parts[i], &parts[i]));
    return backward_unstow(backward, parts, &variable->fact.type, out_recalled);
}

/* Whether a short chain of pure ops makes the variable from captured values alone. */
static bool is_invariant(const struct variable *variable, int *budget) {
    if (!variable || variable->constant || variable->outer) return true;
    const struct operation *operation = variable->producer;
    if (!operation || operation->kind != OPERATION_OP || operation->has_effect ||
        operation->state_index >= 0 || --*budget < 0)
        return false;
    for (int64_t i = 0; i < operation->site.input_count; i++) {
        const struct variable *input = operation->inputs[i];
        if ((input && input->fact.type.dtype == OPH_HANDLE) || !is_invariant(input, budget))
            return false;
    }
    return true;
}

static oph_error *recompute(struct backward *backward, const struct variable *variable,
                            struct variable **out_recalled) {
    struct program *program = program_of(backward);
    const struct operation *original = variable->producer;
    const struct site *site = &original->site;
    struct operation *copy = arena_copy(&program->arena, original, sizeof *original);
    NEED(copy &&
         (copy->inputs = ARENA_NEW(&program->arena, struct variable *, site->input_count)) &&
         (copy->outputs = ARENA_NEW(&program->arena, struct variable *, site->output_count)));
    for (int64_t i = 0; i < site->input_count; i++)
        TRY(backward_recall(backward, original->inputs[i], &copy->inputs[i]));
    for (int64_t i = 0; i < site->output_count; i++) {
        if (!original->outputs[i]) continue;
        TRY(create_like(program, backward->scope.block, original->outputs[i], NULL,
                        &copy->outputs[i]));
        copy->outputs[i]->producer = copy;
        copy->outputs[i]->device = original->outputs[i]->device;
        if (original->outputs[i] == variable) *out_recalled = copy->outputs[i];
    }
    return block_append(program, backward->scope.block, copy);
}

oph_error *backward_recall(struct backward *backward, struct variable *variable,
                           struct variable **out_recalled) {
    enum { LONGEST_RECOMPUTED = 32 };
    *out_recalled = variable;
    if (!variable || !backward->outer) return NULL;
    struct variable **known = variable->index < backward->variable_count
                                  ? &backward->recalled[variable->index]
                                  : &(struct variable *){NULL};
    if (!*known && variable->constant) {
        NEED(*known = variable_create(program_of(backward), backward->scope.block, variable->name));
        TRY(variable_set_constant(program_of(backward), *known, variable->constant));
    } else if (!*known) {
        TRY(variable->outer ? recall_outer(backward, variable->outer, known)
            : is_invariant(variable, &(int){LONGEST_RECOMPUTED})
                ? recompute(backward, variable, known)
                : hand_over_any(backward, variable, known));
    }
    *out_recalled = *known;
    return NULL;
}

/* ---- The backward operation ---- */

/* What is gathered for it. Output i is the gradient of `targets[i]`, of the forward block. */
struct reversal {
    struct backward *outer;
    struct operation *forward;
    variable_list inputs;
    variable_list targets;
    LIST(struct scan_axis) axes;
};

static oph_error *start_body(const struct reversal *reversal, int body, struct backward *inner) {
    struct backward *outer = reversal->outer;
    struct block *block = ARENA_NEW(&program_of(outer)->arena, struct block, 1);
    NEED(block);
    block->parent = outer->scope.block;
    *inner = (struct backward){.use = outer->use,
                               .mark = outer->mark,
                               .from = reversal->forward->bodies[body],
                               .outer = outer,
                               .forward = reversal->forward};
    return backward_start(inner, block);
}

static oph_error *finish(const struct reversal *reversal, enum operation_kind kind, int64_t carried,
                         struct block *first, struct block *second) {
    struct backward *outer = reversal->outer;
    struct program *program = program_of(outer);
    struct operation *operation = ARENA_NEW(&program->arena, struct operation, 1);
    struct variable **outputs =
        ARENA_NEW(&program->arena, struct variable *, reversal->targets.count);
    NEED(operation && outputs);
    *operation = (struct operation){
        .kind = kind,
        .site = {.place = reversal->forward->site.place,
                 .input_count = reversal->inputs.count,
                 .output_count = reversal->targets.count},
        .inputs = reversal->inputs.items,
        .outputs = outputs,
        .state_index = -1,
        .bodies = {first, second},
        .carried_count = carried,
        .axes = reversal->axes.items,
    };
    TRY(block_append(program, outer->scope.block, operation));
    outer->use->has_effect |= operation->has_effect;
    for (int64_t i = 0; i < reversal->targets.count; i++) {
        TRY(create_like(program, outer->scope.block, reversal->targets.items[i], NULL,
                        &outputs[i]));
        outputs[i]->producer = operation;
        TRY(backward_accumulate(outer, reversal->forward, reversal->targets.items[i], outputs[i]));
    }
    return NULL;
}

static struct variable *given_gradient(const struct reversal *reversal, int64_t output) {
    const struct variable *variable = reversal->forward->outputs[output];
    return variable->index < reversal->outer->variable_count
               ? reversal->outer->gradients[variable->index]
               : NULL;
}

static oph_error *add_result(struct backward *inner, struct variable *result) {
    NEED(LIST_APPEND(&program_of(inner)->arena, &inner->scope.block->outputs, result));
    return NULL;
}

/* ---- If ---- */

static oph_error *reverse_branch(const struct reversal *reversal, struct backward *inner) {
    const struct block *branch = inner->from;
    for (int64_t i = 0, count = reversal->forward->site.output_count; i < count; i++) {
        struct variable *gradient = given_gradient(reversal, i);
        if (!gradient) continue;
        TRY(variable_capture(program_of(inner), inner->scope.block, &gradient));
        TRY(backward_accumulate(inner, reversal->forward, branch->outputs.items[i], gradient));
    }
    TRY(backward_run(inner, branch->operations.count));
    struct variable **sums =
        ARENA_NEW(&inner->use->scope->arena, struct variable *, reversal->targets.count);
    NEED(sums);
    for (int64_t i = 0; i < branch->captures.count; i++) {
        const struct variable *capture = branch->captures.items[i];
        struct variable *gradient = inner->gradients[capture->index];
        if (gradient)
            TRY(backward_add(inner, reversal->forward, &sums[capture->outer->target_index],
                             gradient));
    }
    for (int64_t i = 0; i < reversal->targets.count; i++) {
        struct variable *sum = sums[i];
        struct variable *like = NULL;
        if (!sum) TRY(recall_outer(inner, reversal->targets.items[i], &like));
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
            bool is_listed = (uint64_t)outer->target_index < (uint64_t)reversal->targets.count &&
                             reversal->targets.items[outer->target_index] == outer;
            if (is_listed || !is_active(captures->items[j], reversal->outer->mark)) continue;
            outer->target_index = reversal->targets.count;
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
    return finish(reversal, OPERATION_IF, 0, branches[0].scope.block, branches[1].scope.block);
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
        if (!is_active(end, outer->mark)) continue;
        struct variable *target = is_state ? forward->inputs[first + i] : end->outer;
        struct variable *initial = NULL;
        struct variable *state = NULL;
        TRY(is_state ? backward_gradient(outer, forward, forward->outputs[i], &initial)
                     : backward_recall(outer, target, &initial));
        if (!is_state) TRY(backward_fill(outer, forward, initial, false, &initial));
        TRY(add_input_like(inner, end, &state));
        TRY(backward_accumulate(
            inner, forward,
            is_state ? body->outputs.items[operation_first_result(forward) + i] : end, state));
        NEED(LIST_APPEND(arena, &reversal->inputs, initial) &&
             LIST_APPEND(arena, &reversal->targets, target) && LIST_APPEND(arena, ends, end));
    }
    return NULL;
}

static oph_error *add_stack_gradients(struct reversal *reversal, struct backward *inner) {
    const struct operation *forward = reversal->forward;
    struct arena *arena = &program_of(inner)->arena;
    for (int64_t i = forward->carried_count; i < forward->site.output_count; i++) {
        struct variable *gradient = given_gradient(reversal, i);
        if (!gradient) continue;
        const struct variable *item =
            inner->from->outputs.items[operation_first_result(forward) + i];
        struct variable *slice = NULL;
        TRY(add_input_like(inner, item, &slice));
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
        if (is_active(inner->from->inputs.items[forward->carried_count + i], inner->mark))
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
    TRY(backward_run(&inner, inner.from->operations.count));
    for (int64_t i = 0; i < sequence_count(forward); i++) {
        struct variable *slice = inner.from->inputs.items[forward->carried_count + i];
        if (is_active(slice, inner.mark))
            NEED(LIST_APPEND(&program_of(&inner)->arena, &ends, slice));
    }
    for (int64_t i = 0; i < ends.count; i++) {
        struct variable *gradient = NULL;
        TRY(backward_gradient(&inner, forward, ends.items[i], &gradient));
        TRY(add_result(&inner, gradient));
    }
    TRY(add_sequences(reversal, &inner));
    return finish(reversal, OPERATION_SCAN, carried, inner.scope.block, NULL);
}

oph_error *backward_control(struct backward *backward, struct operation *operation) {
    struct reversal reversal = {.outer = backward, .forward = operation};
    return operation->kind == OPERATION_IF ? reverse_if(&reversal) : reverse_loop(&reversal);
}
