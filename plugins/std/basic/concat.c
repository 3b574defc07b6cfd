/* Concat and Split, which are each other's inverse. */
#include <inttypes.h>

#include "elements.h"
#include "ops.h"
#include "symbols.h"

/* Copies `rows` runs of `bytes`. Strides are in bytes too. */
typedef struct band {
    char *to;
    const char *from;
    int64_t to_stride, from_stride, bytes;
} band;

static void copy_rows(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const band *job = context;
    for (int64_t row = begin; row < end; row++) {
        std_move(job->to + row * job->to_stride, job->from + row * job->from_stride, job->bytes);
    }
}

static void copy_bytes(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const band *job = context;
    std_move(job->to + begin, job->from + begin, end - begin);
}

typedef enum direction { INTO_WHOLE, INTO_PART } direction;

/* Copies between `part` and the slab of `whole` that begins at `start` along `axis`. */
static oph_code copy_part(poller *poll, direction way, const oph_tensor *whole, int32_t axis,
                          int64_t start, const oph_tensor *part) {
    if (oph_count(part) == 0) return OPH_OK;
    int64_t unit = std_product(whole->shape, axis + 1, whole->rank) * oph_dtype_size(whole->dtype);
    int64_t rows = std_product(whole->shape, 0, axis);
    int64_t bytes = part->shape[axis] * unit, stride = whole->shape[axis] * unit;
    char *slab = std_at(whole->data, start, unit);
    band job = way == INTO_WHOLE ? (band){slab, part->data, stride, bytes, bytes}
                                 : (band){part->data, slab, bytes, stride, bytes};
    STD_TRY(rows == 1 ? polled_for(poll->call, bytes, 1, copy_bytes, &job)
                      : polled_for(poll->call, rows, bytes, copy_rows, &job));
    return poll_after(poll, rows * bytes);
}

/* ---- Concat ---- */

static oph_code append(oph_call *call, int64_t input, int32_t axis, std_shape *shape) {
    const oph_type *type = std_input_type(call, input);
    if (type->rank == OPH_RANK_UNKNOWN) {
        shape->dims[axis] = OPH_DIM_UNKNOWN;
        return OPH_OK;
    }
    bool fits = type->rank == shape->rank;
    for (int32_t i = 0; fits && i < shape->rank; i++) {
        fits = i == axis || !std_dims_differ(shape->dims[i], type->dims[i]);
    }
    if (!fits) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "input %" PRId64 " has shape %s, but those before it make %s; they may "
                        "differ only along axis %d",
                        input, oph_shape_text(call, type->rank, type->dims),
                        oph_shape_text(call, shape->rank, shape->dims), axis);
    }
    for (int32_t i = 0; i < shape->rank; i++) {
        if (i != axis) shape->dims[i] = std_dim_merge(shape->dims[i], type->dims[i]);
    }
    return std_dim_add(call, shape->dims[axis], type->dims[axis], &shape->dims[axis]);
}

static oph_code concat_symbols(oph_call *call, int32_t axis) {
    std_symbols whole, part;
    if (!std_output_symbols(call, 0, &whole)) return OPH_OK;
    poller poll = {.call = call};
    for (int64_t i = 0, start = 0; i < std_input_count(call); i++) {
        if (!std_input_symbols(call, i, &part)) return OPH_OK;
        STD_TRY(copy_part(&poll, INTO_WHOLE, &whole.tensor, axis, start, &part.tensor));
        start += part.tensor.shape[axis];
    }
    return std_emit_symbols(call, 0, &whole);
}

oph_code std_concat_infer(oph_call *call) {
    std_shape shape = {.rank = OPH_RANK_UNKNOWN};
    for (int64_t i = 0; i < std_input_count(call); i++) {
        const oph_type *type = std_input_type(call, i);
        if (!type) return oph_fail(call, OPH_INVALID_ARGUMENT, "input %" PRId64 " is missing", i);
        if (shape.rank == OPH_RANK_UNKNOWN) shape.rank = type->rank;
    }
    if (shape.rank == OPH_RANK_UNKNOWN) return OPH_OK;
    int32_t axis;
    STD_TRY(std_axis(call, "axis", oph_int_attribute(call, 0), shape.rank, &axis));
    for (int32_t i = 0; i < shape.rank; i++) shape.dims[i] = i == axis ? 0 : OPH_DIM_UNKNOWN;
    for (int64_t i = 0; i < std_input_count(call); i++) STD_TRY(append(call, i, axis, &shape));
    STD_TRY(std_set_output_shape(call, 0, shape.rank, shape.dims));
    return oph_dim_is_known(shape.dims[axis]) ? concat_symbols(call, axis) : OPH_OK;
}

oph_code std_concat(oph_call *call) {
    const oph_tensor *whole = oph_output(call, 0);
    int32_t axis = std_front_axis(oph_int_attribute(call, 0), whole->rank);
    poller poll = {.call = call};
    for (int64_t i = 0, start = 0; i < call->input_count; i++) {
        STD_TRY(copy_part(&poll, INTO_WHOLE, whole, axis, start, oph_input(call, i)));
        start += oph_input(call, i)->shape[axis];
    }
    return OPH_OK;
}

