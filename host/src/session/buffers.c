/* Sharing buffers between the slots of a plan that are never live together. */
#include "session/buffers.h"

#include "compile/build.h"

/* Free buffers are kept by the power of two of their likely size, so that a small value does not
 * take a large buffer just before a large value needs it. */
enum { SIZE_CLASSES = 64, NEVER = INT32_MAX };

struct free_list {
    struct free_list *next;
    const struct device *device;
    int32_t tops[SIZE_CLASSES]; /* a stack for each class: 1 + its top buffer, or zero */
    int32_t *below;             /* by buffer: the next one down its stack, likewise */
    uint8_t *classes;           /* by buffer */
};

static int size_class(const oph_type *type) {
    enum { LIKELY_DIMENSION = 64, LIKELY_COUNT = 1 << 16 };
    double bytes = (double)oph_dtype_size(type->dtype) * (type->rank < 0 ? LIKELY_COUNT : 1);
    for (int32_t i = 0; i < type->rank; i++)
        bytes *= type->dims[i] < 0 ? LIKELY_DIMENSION : (double)type->dims[i];
    return bytes < 0x1p62 ? 63 - __builtin_clzll((uint64_t)bytes | DATA_ALIGNMENT)
                          : SIZE_CLASSES - 1;
}

/* The nearest in size: a little larger if there is one, or else a smaller one that will grow. */
static int32_t take_buffer(struct plan *plan, struct free_list *list, int wanted) {
    enum { MOST_LARGER = 3 };
    int found = wanted;
    while (found < SIZE_CLASSES && found <= wanted + MOST_LARGER && !list->tops[found]) found++;
    if (found == SIZE_CLASSES || found > wanted + MOST_LARGER)
        for (found = wanted; found >= 0 && !list->tops[found];) found--;
    int32_t buffer = found < 0 ? plan->buffer_count++ : list->tops[found] - 1;
    if (found >= 0) list->tops[found] = list->below[buffer];
    list->classes[buffer] = (uint8_t)(found > wanted ? found : wanted);
    return buffer;
}

/* Each device has a free list of its own. They share `below` and `classes`. */
static struct free_list *free_list_for(struct free_list *list, const struct device *device) {
    while (list->next && list->device != device) list = list->next;
    return list;
}

static void free_if_dead(const struct plan *plan, struct free_list *lists, int32_t *last_uses,
                         int32_t slot, int32_t step) {
    if (slot == NO_INDEX) return;
    int32_t root = plan->slots.items[slot].root;
    int32_t buffer = plan->slots.items[root].buffer;
    if (buffer == NO_INDEX || last_uses[root] > step) return;
    last_uses[root] = NEVER;
    struct free_list *list = free_list_for(lists, plan->slots.items[root].device);
    list->below[buffer] = list->tops[list->classes[buffer]];
    list->tops[list->classes[buffer]] = buffer + 1;
}

/* Results keep their buffers to themselves, since they are read, bound or given away after the run.
 * So does whatever may be a string or a handle, whose contents are set only once or own memory. */
static void find_last_uses(const struct plan *plan, int32_t *last_uses) {
    for (int32_t i = 0; i < plan->steps.count; i++)
        for (int64_t j = 0; j < plan->steps.items[i].input_count; j++)
            if (plan->steps.items[i].inputs[j] != NO_INDEX)
                last_uses[plan->slots.items[plan->steps.items[i].inputs[j]].root] = i;
    for (int64_t i = 0; i < plan->results.count; i++)
        last_uses[plan->slots.items[plan->results.items[i]].root] = NEVER;
    for (int64_t i = 0; i < plan->slots.count; i++) {
        oph_dtype dtype = plan->slots.items[i].variable->fact.type.dtype;
        if (!dtype || !dtype_is_plain(dtype)) last_uses[i] = NEVER;
        /* A device copy of an input or a constant may point at the original, or at a shared upload.
         * So it shares no buffer: growing one points all of its users at the new memory. */
        if (plan->slots.items[i].producer != NO_INDEX && !plan->slots.items[i].variable->producer)
            last_uses[i] = NEVER;
    }
}

/* ---- Outputs in place ---- */

