/* Runs the callbacks of a forward op on behalf of its gradient op, so that no check of a shape and
 * no indexing is written twice. */
#ifndef STD_GRAD_FORWARD_H
#define STD_GRAD_FORWARD_H

#include "rules.h"

/* The `user_data` of a gradient op. Its attributes are the forward op's, in their order. Its
 * inputs are the forward inputs, and then one that is shaped like each forward output; but where
 * the forward inputs are variadic, they come last. */
typedef struct grad_op {
    std_callback *infer;       /* the forward op's */
    int64_t input_count;       /* of the forward op; or GRAD_VARIADIC */
    std_callback *compute;     /* the forward op's, where the kernel runs it */
    const grad_rule *rules[2]; /* for the first two inputs, where the kernel takes rules */
    /* Outputs are for the forward inputs in order, but for this one; zero if none is left out
     * before an optional input. */
    int64_t skipped_input;
} grad_op;

enum { GRAD_VARIADIC = -1 };

static inline const grad_op *grad_op_of(const oph_call *call) {
    return call->user_data;
}

/* `call` is what the forward op's callbacks take. The caller may change its arguments. Where it
 * would give an output a shape, it checks that shape against the input that stands for it. */
typedef struct grad_forward {
    oph_call call;
    oph_call *outer;
    int64_t first_input, first_output; /* among the inputs of `outer` */
} grad_forward;

grad_forward grad_forward_of(oph_call *call);

/* Runs the forward shape function on that many outputs, and checks that each gradient that is asked
 * for has its input. [in `infer`] */
oph_code grad_check_arguments(oph_call *call, int64_t output_count);

#endif
