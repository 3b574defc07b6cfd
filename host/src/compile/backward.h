/* What the files that make gradients share. ONNX's Gradient node is lowered by walking the
 * operations before it backwards, and appending ordinary operations that compute their gradients.
 * Each section names its file. */
#ifndef OPHOST_GRAPH_BACKWARD_H
#define OPHOST_GRAPH_BACKWARD_H

#include "compile/activity.h"
#include "compile/lowering.h"

/* A forward block, and the block that gets its gradients: itself for the model, or else the body
 * of the backward operation. */
struct backward {
    struct use *use;         /* the Gradient node */
    struct arena *temporary; /* lasts while that is lowered */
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

static inline struct program *program_of(const struct backward *backward) {
    return backward->scope.lowering->program;
}

/* ---- backward.c ---- */

/* Readies `backward`, whose first four fields are set, to append to `to`. */
MUST_USE oph_error *backward_start(struct backward *backward, struct block *to);

/* The op that computes the gradient of `op`. */
MUST_USE oph_error *backward_find_op(const struct backward *backward, const struct op *op,
                                     const struct op **out_gradient);

/* One op to append. An output whose name is "" is left out if it is optional. */
struct appended {
    const struct op *op;
    struct variable **inputs;
    int64_t input_count;
    const char **names;
    struct variable **outputs;
    int64_t output_count;
    struct scoped_attributes attributes;
    struct device *device; /* where it runs, if it has a kernel there */
};

/* The new operation takes the name of the one that it serves. */
MUST_USE oph_error *backward_append(struct backward *backward, const struct operation *served,
                                    const struct appended *appended);

/* The gradient that a forward variable has been given so far, or NULL. */
struct variable *backward_given(const struct backward *backward, const struct variable *variable);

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

/* Gives the backward block one more input, of the type of `like`. */
MUST_USE oph_error *backward_add_input(struct backward *backward, const struct variable *like,
                                       struct variable **out_input);

/* ---- recall.c ---- */

/* A forward variable as the backward block sees it. NULL stays NULL. */
MUST_USE oph_error *backward_recall(struct backward *backward, struct variable *variable,
                                    struct variable **out_recalled);

/* A variable of the forward block around the body, as the backward body sees it. */
MUST_USE oph_error *backward_recall_outer(struct backward *backward, struct variable *variable,
                                          struct variable **out_recalled);

/* ---- gradient.c ---- */

/* Passes the gradients that have been given so far back through the first `count` operations. */
MUST_USE oph_error *backward_run(struct backward *backward, int64_t count);

/* ---- gradient_control.c ---- */

/* The same for one If, Loop or Scan. */
MUST_USE oph_error *backward_control(struct backward *backward, struct operation *operation);

#endif