static bool signature_ties_shapes(const struct argument *input, const struct argument *output) {
    bool ties = input->info.dim_count >= 0 && input->info.dim_count == output->info.dim_count &&
                !argument_has(input, OPH_ARGUMENT_VARIADIC);
    for (int64_t i = 0; ties && i < input->info.dim_count; i++)
        ties = input->dims[i].kind != DIMENSION_ANY && input->dims[i].kind != DIMENSION_ATTRIBUTE &&
               input->dims[i].kind == output->dims[i].kind &&
               input->dims[i].value == output->dims[i].value;
    return ties;
}

static bool may_overwrite(const struct operation *operation, int64_t position) {
    const struct op *op = operation->site.op;
    const oph_type *input = &operation->inputs[position]->fact.type;
    const struct variable *output = operation->outputs[0];
    if (!op_mask_has_input(op, op->descriptor.in_place_inputs, position) ||
        input->dtype != output->fact.type.dtype)
        return false;
    bool is_same = input->rank >= 0 && types_equal(input, &output->fact.type) &&
                   !output->relies_on_declaration;
    for (int32_t i = 0; is_same && i < input->rank; i++)
        is_same = input->dims[i] != OPH_DIM_UNKNOWN;
    return is_same || signature_ties_shapes(argument_at(&op->signature.inputs, position),
                                            &op->signature.outputs.items[0]);
}

/* The slot, last used by this step, whose buffer output 0 may take; or NO_INDEX. */
static int32_t find_donor(const struct plan *plan, const int32_t *last_uses, int32_t index) {
    const struct planned_step *step = &plan->steps.items[index];
    const struct operation *operation = step->operation;
    const struct site *site = &operation->site;
    if (operation->kind != OPERATION_OP || !site->op->descriptor.in_place_inputs) return NO_INDEX;
    /* Another plugin's kernel may be older than the op's promise. */
    for (int64_t i = 0; i < site->kernels.count; i++)
        if (site->kernels.items[i]->library != site->op->library) return NO_INDEX;
    const struct planned_slot *slots = plan->slots.items;
    for (int64_t i = 0; i < site->input_count && i < SIGNATURE_LIMIT; i++) {
        if (step->inputs[i] == NO_INDEX) continue;
        int32_t root = slots[step->inputs[i]].root;
        bool gives = slots[root].buffer != NO_INDEX && last_uses[root] == index &&
                     slots[root].device == slots[step->outputs[0]].device;
        /* The same bytes may come in again as another input. */
        for (int64_t j = 0; gives && j < site->input_count; j++)
            gives = step->inputs[j] == NO_INDEX || slots[step->inputs[j]].root != root ||
                    may_overwrite(operation, j);
        if (gives) return root;
    }
    return NO_INDEX;
}

/* ---- The plan ---- */

static int32_t choose_buffer(struct plan *plan, struct free_list *lists, int32_t *last_uses,
                             int32_t step, int64_t output) {
    int32_t index = plan->steps.items[step].outputs[output];
    const struct planned_slot *slot = &plan->slots.items[index];
    if (last_uses[index] == NEVER) return plan->buffer_count++;
    int32_t donor = output == 0 ? find_donor(plan, last_uses, step) : NO_INDEX;
    if (donor == NO_INDEX)
        return take_buffer(plan, free_list_for(lists, slot->device),
                           size_class(&slot->variable->fact.type));
    last_uses[donor] = NEVER;
    return plan->slots.items[donor].buffer;
}

oph_error *buffers_assign(struct plan *plan, const struct program *program,
                          struct arena *temporary) {
    int32_t *last_uses = ARENA_NEW(temporary, int32_t, plan->slots.count);
    struct free_list list = {.below = ARENA_NEW(temporary, int32_t, plan->slots.count),
                             .classes = ARENA_NEW(temporary, uint8_t, plan->slots.count)};
    NEED(last_uses && list.below && list.classes);
    for (int64_t i = 0; i < program->devices.count; i++) {
        NEED(list.next = arena_copy(temporary, &list, sizeof list));
        list.next->device = program->devices.items[i];
    }
    find_last_uses(plan, last_uses);
    for (int32_t i = 0; i < plan->steps.count; i++) {
        const struct planned_step *step = &plan->steps.items[i];
        int64_t output_count = step->operation->site.output_count;
        for (int64_t j = operation_aliases(step->operation); j < output_count; j++)
            if (step->outputs[j] != NO_INDEX)
                plan->slots.items[step->outputs[j]].buffer =
                    choose_buffer(plan, &list, last_uses, i, j);
        for (int64_t j = 0; j < step->input_count + output_count; j++)
            free_if_dead(plan, &list, last_uses, step->inputs[j], i);
    }
    return NULL;
}