/* ---- Split ---- */

/* The sizes of the parts, if the node lists them. They are an attribute in opset 11. */
typedef struct sizes {
    bool listed;
    int64_t count;
    const int64_t *items; /* NULL if they are not known yet */
} sizes;

static sizes listed_sizes(const oph_call *call, const oph_tensor *split) {
    const oph_attribute *attribute = call->input_count == 1 ? call->attributes[1] : NULL;
    if (attribute) return (sizes){attribute->count > 0, attribute->count, attribute->ints};
    if (split) return (sizes){oph_count(split) > 0, oph_count(split), oph_i64(split)};
    return (sizes){false, 0, NULL};
}

/* Without a list, parts are as large as they must be, and the last takes what is left. */
static oph_dim part_size(const sizes *parts, oph_dim whole, int64_t part, int64_t count) {
    if (parts->listed) return parts->items ? parts->items[part] : OPH_DIM_UNKNOWN;
    if (!oph_dim_is_known(whole)) return count == 1 ? whole : OPH_DIM_UNKNOWN;
    int64_t size = whole / count + (whole % count != 0);
    return part < count - 1 ? size : whole - size * (count - 1);
}

static oph_code check_listed(oph_call *call, const sizes *parts, oph_dim whole) {
    if (parts->count != call->output_count) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"split\" has %" PRId64 " sizes, but the node has %" PRId64 " outputs",
                        parts->count, call->output_count);
    }
    oph_dim total = 0;
    for (int64_t i = 0; i < parts->count; i++) {
        if (parts->items[i] < 0) {
            return oph_fail(call, OPH_INVALID_ARGUMENT,
                            "\"split\" holds %" PRId64 ", but a size cannot be negative",
                            parts->items[i]);
        }
        STD_TRY(std_dim_add(call, total, parts->items[i], &total));
    }
    if (!std_dims_differ(total, whole)) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "the sizes in \"split\" add up to %" PRId64 ", but the axis has %" PRId64,
                    total, whole);
}

/* Only `num_outputs`, which came in opset 18, allows a smaller last part. */
static oph_code check_parts(oph_call *call, const sizes *parts, oph_dim whole) {
    const int64_t count = call->output_count;
    const oph_attribute *wanted = oph_find_attribute(call, "num_outputs");
    if (wanted && wanted->ints[0] != count) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"num_outputs\" is %" PRId64 ", but the node has %" PRId64 " outputs",
                        wanted->ints[0], count);
    }
    if (parts->listed) return parts->items ? check_listed(call, parts, whole) : OPH_OK;
    if (!oph_dim_is_known(whole) || whole % count == 0) return OPH_OK;
    if (wanted && part_size(parts, whole, count - 1, count) >= 0) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "an axis of %" PRId64 " does not divide into %" PRId64
                    " parts; give their sizes in \"split\"",
                    whole, count);
}

oph_code std_split_infer(oph_call *call) {
    const oph_type *input = oph_input_type(call, 0);
    if (input->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    int32_t axis;
    STD_TRY(std_axis(call, "axis", oph_int_attribute(call, 0), input->rank, &axis));
    bool has_input = call->input_count > 1 && oph_input_type(call, 1);
    const oph_tensor *split = has_input ? oph_input_constant(call, 1) : NULL;
    sizes parts = has_input && !split ? (sizes){.listed = true} : listed_sizes(call, split);
    STD_TRY(check_parts(call, &parts, input->dims[axis]));

    oph_dim dims[OPH_MAX_RANK];
    memcpy(dims, input->dims, (size_t)input->rank * sizeof dims[0]);
    for (int64_t i = 0; i < call->output_count; i++) {
        dims[axis] = part_size(&parts, input->dims[axis], i, call->output_count);
        STD_TRY(std_set_output_shape(call, i, input->rank, dims));
    }
    return OPH_OK;
}

oph_code std_split_off(poller *poll, const oph_tensor *whole, int32_t axis, int64_t start,
                       const oph_tensor *part) {
    return copy_part(poll, INTO_PART, whole, axis, start, part);
}

oph_code std_split(oph_call *call) {
    const oph_tensor *whole = oph_input(call, 0);
    int32_t axis = std_front_axis(oph_int_attribute(call, 0), whole->rank);
    sizes parts = listed_sizes(call, call->input_count > 1 ? oph_input(call, 1) : NULL);
    poller poll = {.call = call};
    for (int64_t i = 0, start = 0; i < call->output_count; i++) {
        const oph_tensor *part = oph_output(call, i);
        if (part) STD_TRY(std_split_off(&poll, whole, axis, start, part));
        start += part_size(&parts, whole->shape[axis], i, call->output_count);
    }
    return OPH_OK;
}
