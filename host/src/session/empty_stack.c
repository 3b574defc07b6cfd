/* Working out the shape of a stack of no items. */
#include "session/empty_stack.h"

#include "session/control.h"

struct empty_stack {
    const struct step *step;
    int64_t axis;
    int32_t rank;
    int64_t shape[OPH_MAX_RANK]; /* negative where it is not known yet */
};

/* The size that a dimension has in this run, as seen in the step's inputs or the model's; or a
 * negative number. */
static int64_t size_in_run(const struct step *step, oph_dim dim) {
    for (int64_t i = 0; dim < 0 && dim != OPH_DIM_UNKNOWN && i < step->planned->input_count; i++) {
        const struct slot *slot = step_input(step, i);
        const oph_type *type = slot ? &slot->planned->variable->fact.type : NULL;
        for (int32_t j = 0; type && j < type->rank; j++)
            if (type->dims[j] == dim) return slot->tensor.shape[j];
    }
    return thread_size_of(step->frame->thread, dim);
}

/* Fills in what is still unknown from a type of the stack, or of one item, unless the two clash. */
static void consult(struct empty_stack *stack, const oph_type *type, bool is_item) {
    int32_t rank = type->rank + is_item;
    if (type->rank < 0 || rank > OPH_MAX_RANK || stack->axis < -rank || stack->axis >= rank) return;
    for (int32_t i = 0; stack->rank < 0 && i < rank; i++) stack->shape[i] = -1;
    if (stack->rank < 0) stack->rank = rank;
    int64_t at = stack->axis < 0 ? stack->axis + rank : stack->axis;
    for (int32_t i = 0; stack->rank == rank && i < rank; i++)
        if (stack->shape[i] < 0)
            stack->shape[i] =
                i == at ? 0 : size_in_run(stack->step, type->dims[i - (is_item && i > at)]);
}

oph_error *empty_stack_make(const struct step *step, struct slot *output,
                            const struct variable *item, int64_t axis) {
    const struct variable *const sources[] = {output->planned->variable, item};
    oph_dtype dtype = item->fact.type.dtype ? item->fact.type.dtype : sources[0]->fact.type.dtype;
    control_set_blank(output, false);
    if (!dtype)
        return error_new(OPH_INVALID_ARGUMENT,
                         "there are no steps, so the type of \"%s\" is not known; declare it",
                         item->name);
    TRY(stack_check_item(item->name, dtype, item->fact.type.rank));
    if (item->fact.type.rank >= 0)
        TRY(scan_axis_resolve(item->name, axis, item->fact.type.rank + 1, &(int32_t){0}));

    struct empty_stack stack = {.step = step, .axis = axis, .rank = OPH_RANK_UNKNOWN};
    for (int i = 0; i < 2; i++) consult(&stack, &sources[i]->fact.type, i);
    for (int i = 0; i < 2; i++)
        for (const struct declared_type *each = sources[i]->declared_types; each; each = each->next)
            consult(&stack, &each->type, i);
    if (stack.rank < 0) stack.rank = 1;
    for (int32_t i = 0; i < stack.rank; i++)
        if (stack.shape[i] < 0) stack.shape[i] = 0;
    return slot_resize(output, dtype, stack.rank, stack.shape);
}
