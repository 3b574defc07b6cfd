/* The operations of the outermost block that may lie between the x's of a gradient and its y.
 * Finding them takes time in proportion to their number, so that a model can have many gradients.
 */
#ifndef OPHOST_COMPILE_DIFFERENTIATE_SLICE_H
#define OPHOST_COMPILE_DIFFERENTIATE_SLICE_H

#include "compile/program.h"

struct slicer {
    const struct program *program;
    struct arena *scratch;
    bool *is_x;                 /* by variable, of any gradient */
    int64_t variable_count;     /* those that gradients add later may all be x's */
    LIST(struct reach) reaches; /* by operation */
    int64_t known_count;        /* of the block's operations, which have a reach */
    int64_t search;             /* the number of the last one */
};

/* Before any gradient is expanded. Afterwards the block's operations may only be appended to. */
MUST_USE oph_error *slicer_init(struct slicer *slicer, const struct program *program,
                                struct arena *scratch);

/* Lists them for a gradient, in the order in which they run, in `arena`. */
MUST_USE oph_error *slicer_find(struct slicer *slicer, const struct operation *gradient,
                                struct arena *arena, operation_list *out_slice);

/* The y of a gradient operation. Its x's are its first inputs, one for each output. */
static inline struct variable *gradient_y(const struct operation *gradient) {
    return gradient->inputs[gradient->site.input_count - 1];
}

#endif
