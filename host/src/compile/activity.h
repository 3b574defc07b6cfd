/* Which values lie on a path of float values from the x's of a gradient to its y. */
#ifndef OPHOST_GRAPH_ACTIVITY_H
#define OPHOST_GRAPH_ACTIVITY_H

#include "compile/lowering.h"

/* Marks, with a number that no earlier gradient has used, what depends on `xs` and what `y`
 * depends on, in the model and in its bodies. */
MUST_USE oph_error *activity_mark(struct lowering *lowering, struct variable *const *xs,
                                  int64_t x_count, struct variable *y, int64_t mark);

static inline bool is_active(const struct variable *variable, int64_t mark) {
    return variable && variable->varies == mark && variable->matters == mark;
}

/* Whether it is a float, or may turn out to be one. */
bool can_have_gradient(const struct variable *variable);

#endif
