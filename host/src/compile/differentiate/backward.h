/* What the files of the differentiation pass share. A gradient is expanded by walking the
 * operations before it backwards, and appending ordinary operations that compute their gradients.
 * Each section names its file. */
#ifndef OPHOST_COMPILE_DIFFERENTIATE_BACKWARD_H
#define OPHOST_COMPILE_DIFFERENTIATE_BACKWARD_H

#include "compile/build.h"
#include "compile/differentiate/activity.h"

/* What the gradient being expanded has for one forward variable. */
struct adjoint {
    int64_t round;             /* as the activity's; that of an earlier gradient counts as empty */
    struct variable *gradient; /* the sum so far */
    struct variable *recalled; /* the variable itself, as the backward block sees it */
    int64_t target;            /* its place among the outputs of the last backward If */
};

struct differentiation {
    struct compiler *compiler;
    struct program *program;
    struct arena *scratch;
    struct arena temporary; /* is freed after each gradient */
    struct capturer capturer;
    struct activity activity;
    LIST(struct adjoint) adjoints; /* by variable */
    bool error_has_location;       /* the error being returned already says where it arose */
};

/* A forward block, and the block that gets its gradients: itself for the model, or else the body
 * of the backward operation. */
struct backward {
    struct differentiation *pass;
    struct block *from;
    struct block *to;

    /* Set only while the body of an If, a Loop or a Scan is differentiated. */
    struct backward *outer;
    struct operation *forward;
    int64_t spare_outputs;   /* the room in its `outputs` and `axes` for recalled values */
    variable_list sequences; /* the stacks of forward values that the backward Scan walks */
};

static inline struct program *program_of(const struct backward *backward) {
    return backward->pass->program;
}

static inline bool is_active(const struct backward *backward, const struct variable *variable) {
    return activity_includes(&backward->pass->activity, variable);
}

/* ---- backward.c ---- */

/* Consumes `error`, and returns it with the location in front, unless it has one. */
MUST_USE oph_error *backward_locate_error(struct differentiation *pass,
                                          const struct location *location, oph_error *error);

/* The op that computes the gradient of `op`. */
MUST_USE oph_error *backward_find_op(const struct backward *backward, const struct op *op,
                                     const struct op **out_gradient);

/* Appends an op to the backward block and infers it. It gets its kernels here, and the location of
 * the operation that it serves. */
MUST_USE oph_error *backward_append(struct backward *backward, const struct operation *served,
                                    struct op_use use, struct operation **out_operation);

/* The same for one of ONNX's ops, with one attribute or none. */
MUST_USE oph_error *backward_append_standard(struct backward *backward,
                                             const struct operation *served, const char *name,
                                             struct variable **inputs, int64_t input_count,
                                             const oph_attribute *attribute,
                                             struct variable **out_result);

/* The entry of a forward variable; NULL for one that was made for this gradient's own sake. */
struct adjoint *backward_adjoint(const struct backward *backward, const struct variable *variable);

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

/* ---- differentiate.c ---- */

/* As activity_mark, and makes room for the gradients of the variables that there are now. */
MUST_USE oph_error *backward_mark(struct differentiation *pass, const operation_list *slice,
                                  const variable_list *xs, const variable_list *ys);

/* Passes the gradients that have been given so far back through operations of the forward block.
 * Those that are appended meanwhile are not among them. */
MUST_USE oph_error *backward_run(struct backward *backward, operation_list operations);

/* ---- ops.c, definition.c and control.c ---- */

/* The same for one op, for one that names no gradient op, and for one If, Loop or Scan. */
MUST_USE oph_error *backward_op(struct backward *backward, struct operation *forward);
MUST_USE oph_error *backward_definition(struct backward *backward, const struct operation *forward);
MUST_USE oph_error *backward_control(struct backward *backward, struct operation *forward);

#endif
