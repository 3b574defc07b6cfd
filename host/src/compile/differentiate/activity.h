/* Which values lie on a path of float values from the x's of a gradient to its y. */
#ifndef OPHOST_COMPILE_DIFFERENTIATE_ACTIVITY_H
#define OPHOST_COMPILE_DIFFERENTIATE_ACTIVITY_H

#include "compile/compiler.h"

/* Start one with its first two fields. It serves one gradient after another. */
struct activity {
    struct compiler *compiler;
    struct arena *scratch;
    LIST(struct vertex) vertices; /* by variable */
    int64_t round;                /* a vertex of an earlier one counts as new */
};

/* Marks what depends on the x's and what the y's depend on, in `slice` and in its bodies. The
 * slices of one round share no float. `arena` is needed only during the call. */
MUST_USE oph_error *activity_mark(struct activity *activity, const operation_list *slice,
                                  const variable_list *xs, const variable_list *ys,
                                  struct arena *arena);

/* Whether it has both marks. NULL has none, nor has a variable that was made since. */
bool activity_includes(const struct activity *activity, const struct variable *variable);

#endif
