/* The ops that read or change only a shape. The host shares the elements of those that change it,
 * so they have no kernel. */

#include "elements.h"
#include "ops.h"
#include "symbols.h"

static oph_code finish(oph_call *call, const std_shape *shape) {
    STD_TRY(std_set_output_shape(call, 0, shape->rank, shape->dims));
    return std_forward_symbols(call);
}

/* ---- Reshape ---- */

/* A number of elements: the product of the known dimensions, and the others. */
typedef struct factors {
    int64_t known;
    int32_t other_count;
    oph_dim others[OPH_MAX_RANK];
} factors;

static oph_code factorise(oph_call *call, int32_t rank, const oph_dim *dims, uint64_t left_out,
                          factors *out_factors) {
    out_factors->known = 1;
    out_factors->other_count = 0;
    for (int32_t i = 0; i < rank; i++) {
        if (left_out >> i & 1) continue;
        if (oph_dim_is_known(dims[i])) {
            STD_TRY(std_dim_multiply(call, out_factors->known, dims[i], &out_factors->known));
        } else {
            out_factors->others[out_factors->other_count++] = dims[i];
        }
    }
    return OPH_OK;
}

static void cancel_names(factors *a, factors *b) {
    for (int32_t i = a->other_count - 1; i >= 0; i--) {
        for (int32_t j = 0; j < b->other_count && a->others[i] != OPH_DIM_UNKNOWN; j++) {
            if (a->others[i] != b->others[j]) continue;
            a->others[i] = a->others[--a->other_count];
            b->others[j] = b->others[--b->other_count];
            break;
        }
    }
}

/* The target of a Reshape, once its zeros are replaced. */
typedef struct target {
    std_shape shape;
    uint64_t copied; /* bit i: dimension i is the input's, and so cancels against it */
    bool copies_zero;
    int32_t open_axis; /* that of the -1, or -1 */
} target;

static oph_code resolve_target(oph_call *call, const oph_type *data, target *wanted) {
    bool zero_copies = call->attribute_count == 0 || oph_int_attribute(call, 0) == 0;
    for (int32_t i = 0; i < wanted->shape.rank; i++) {
        oph_dim *dim = &wanted->shape.dims[i];
        if (*dim == 0 && zero_copies) {
            if (data->rank != OPH_RANK_UNKNOWN && i >= data->rank) {
                return oph_fail(call, OPH_INVALID_ARGUMENT,
                                "\"shape\" has a 0 that copies axis %d, but \"data\" has shape %s",
                                i, oph_shape_text(call, data->rank, data->dims));
            }
            *dim = data->rank == OPH_RANK_UNKNOWN ? OPH_DIM_UNKNOWN : data->dims[i];
            wanted->copied |= UINT64_C(1) << i;
            wanted->copies_zero |= *dim == 0;
        } else if (*dim == -1) {
            if (wanted->open_axis >= 0) {
                return oph_fail(call, OPH_INVALID_ARGUMENT, "\"shape\" holds -1 more than once");
            }
            wanted->open_axis = i;
            *dim = 1;
        }
    }
    return std_check_sizes(call, "shape", &wanted->shape);
}

/* Finds what the -1 stands for, and whether the target can hold the input's elements at all. */
static oph_code fit(oph_call *call, const oph_type *data, const target *wanted, oph_dim *out_open,
                    bool *out_fits) {
    factors have, want;
    STD_TRY(factorise(call, data->rank, data->dims, wanted->copied, &have));
    STD_TRY(factorise(call, wanted->shape.rank, wanted->shape.dims, wanted->copied, &want));
    cancel_names(&have, &want);
    if (want.other_count > 0) return OPH_OK;
    if (wanted->open_axis < 0) {
        *out_fits = have.other_count > 0 || have.known == want.known || wanted->copies_zero;
    } else if (want.known == 0) {
        *out_fits = false;
    } else if (have.other_count == 0) {
        bool divides = have.known % want.known == 0;
        *out_fits = divides || wanted->copies_zero;
        *out_open = divides ? have.known / want.known : 0;
    } else if (have.other_count == 1 && have.known == want.known) {
        *out_open = have.others[0];
    }
    return OPH_OK;
}

oph_code std_reshape_infer(oph_call *call) {
    const oph_type *data = oph_input_type(call, 0);
    target wanted = {.open_axis = -1};
    STD_TRY(std_input_shape(call, 1, "shape", &wanted.shape));
    if (wanted.shape.rank == OPH_RANK_UNKNOWN) return OPH_OK;
    const std_shape written = wanted.shape;
    STD_TRY(resolve_target(call, data, &wanted));
    oph_dim open = OPH_DIM_UNKNOWN;
    bool fits = true;
    if (data->rank != OPH_RANK_UNKNOWN) STD_TRY(fit(call, data, &wanted, &open, &fits));
    if (!fits) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"data\" has shape %s, whose elements do not fit the shape %s",
                        oph_shape_text(call, data->rank, data->dims),
                        oph_shape_text(call, written.rank, written.dims));
    }
    if (wanted.open_axis >= 0) wanted.shape.dims[wanted.open_axis] = open;
    return finish(call, &wanted.shape);
}

/* ---- Flatten, Squeeze and Unsqueeze ---- */

