/* The ops that make a tensor from a description: Constant, ConstantOfShape, Range and OneHot. */
#include <inttypes.h>
#include <math.h>

#include "elements.h"
#include "ops.h"
#include "symbols.h"

/* ---- Constant ---- */

static oph_tensor view_of(const oph_attribute *attribute) {
    oph_tensor view = {.shape = &attribute->count};
    switch (attribute->kind) {
    case OPH_ATTRIBUTE_TENSOR: return *attribute->tensor;
    case OPH_ATTRIBUTE_INTS:
    case OPH_ATTRIBUTE_FLOATS:
    case OPH_ATTRIBUTE_STRINGS: view.rank = 1; break;
    default: break;
    }
    if (attribute->kind == OPH_ATTRIBUTE_INT || attribute->kind == OPH_ATTRIBUTE_INTS) {
        view.dtype = OPH_INT64;
        view.data = (void *)attribute->ints;
    } else if (attribute->kind == OPH_ATTRIBUTE_FLOAT || attribute->kind == OPH_ATTRIBUTE_FLOATS) {
        view.dtype = OPH_FLOAT32;
        view.data = (void *)attribute->floats;
    } else {
        view.dtype = OPH_STRING;
        view.data = (void *)attribute->strings;
    }
    return view;
}

static oph_code find_value(oph_call *call, oph_tensor *out_value) {
    int64_t given = 0;
    for (int64_t i = 0; i < call->attribute_count; i++) {
        if (!call->attributes[i]) continue;
        *out_value = view_of(call->attributes[i]);
        given++;
    }
    if (given == 1) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "needs exactly one attribute, such as \"value\", but has %" PRId64, given);
}

oph_code std_constant_infer(oph_call *call) {
    oph_tensor value = {0};
    STD_TRY(find_value(call, &value));
    STD_TRY(oph_set_output_dtype(call, 0, value.dtype));
    return std_set_output_shape(call, 0, value.rank, value.shape);
}

oph_code std_constant(oph_call *call) {
    oph_tensor value = {0};
    STD_TRY(find_value(call, &value));
    std_move(oph_output(call, 0)->data, value.data, oph_bytes(&value));
    return OPH_OK;
}

/* ---- ConstantOfShape ---- */

static oph_tensor filler(const oph_call *call) {
    if (call->attributes[0]) return *call->attributes[0]->tensor;
    return (oph_tensor){.data = (void *)std_zero(OPH_FLOAT32), .dtype = OPH_FLOAT32};
}

oph_code std_constant_of_shape_infer(oph_call *call) {
    const oph_tensor value = filler(call);
    if (oph_count(&value) != 1) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"value\" has shape %s, but must have one element",
                        oph_shape_text(call, value.rank, value.shape));
    }
    STD_TRY(oph_set_output_dtype(call, 0, value.dtype));
    std_shape shape;
    STD_TRY(std_input_shape(call, 0, "input", &shape));
    if (shape.rank == OPH_RANK_UNKNOWN) return OPH_OK;
    STD_TRY(std_check_sizes(call, "input", &shape));
    return std_set_output_shape(call, 0, shape.rank, shape.dims);
}

oph_code std_constant_of_shape(oph_call *call) {
    const oph_tensor *output = oph_output(call, 0);
    return std_fill_polled(call, output->data, filler(call).data, oph_count(output),
                           oph_dtype_size(output->dtype));
}

/* ---- Range ---- */

enum { START, LIMIT, DELTA, RANGE_INPUTS };
static const char *const range_names[RANGE_INPUTS] = {"start", "limit", "delta"};

static oph_code too_long(oph_call *call) {
    return oph_fail(call, OPH_OUT_OF_RANGE, "the length of the range overflows 64 bits");
}

static oph_code count_integers(oph_call *call, const int64_t *bounds, oph_dim *out_count) {
    const bool rising = bounds[DELTA] > 0;
    const int64_t low = bounds[rising ? START : LIMIT], high = bounds[rising ? LIMIT : START];
    const uint64_t step = rising ? (uint64_t)bounds[DELTA] : 0 - (uint64_t)bounds[DELTA];
    if (step == 0) return oph_fail(call, OPH_INVALID_ARGUMENT, "\"delta\" is 0");
    uint64_t count = low < high ? 1 + ((uint64_t)high - (uint64_t)low - 1) / step : 0;
    if (count > INT64_MAX) return too_long(call);
    *out_count = (int64_t)count;
    return OPH_OK;
}

/* In float64 whatever the type, as ONNX Runtime and NumPy count. */
static oph_code count_floats(oph_call *call, const oph_tensor *const *bounds, oph_dim *out_count) {
    const double delta = std_first_double(bounds[DELTA]);
    if (delta == 0) return oph_fail(call, OPH_INVALID_ARGUMENT, "\"delta\" is 0");
    const double distance = std_first_double(bounds[LIMIT]) - std_first_double(bounds[START]);
    const double count = ceil(distance / delta);
    if (isnan(count)) return oph_fail(call, OPH_INVALID_ARGUMENT, "the length of the range is NaN");
    if (count >= 0x1p63) return too_long(call);
    *out_count = count > 0 ? (int64_t)count : 0;
    return OPH_OK;
}

