/* What the files that make gradients share. ONNX's Gradient node is lowered by walking the
 * operations before it backwards, and appending ordinary operations that compute their gradients:
 * gradient.c does that for ops, and gradient_control.c for If, Loop and Scan. */
#ifndef OPHOST_GRAPH_BACKWARD_H
#define OPHOST_GRAPH_BACKWARD_H

#include "graph/activity.h"
#include "graph/lowering.h"

/* A forward block, and the block that gets its gradients: itself for the model, or else the body
 * of the backward operation. */
struct backward {
    struct use *use; /* the Gradient node */
    int64_t mark;
    struct block *from;
    struct scope scope; /* whose block is the one that gets the gradients */
    /* By forward variable. */
    int64_t variable_count;
    struct variable **gradients;
    struct variable **recalled;

    /* In a body. */
    struct backward *outer;
    struct operation *forward;
    variable_list sequences; /* the stacks of forward values that the backward Scan walks */
};

/* Readies `backward`, whose `use`, `mark` and `from` are set, to append to `to`. */
MUST_USE oph_error *backward_start(struct backward *backward, struct block *to);

/* Passes the gradients that have been given so far back through the first `count` operations. */
MUST_USE oph_error *backward_run(struct backward *backward, int64_t count);

/* Adds to the gradient of a forward variable, on behalf of an operation. */
MUST_USE oph_error *backward_accumulate(struct backward *backward,
                                        const struct operation *operation,
                                        const struct variable *variable, struct variable *gradient);

/* The gradient of a forward variable, or zeros if it has none. */
MUST_USE oph_error *backward_gradient(struct backward *backward, const struct operation *operation,
                                      struct variable *variable, struct variable **out_gradient);

/* A tensor of the type and shape of `like`, which is in the backward block, full of 0 or 1. */
MUST_USE oph_error *backward_fill(struct backward *backward, const struct operation *operation,
                                  struct variable *like, bool ones, struct variable **out_filled);

/* `*sum` + `term`, where `*sum` may be NULL. */
MUST_USE oph_error *backward_add(struct backward *backward, const struct operation *operation,
                                 struct variable **sum, struct variable *term);

/* A stack's items have one shape, but strings may differ in length. So a variable of a loop's body
 * can be kept as a string of its bytes, and its shape, if std.so is there to do that. */
enum { STOWED_PARTS = 2 };
bool backward_can_stow(const struct backward *backward);
MUST_USE oph_error *backward_stow(struct backward *backward, struct variable *variable,
                                  struct variable *out_parts[STOWED_PARTS]);
MUST_USE oph_error *backward_unstow(struct backward *backward, struct variable *parts[STOWED_PARTS],
                                    const oph_type *type, struct variable **out_variable);

/* A forward variable as the backward block sees it. NULL stays NULL. */
MUST_USE oph_error *backward_recall(struct backward *backward, struct variable *variable,
                                    struct variable **out_recalled);

MUST_USE oph_error *backward_control(struct backward *backward, struct operation *operation);

#endif
