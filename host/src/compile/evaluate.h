/* Running ops on constants while a model is compiled, within one budget for the whole model. */
#ifndef OPHOST_COMPILE_EVALUATE_H
#define OPHOST_COMPILE_EVALUATE_H

#include "compile/program.h"

/* Runs ops on constants, within a budget. It points into itself, so it must not be moved. */
struct evaluator {
    struct program *program;
    uint64_t bytes_left;      /* for results, with their strings, and for scratch memory */
    int64_t nanoseconds_left; /* of the processor */
    struct budget scratch_budget;
    struct stop stop;
    struct workspace workspace;

    /* The clocks, as time was last charged. */
    int64_t coarse_time;
    int64_t thread_time;
};

void evaluator_init(struct evaluator *evaluator, struct program *program);
void evaluator_free(struct evaluator *evaluator);

/* Sets the budget: a fixed part, which a session's limits can lower, and a part in proportion to
 * the model's nodes and to the bytes of its own constants. `options` may be NULL. */
void evaluator_allow(struct evaluator *evaluator, const oph_session_options *options,
                     int64_t node_count, uint64_t data_bytes);

/* Makes constants of all the outputs of an operation, if it is a pure op whose inputs are
 * constants. One that fails, or would pass the budget, is left as it is: the run may never reach
 * it, and if it does, it fails with the usual message. So the only errors are a lack of memory, and
 * a kernel's own cancellation, such as Ctrl-C in a Python function. */
MUST_USE oph_error *evaluate_operation(struct evaluator *evaluator,
                                       const struct operation *operation);

/* The bytes of a tensor, with those of its strings. */
uint64_t tensor_whole_bytes(const oph_tensor *tensor);

#endif
