/* A plan: the steps of one block that some values need, with a slot for each value that they touch
 * and buffers shared between slots that are never live together. A value that is needed on
 * another device gets a slot there too, and one step that copies it. It never changes once made. */
#ifndef OPHOST_SESSION_PLAN_H
#define OPHOST_SESSION_PLAN_H

#include "compile/program.h"

enum { NO_INDEX = -1 };
typedef LIST(int32_t) slot_list;

struct planned_slot {
    const struct variable *variable;
    struct device *device;
    int32_t producer;      /* a step, or NO_INDEX */
    int32_t root;          /* the slot whose bytes it aliases, or itself */
    int32_t buffer;        /* NO_INDEX if its bytes lie elsewhere */
    int32_t next_copy;     /* another slot of the same variable, or NO_INDEX */
    bool is_needed;        /* an input has a slot even if nothing uses it */
    bool is_on_any_device; /* an input or a parameter of a model that uses devices */
    bool is_imported; /* a body's scanned input or capture, which arrives on the slot's device */
    bool is_unread;   /* such a slot, while no step reads more than its shape */
    LIST(int32_t) consumers; /* the kernel steps that must infer again if its shape changes */
};

struct planned_step {
    const struct operation *operation;
    /* Slots, or NO_INDEX. For control flow: the inputs that are not scanned, and then the values
     * for each body's `items` and `captures`. */
    int32_t *inputs;
    int32_t *outputs;
    int64_t input_count;
    const struct plan *bodies[2];
    int32_t first_captures[2]; /* where each body's start among the inputs */
};

/* The block's inputs have the first slots, in their order, and its captures the next. */
struct plan {
    const struct block *block;
    LIST(struct planned_slot) slots;
    LIST(struct planned_step) steps;
    LIST(int32_t) results;
    LIST(int32_t) parameters;
    /* The slots of a body's scanned inputs and captures. First comes one for each, in order, and
     * then one for each further device that reads it, so that no step of a loop copies it. */
    slot_list items;
    slot_list captures;
    bool uses_devices; /* it or a body in it has a value on one */
    int32_t buffer_count;
    int32_t *first_slots; /* by variable: 1 + the slot in which it first appears, or zero */
};

enum {
    PLAN_ALL_EFFECTS = 1,       /* also run every operation that has an effect */
    PLAN_KEEP_ON_DEVICE = 2,    /* leave results where they are computed */
    PLAN_RESULTS_ON_DEVICE = 4, /* put numeric results on the program's one device */
};

/* `watched` is NULL, or says for each of the program's labels whether to compute its value. */
MUST_USE oph_error *plan_create(struct arena *arena, const struct program *program,
                                const struct block *block, struct variable *const *results,
                                int64_t result_count, int flags, const bool *watched,
                                const struct plan **out_plan);

/* The position among the block's inputs of the one that a slot holds. */
static inline int64_t plan_position(const struct plan *plan, int32_t slot) {
    return plan->first_slots[plan->slots.items[slot].variable->index] - 1;
}

/* Whether output 0 of the operation is the bytes of its input 0. */
static inline bool operation_aliases(const struct operation *operation) {
    return operation->kind == OPERATION_OP && op_has(operation->site.op, OPH_OP_ALIASES_INPUT);
}

#endif
