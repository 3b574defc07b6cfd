/* Gives a forward op's outputs their shapes, or checks a gradient op's inputs against them. */
#include "common.h"

oph_code std_set_output_shape(oph_call *call, int64_t output, int32_t rank, const oph_dim *dims) {
    if (!std_gradient_of(call)) return oph_set_output_shape(call, output, rank, dims);
    const int64_t first_output = std_first_input(call) ? 0 : std_input_count(call);
    const oph_type *type = oph_input_type(call, first_output + output);
    if (!type || type->rank == OPH_RANK_UNKNOWN || rank == OPH_RANK_UNKNOWN) return OPH_OK;
    bool fits = type->rank == rank;
    for (int32_t i = 0; fits && i < rank; i++) fits = !std_dims_differ(type->dims[i], dims[i]);
    if (fits) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "a gradient has shape %s, but the forward output that it belongs to has %s",
                    oph_shape_text(call, type->rank, type->dims), oph_shape_text(call, rank, dims));
}
