/* A plan: the steps of one block that some values need, with a slot for each value that they touch
 * and buffers shared between slots that are never live together. It never changes once made. */
#ifndef OPHOST_SESSION_PLAN_H
#define OPHOST_SESSION_PLAN_H

#include "graph/program.h"

enum { NO_INDEX = -1 };

struct planned_slot {
    const struct variable *variable;
    int32_t producer;        /* a step, or NO_INDEX */
    int32_t root;            /* the slot whose bytes it aliases, or itself */
    int32_t buffer;          /* NO_INDEX if its bytes lie elsewhere */
    bool is_needed;          /* an input has a slot even if nothing uses it */
    LIST(int32_t) consumers; /* the kernel steps that must infer again if its shape changes */
};

struct planned_step {
    const struct operation *operation;
    /* Slots, or NO_INDEX. After the operation's own inputs come those that its bodies capture. */
    int32_t *inputs;
    int32_t *outputs;
    int64_t input_count;
    const struct plan *bodies[2];
};

/* The block's inputs have the first slots, in their order, and its captures the next. */
struct plan {
    const struct block *block;
    LIST(struct planned_slot) slots;
    LIST(struct planned_step) steps;
    LIST(int32_t) results;
    LIST(int32_t) parameters;
    int32_t buffer_count;
};

/* Plans for `results`, and with `all_effects` for every operation that has an effect too. */
MUST_USE oph_error *plan_create(struct arena *arena, const struct block *block,
                                struct variable *const *results, int64_t result_count,
                                bool all_effects, const struct plan **out_plan);

/* Whether output 0 of the operation is the bytes of its input 0. */
static inline bool operation_aliases(const struct operation *operation) {
    return operation->kind == OPERATION_OP && op_has(operation->site.op, OPH_OP_ALIASES_INPUT);
}

#endif
