/* Arithmetic on whole tensors, in which most gradients are written.
 *
 * One step broadcasts its terms and its result to a common shape, applies a rule to each element,
 * and sums over the axes that the result lacks. */
#ifndef STD_GRAD_TERMS_H
#define STD_GRAD_TERMS_H

#include "rules.h"

/* A run of steps. After one has failed the rest do nothing, so a kernel ends by returning `code`.
 */
typedef struct grad_work {
    oph_call *call;
    oph_dtype dtype; /* float32 or float64 */
    oph_code code;
    poller poll;
} grad_work;

static inline grad_work grad_start(oph_call *call, const oph_tensor *gradient) {
    return (grad_work){call, std_working_dtype(gradient->dtype), OPH_OK, {.call = call}};
}

/* What a rule reads. The tensors are of any number type or bool; those it ignores may be NULL. */
typedef struct grad_terms {
    const oph_tensor *g, *a, *b;
    double p, q;
} grad_terms;

/* Sets and returns `result`, which is none of the terms. A NULL `result` is skipped, and a NULL
 * `rule` gives `g` itself. */
const oph_tensor *grad_set(grad_work *work, const oph_tensor *result, const grad_rule *rule,
                           grad_terms terms);

/* A tensor in scratch memory with the shape of `like`, or NULL once the work has failed. */
const oph_tensor *grad_like(grad_work *work, const oph_tensor *like);

/* grad_set, into a new tensor with the shape of `like`. */
static inline const oph_tensor *grad_make(grad_work *work, const oph_tensor *like,
                                          const grad_rule *rule, grad_terms terms) {
    return grad_set(work, grad_like(work, like), rule, terms);
}

/* The elements of `tensor` under another shape, which is borrowed. NULL gives NULL. */
const oph_tensor *grad_view(grad_work *work, const oph_tensor *tensor, const std_shape *shape);

/* The shape of `tensor`, with size 1 for each axis whose bit is in `axes`. */
std_shape grad_collapsed(const oph_tensor *tensor, uint64_t axes);

/* The bits of the axes [begin, end). */
static inline uint64_t grad_axes(int32_t begin, int32_t end) {
    return (UINT64_C(1) << end) - (UINT64_C(1) << begin);
}

/* Where to add up an output in its working type, which starts as zeros; NULL for a NULL output.
 * nn_commit then makes those elements the output's. */
oph_code grad_zeros(oph_call *call, const oph_tensor *output, void **out_data);

#endif
