/* The definitions of ops that make, crop, reduce and pick from tensors. */
#include <inttypes.h>

#include "basic/ops.h"
#include "basic/symbols.h"
#include "ops.h"

oph_code def_window_infer(oph_call *call) {
    oph_dim size;
    STD_TRY(std_set_output_onnx_type(call, 0, call->attributes[0]));
    STD_TRY(std_check_attribute(call, 1, 0, 1));
    STD_TRY(std_input_size(call, 0, "size", 0, &size));
    return oph_set_output_shape(call, 0, 1, &size);
}

oph_code def_center_crop_pad_infer(oph_call *call) {
    const oph_type *input = oph_input_type(call, 0);
    std_list axes;
    std_shape wanted;
    STD_TRY(std_attribute_list(call, call->attributes[0], &axes));
    STD_TRY(std_input_shape(call, 1, "shape", &wanted));
    STD_TRY(std_check_sizes(call, "shape", &wanted));
    if (input->rank == OPH_RANK_UNKNOWN || wanted.rank == OPH_RANK_UNKNOWN) return OPH_OK;
    uint64_t named;
    STD_TRY(std_list_axes(call, "axes", &axes, input->rank, &named));
    const int64_t count = axes.count < 0 ? input->rank : axes.count;
    if (wanted.rank != count) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"shape\" has %d elements, but needs %" PRId64 ": one for each axis",
                        wanted.rank, count);
    }
    oph_dim dims[OPH_MAX_RANK];
    for (int32_t i = 0; i < input->rank; i++) dims[i] = input->dims[i];
    for (int32_t i = 0; i < count; i++) dims[axes.count < 0 ? i : axes.items[i]] = wanted.dims[i];
    return oph_set_output_shape(call, 0, input->rank, dims);
}

// clang-format off

/* A negative pad crops, and Div rounds towards zero, so the odd element is always at the end. */
#define CENTRING                                                                                   \
    "wanted = Cast<to = 7>(shape) growth = Sub(wanted, sizes) " INTEGER(two, 2)                    \
    "before = Div(growth, two) after = Sub(growth, before) pads = Concat<axis = 0>(before, after) "

oph_code def_center_crop_pad(oph_call *call, const char **out_definition) {
    *out_definition = call->attributes[0]
        ? "axes = Constant<value_ints = @axes>() all = Shape(input_data) sizes = Gather(all, axes) "
          CENTRING "output_data = Pad(input_data, pads, \"\", axes)"
        : "sizes = Shape(input_data) " CENTRING "output_data = Pad(input_data, pads)";
    return OPH_OK;
}

#define CHOSEN INTEGERS(flat, -1) "row = NonZero(condition) chosen = Reshape(row, flat) "

oph_code def_compress(oph_call *call, const char **out_definition) {
    *out_definition = call->attributes[0]
        ? CHOSEN "output = Gather<axis = @axis>(input, chosen)"
        : CHOSEN "elements = Reshape(input, flat) output = Gather(elements, chosen)";
    return OPH_OK;
}

#define DIAGONAL                                                                                   \
    INTEGER(k, @k) "shape = Shape(input) ones = ConstantOfShape<value = bool[1] {1}>(shape) "      \
    "upper = Trilu(ones, k) eye = Trilu<upper = 0>(upper, k) "

oph_code def_eye_like(oph_call *call, const char **out_definition) {
    *out_definition = call->attributes[0] ? DIAGONAL "output = Cast<to = @dtype>(eye)"
                                          : DIAGONAL "output = CastLike(eye, input)";
    return OPH_OK;
}

#define LOG_SUM(sum) AS_FLOAT64(x, data) sum " y = Log(sum) reduced = CastLike(y, data)"

oph_code def_log_sum(oph_call *call, const char **out_definition) {
    *out_definition = call->input_count > 1
        ? LOG_SUM("sum = ReduceSum<keepdims = @keepdims, "
                  "noop_with_empty_axes = @noop_with_empty_axes>(x, axes)")
        : call->attributes[1] ? LOG_SUM("axes = Constant<value_ints = @axes>() "
                                        "sum = ReduceSum<keepdims = @keepdims>(x, axes)")
                              : LOG_SUM("sum = ReduceSum<keepdims = @keepdims>(x)");
    return OPH_OK;
}

#define BOUNDS "starts = Constant<value_ints = @starts>() ends = Constant<value_ints = @ends>() "

oph_code def_early_slice(oph_call *call, const char **out_definition) {
    *out_definition = call->attributes[0]
        ? BOUNDS "axes = Constant<value_ints = @axes>() output = Slice(data, starts, ends, axes)"
        : BOUNDS "output = Slice(data, starts, ends)";
    return OPH_OK;
}

// clang-format on
