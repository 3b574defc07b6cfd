/* A stack that gives memory back as it empties, and forgets that it has. That shows only after it
 * has been filled, drained and filled again. */
#include "faults/fault.h"

enum { LEAST_CAPACITY = 16 };

struct stack {
    float *items;
    int64_t count, capacity;
};

static oph_code make(oph_call *call) {
    struct stack *stack = calloc(1, sizeof *stack);
    return stack ? oph_output_resource(call, 0, stack) : OPH_OUT_OF_MEMORY;
}

static void destroy(oph_call *call, void *stack) {
    (void)call;
    free(((struct stack *)stack)->items);
    free(stack);
}

static int resize(struct stack *stack, int64_t capacity) {
    float *items = realloc(stack->items, (size_t)capacity * sizeof *items);
    if (items) stack->items = items;
    return items != NULL;
}

static oph_code push(oph_call *call) {
    struct stack *stack = oph_input_resource(call, 0);
    if (stack->count == stack->capacity) {
        const int64_t capacity = stack->capacity ? 2 * stack->capacity : LEAST_CAPACITY;
        if (!resize(stack, capacity)) return OPH_OUT_OF_MEMORY;
        stack->capacity = capacity;
    }
    stack->items[stack->count++] = *oph_f32(oph_input(call, 1));
    return OPH_OK;
}

static oph_code pop(oph_call *call) {
    struct stack *stack = oph_input_resource(call, 0);
    if (!stack->count) return oph_fail(call, OPH_OUT_OF_RANGE, "the stack is empty");
    *oph_f32(oph_output(call, 0)) = stack->items[--stack->count];
    if (stack->capacity > LEAST_CAPACITY && stack->count < stack->capacity / 4)
        resize(stack, stack->capacity / 2);
    return OPH_OK;
}

#define STACK "stack: mut resource<fault.Stack>"

static const oph_resource_type type = {sizeof type, "fault.Stack", .destroy = destroy};
static const oph_resource_type *const types[] = {&type, NULL};
static const oph_op make_op = {sizeof(oph_op), "Stack() -> (stack: resource<fault.Stack>)",
                               .compute = make};
static const oph_op push_op = {sizeof(oph_op), "Push(" STACK ", x: float32[]) -> ()",
                               .compute = push};
static const oph_op pop_op = {sizeof(oph_op), "Pop(" STACK ") -> (x: float32[])", .compute = pop};

PLUGIN_OF(types, &make_op, &push_op, &pop_op)