/* Range(0, N, 1) has the length N. */
static oph_code count_symbols(oph_call *call, oph_dim *out_count) {
    oph_dim bounds[RANGE_INPUTS];
    bool known = true;
    for (int i = 0; i < RANGE_INPUTS; i++) {
        std_symbols bound;
        bounds[i] = std_input_symbols(call, i, &bound) ? bound.items[0] : OPH_DIM_UNKNOWN;
        known = known && oph_dim_is_known(bounds[i]);
    }
    if (known) return count_integers(call, bounds, out_count);
    *out_count = bounds[START] == 0 && bounds[DELTA] == 1 ? bounds[LIMIT] : OPH_DIM_UNKNOWN;
    return OPH_OK;
}

oph_code std_range_infer(oph_call *call) {
    const oph_tensor *bounds[RANGE_INPUTS];
    for (int i = 0; i < RANGE_INPUTS; i++) {
        STD_TRY(std_check_single(call, i, range_names[i]));
        bounds[i] = oph_input_constant(call, i);
    }
    oph_dim count = OPH_DIM_UNKNOWN;
    if (!bounds[START] || !bounds[LIMIT] || !bounds[DELTA]) {
        STD_TRY(count_symbols(call, &count));
    } else if (std_is_float(bounds[START]->dtype)) {
        STD_TRY(count_floats(call, bounds, &count));
    } else {
        int64_t integers[RANGE_INPUTS];
        for (int i = 0; i < RANGE_INPUTS; i++) integers[i] = std_first_int64(bounds[i]);
        STD_TRY(count_integers(call, integers, &count));
    }
    return std_set_output_shape(call, 0, 1, &count);
}

/* Each element is worked out afresh, so rounding errors do not build up, whatever `stash_type`. */
oph_code std_range(oph_call *call) {
    const oph_tensor *start = oph_input(call, START), *delta = oph_input(call, DELTA);
    const oph_tensor *output = oph_output(call, 0);
    const bool real = std_is_float(output->dtype);
    const double real_start = std_first_double(start), real_delta = std_first_double(delta);
    const uint64_t whole_start = (uint64_t)std_first_int64(start);
    const uint64_t whole_delta = (uint64_t)std_first_int64(delta);
    std_chunk chunk;
    poller poll = {.call = call};
    for (int64_t done = 0, count = output->shape[0]; done < count; done += STD_CHUNK) {
        STD_TRY(poll_after(&poll, sizeof chunk));
        int64_t part = std_min(STD_CHUNK, count - done);
        for (int64_t i = 0; i < part; i++) {
            if (real) {
                chunk.f64[i] = real_start + (double)(done + i) * real_delta;
            } else {
                chunk.u64[i] = whole_start + (uint64_t)(done + i) * whole_delta;
            }
        }
        std_convert(real ? OPH_FLOAT64 : OPH_INT64, &chunk, output->dtype,
                    std_at(output->data, done, oph_dtype_size(output->dtype)), part);
    }
    return OPH_OK;
}

/* ---- OneHot ---- */

static oph_code read_depth(oph_call *call, oph_dim *out_depth) {
    STD_TRY(std_check_single(call, 1, "depth"));
    const oph_tensor *constant = oph_input_constant(call, 1);
    std_symbols symbols;
    if (constant) {
        *out_depth = std_first_int64(constant);
    } else {
        *out_depth = std_input_symbols(call, 1, &symbols) ? symbols.items[0] : OPH_DIM_UNKNOWN;
        if (!oph_dim_is_known(*out_depth)) return OPH_OK;
    }
    if (*out_depth >= 0) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "\"depth\" is %" PRId64 ", but a size cannot be negative", *out_depth);
}

oph_code std_one_hot_infer(oph_call *call) {
    const oph_type *indices = oph_input_type(call, 0);
    oph_dim depth;
    STD_TRY(read_depth(call, &depth));
    if (indices->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    std_shape shape = {.rank = indices->rank + 1};
    if (shape.rank > OPH_MAX_RANK) return std_set_output_rank(call, 0, shape.rank);
    int32_t axis;
    STD_TRY(std_axis(call, "axis", oph_int_attribute(call, 0), shape.rank, &axis));
    for (int32_t i = 0; i < shape.rank; i++) {
        shape.dims[i] = i == axis ? depth : indices->dims[i - (i > axis)];
    }
    return std_set_output_shape(call, 0, shape.rank, shape.dims);
}

oph_code std_one_hot(oph_call *call) {
    const oph_tensor *indices = oph_input(call, 0), *output = oph_output(call, 0);
    if (oph_count(output) == 0) return OPH_OK;
    const int32_t axis = std_front_axis(oph_int_attribute(call, 0), output->rank);
    const int64_t size = oph_dtype_size(output->dtype), depth = output->shape[axis];
    const int64_t inner = std_product(output->shape, axis + 1, output->rank);
    const char *off = oph_input(call, 2)->data, *on = off + size;
    const int64_t *classes = std_elements_as(call, indices, OPH_INT64);
    if (!classes) return OPH_OUT_OF_MEMORY;
    STD_TRY(std_fill_polled(call, output->data, off, oph_count(output), size));

    /* ONNX gives a class out of range no "on" value. */
    const int64_t lowest = indices->dtype == OPH_UINT64 ? 0 : -depth;
    poller poll = {.call = call};
    for (int64_t i = 0, count = oph_count(indices); i < count; i++) {
        STD_TRY(poll_after(&poll, STD_INDEXED_WORK));
        if (classes[i] < lowest || classes[i] >= depth) continue;
        int64_t hot = classes[i] < 0 ? classes[i] + depth : classes[i];
        std_move(std_at(output->data, (i / inner * depth + hot) * inner + i % inner, size), on,
                 size);
    }
    return OPH_OK;
}
