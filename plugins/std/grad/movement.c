/* The gradients of the ops that reshape, reorder and join. */
#include "basic/ops.h"
#include "basic/walk.h"
#include "ops.h"
#include "terms.h"

oph_code grad_reshape_infer(oph_call *call) {
    const oph_type *gradient = oph_input_type(call, 0), *data = oph_input_type(call, 1);
    if (gradient->rank == OPH_RANK_UNKNOWN || data->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    oph_dim given, needed;
    STD_TRY(std_dim_product(call, gradient->dims, 0, gradient->rank, &given));
    STD_TRY(std_dim_product(call, data->dims, 0, data->rank, &needed));
    if (!std_dims_differ(given, needed)) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "the gradient has shape %s, whose elements do not fit the shape %s",
                    oph_shape_text(call, gradient->rank, gradient->dims),
                    oph_shape_text(call, data->rank, data->dims));
}

oph_code grad_transpose(oph_call *call) {
    const oph_tensor *gradient = oph_input(call, 1);
    const oph_attribute *perm = call->attributes[0];
    const int32_t rank = gradient->rank;
    int32_t inverse[OPH_MAX_RANK];
    for (int32_t i = 0; i < rank; i++)
        inverse[perm ? std_front_axis(perm->ints[i], rank) : rank - 1 - i] = i;
    return std_permute(call, rank, gradient->shape, inverse, oph_output(call, 0)->data,
                       gradient->data, oph_dtype_size(gradient->dtype));
}

oph_code grad_expand(oph_call *call) {
    const grad_terms terms = {.g = oph_input(call, 2)};
    grad_work work = grad_start(call, terms.g);
    grad_set(&work, oph_output(call, 0), NULL, terms);
    return work.code;
}

/* Splits the gradient into the sizes of Concat's inputs. */
oph_code grad_concat(oph_call *call) {
    const oph_tensor *gradient = oph_input(call, 0);
    const int32_t axis = std_front_axis(oph_int_attribute(call, 0), gradient->rank);
    poller poll = {.call = call};
    for (int64_t i = 0, start = 0; i < call->output_count; i++) {
        const oph_tensor *part = oph_output(call, i);
        if (part) STD_TRY(std_split_off(&poll, gradient, axis, start, part));
        start += oph_input(call, 1 + i)->shape[axis];
    }
    return OPH_OK;
}
