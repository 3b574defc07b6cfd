/* The arguments of a forward op, within a call of that op or of its gradient op.
 *
 * A gradient op checks its arguments with the forward op's shape function, so that no check is
 * written twice. Such a function finds its inputs, and gives its shapes, through this header. */
#ifndef STD_ARGUMENTS_H
#define STD_ARGUMENTS_H

#include <ophost/plugin.h>

/* The type of `compute` and `infer`, so that a header can declare many in one line. */
typedef oph_code std_callback(oph_call *call);

/* A forward kernel, on tensors that need not be those of the call. */
typedef oph_code std_kernel(oph_call *call, const oph_tensor *const *inputs,
                            const oph_tensor *output);

/* The `user_data` of a gradient op; a forward op has none. */
typedef struct std_gradient_op {
    std_callback *infer; /* the forward op's */
    int64_t input_count; /* of the forward op; or STD_VARIADIC */
    std_kernel *kernel;  /* the forward op's, where the gradient runs it */
    /* For the first two inputs, where the gradient's kernel takes rules. */
    const struct grad_rule *rules[2];
    /* Outputs are for the forward inputs in order, but for this one; zero if none is left out
     * before an optional input. */
    int64_t skipped_input;
} std_gradient_op;

enum { STD_VARIADIC = -1 };

/* NULL in a forward op. */
static inline const std_gradient_op *std_gradient_of(const oph_call *call) {
    return call->user_data;
}

/* Where the forward inputs start among the call's. It is zero unless they are variadic. */
static inline int64_t std_first_input(const oph_call *call) {
    return std_gradient_of(call) && std_gradient_of(call)->input_count == STD_VARIADIC;
}

static inline int64_t std_input_count(const oph_call *call) {
    if (!std_gradient_of(call) || std_first_input(call))
        return call->input_count - std_first_input(call);
    return std_gradient_of(call)->input_count;
}

/* The type of a forward input, or NULL if it is absent. [in `infer`] */
static inline const oph_type *std_input_type(oph_call *call, int64_t input) {
    return oph_input_type(call, std_first_input(call) + input);
}

/* Gives a forward output its shape. A gradient op has an input that stands for that output, which
 * is checked against the shape instead. [in `infer`] */
oph_code std_set_output_shape(oph_call *call, int64_t output, int32_t rank, const oph_dim *dims);

#endif