oph_code std_flatten_infer(oph_call *call) {
    const oph_type *input = oph_input_type(call, 0);
    if (input->rank == OPH_RANK_UNKNOWN) return std_set_output_rank(call, 0, 2);
    int32_t axis = input->rank;
    if (oph_int_attribute(call, 0) != input->rank) {
        STD_TRY(std_axis(call, "axis", oph_int_attribute(call, 0), input->rank, &axis));
    }
    std_shape shape = {.rank = 2};
    STD_TRY(std_dim_product(call, input->dims, 0, axis, &shape.dims[0]));
    STD_TRY(std_dim_product(call, input->dims, axis, input->rank, &shape.dims[1]));
    return finish(call, &shape);
}

/* Before opset 13, the axes are an attribute. */
static oph_code read_axes(oph_call *call, std_list *out_axes) {
    if (call->attribute_count > 0) return std_attribute_list(call, call->attributes[0], out_axes);
    return std_input_list(call, 1, "axes", out_axes);
}

oph_code std_squeeze_infer(oph_call *call) {
    const oph_type *data = oph_input_type(call, 0);
    std_list axes;
    STD_TRY(read_axes(call, &axes));
    if (data->rank == OPH_RANK_UNKNOWN || axes.count == STD_LIST_UNKNOWN) return OPH_OK;
    if (!std_list_is_known(&axes)) {
        return axes.count > data->rank ? OPH_OK
                                       : std_set_output_rank(call, 0, data->rank - axes.count);
    }
    uint64_t named;
    STD_TRY(std_list_axes(call, "axes", &axes, data->rank, &named));
    bool all_ones = axes.count <= 0;
    std_shape shape = {.rank = 0};
    for (int32_t i = 0; i < data->rank; i++) {
        if (all_ones && !oph_dim_is_known(data->dims[i])) return OPH_OK;
        if (all_ones ? data->dims[i] != 1 : !(named >> i & 1)) {
            shape.dims[shape.rank++] = data->dims[i];
        } else if (std_dims_differ(data->dims[i], 1)) {
            return oph_fail(call, OPH_INVALID_ARGUMENT,
                            "\"axes\" names axis %d of the shape %s, whose size is not 1", i,
                            oph_shape_text(call, data->rank, data->dims));
        }
    }
    return finish(call, &shape);
}

oph_code std_unsqueeze_infer(oph_call *call) {
    const oph_type *data = oph_input_type(call, 0);
    std_list axes;
    STD_TRY(read_axes(call, &axes));
    if (data->rank == OPH_RANK_UNKNOWN || axes.count < 0) return OPH_OK;
    int64_t rank = data->rank + axes.count;
    if (rank > OPH_MAX_RANK || !std_list_is_known(&axes)) return std_set_output_rank(call, 0, rank);
    std_shape shape = {.rank = (int32_t)rank};
    uint64_t named;
    STD_TRY(std_list_axes(call, "axes", &axes, shape.rank, &named));
    for (int32_t i = 0, next = 0; i < shape.rank; i++) {
        shape.dims[i] = named >> i & 1 ? 1 : data->dims[next++];
    }
    return finish(call, &shape);
}

/* ---- Dropout ---- */

oph_code std_dropout_infer(oph_call *call) {
    if (call->input_count == 1) return OPH_OK;
    STD_TRY(std_check_single(call, 1, "ratio"));
    STD_TRY(std_check_single(call, 2, "training_mode"));
    const oph_tensor *training = oph_input_type(call, 2) ? oph_input_constant(call, 2) : NULL;
    if (!training || !oph_u8(training)[0]) return OPH_OK;
    return oph_fail(call, OPH_UNSUPPORTED,
                    "\"training_mode\" is true, which is not supported; export the model for "
                    "inference");
}

oph_code std_dropout(oph_call *call) {
    const oph_tensor *mask = oph_output(call, 1);
    if (!mask) return OPH_OK;
    std_chunk one;
    std_convert(OPH_BOOL, &(uint8_t){1}, mask->dtype, &one, 1);
    std_fill(mask->data, &one, oph_count(mask), oph_dtype_size(mask->dtype));
    return OPH_OK;
}

/* ---- Shape and Size ---- */

static int64_t clamp_axis(int64_t axis, int32_t rank) {
    return axis < 0 ? std_max(axis + rank, 0) : std_min(axis, rank);
}

/* The first axis that Shape gives. Before opset 15 it has no attributes, and gives them all. */
static int64_t shape_start(const oph_call *call, int32_t rank) {
    return call->attribute_count > 0 ? clamp_axis(oph_int_attribute(call, 0), rank) : 0;
}

oph_code std_shape_of_infer(oph_call *call) {
    const oph_type *data = oph_input_type(call, 0);
    if (data->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    bool has_end = call->attribute_count > 0 && call->attributes[1];
    int64_t start = shape_start(call, data->rank);
    int64_t end = has_end ? clamp_axis(oph_int_attribute(call, 1), data->rank) : data->rank;
    oph_dim count = std_max(end - start, 0);
    STD_TRY(std_set_output_shape(call, 0, 1, &count));
    return oph_set_output_values(call, 0, count, count > 0 ? data->dims + start : &count);
}

oph_code std_shape_of(oph_call *call) {
    const oph_tensor *data = oph_input(call, 0), *shape = oph_output(call, 0);
    int64_t start = shape_start(call, data->rank);
    for (int64_t i = 0; i < shape->shape[0]; i++) oph_i64(shape)[i] = data->shape[start + i];
    return OPH_OK;
}

oph_code std_size_infer(oph_call *call) {
    const oph_type *data = oph_input_type(call, 0);
    if (data->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    oph_dim size;
    STD_TRY(std_dim_product(call, data->dims, 0, data->rank, &size));
    return oph_set_output_values(call, 0, 1, &size);
}

oph_code std_size(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = oph_count(oph_input(call, 0));
    return OPH_OK;
}
