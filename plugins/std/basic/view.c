/* The ops whose output is a strided view of their input: Transpose, Expand, Tile and Slice. */
#include <inttypes.h>

#include "elements.h"
#include "ops.h"
#include "symbols.h"
#include "walk.h"

/* ---- Transpose ---- */

static void read_order(const oph_attribute *perm, int32_t rank, int32_t *out_order) {
    for (int32_t i = 0; i < rank; i++) {
        out_order[i] = perm ? std_front_axis(perm->ints[i], rank) : rank - 1 - i;
    }
}

oph_code std_transpose_infer(oph_call *call) {
    const oph_type *data = oph_input_type(call, 0);
    std_list perm;
    STD_TRY(std_attribute_list(call, call->attributes[0], &perm));
    if (data->rank == OPH_RANK_UNKNOWN) {
        return perm.count < 0 ? OPH_OK : std_set_output_rank(call, 0, perm.count);
    }
    if (perm.count >= 0 && perm.count != data->rank) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"perm\" has %" PRId64 " axes, but \"data\" has shape %s", perm.count,
                        oph_shape_text(call, data->rank, data->dims));
    }
    uint64_t named;
    STD_TRY(std_list_axes(call, "perm", &perm, data->rank, &named));
    std_shape shape = {.rank = data->rank};
    int32_t order[OPH_MAX_RANK];
    read_order(call->attributes[0], shape.rank, order);
    for (int32_t i = 0; i < shape.rank; i++) shape.dims[i] = data->dims[order[i]];
    return std_set_output_shape(call, 0, shape.rank, shape.dims);
}

oph_code std_transpose(oph_call *call) {
    const oph_tensor *data = oph_input(call, 0);
    int32_t order[OPH_MAX_RANK];
    read_order(call->attributes[0], data->rank, order);
    return std_permute(call, data->rank, data->shape, order, oph_output(call, 0)->data, data->data,
                       oph_dtype_size(data->dtype));
}

/* ---- Expand ---- */

static oph_code expand(oph_call *call, const oph_tensor *input, const oph_tensor *output) {
    if (oph_count(output) == 0) return OPH_OK;
    std_walk walk;
    std_walk_broadcast(&walk, output, &input, 1);
    return std_walk_copy(call, &walk, output->data, input->data, oph_dtype_size(input->dtype));
}

oph_code std_expand_infer(oph_call *call) {
    const oph_type *input = oph_input_type(call, 0);
    std_shape shape;
    STD_TRY(std_input_shape(call, 1, "shape", &shape));
    STD_TRY(std_check_sizes(call, "shape", &shape));
    if (input->rank == OPH_RANK_UNKNOWN || shape.rank == OPH_RANK_UNKNOWN) return OPH_OK;
    STD_TRY(std_broadcast(call, &shape, input->rank, input->dims));
    STD_TRY(std_set_output_shape(call, 0, shape.rank, shape.dims));

    std_symbols to, from;
    if (!std_output_symbols(call, 0, &to) || !std_input_symbols(call, 0, &from)) return OPH_OK;
    STD_TRY(expand(call, &from.tensor, &to.tensor));
    return std_emit_symbols(call, 0, &to);
}

oph_code std_expand(oph_call *call) {
    return expand(call, oph_input(call, 0), oph_output(call, 0));
}

/* ---- Tile ---- */

oph_code std_tile_infer(oph_call *call) {
    const oph_type *input = oph_input_type(call, 0);
    std_shape shape;
    STD_TRY(std_input_shape(call, 1, "repeats", &shape));
    STD_TRY(std_check_sizes(call, "repeats", &shape));
    if (input->rank == OPH_RANK_UNKNOWN || shape.rank == OPH_RANK_UNKNOWN) {
        int64_t rank = std_max(input->rank, shape.rank);
        return rank == OPH_RANK_UNKNOWN ? OPH_OK : std_set_output_rank(call, 0, rank);
    }
    if (shape.rank != input->rank) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"repeats\" has %d elements, but needs one for each axis of %s",
                        shape.rank, oph_shape_text(call, input->rank, input->dims));
    }
    for (int32_t i = 0; i < shape.rank; i++) {
        STD_TRY(std_dim_multiply(call, input->dims[i], shape.dims[i], &shape.dims[i]));
    }
    return std_set_output_shape(call, 0, shape.rank, shape.dims);
}

oph_code std_tile_into(oph_call *call, const oph_tensor *const *inputs, const oph_tensor *output) {
    const oph_tensor *input = inputs[0];
    if (oph_count(output) == 0) return OPH_OK;
    std_walk walk;
    std_walk_start(&walk);
    int64_t stride = 1;
    for (int32_t axis = input->rank - 1; axis >= 0; axis--) {
        std_walk_add(&walk, input->shape[axis], (std_offsets){{walk.count, stride}});
        std_walk_add(&walk, oph_i64(inputs[1])[axis], (std_offsets){{walk.count, 0}});
        stride *= input->shape[axis];
    }
    return std_walk_copy(call, &walk, output->data, input->data, oph_dtype_size(input->dtype));
}

oph_code std_tile(oph_call *call) {
    return std_tile_into(call, call->inputs, oph_output(call, 0));
}

/* ---- Slice ---- */

/* Slice's inputs after the first. */
enum { STARTS, ENDS, AXES, STEPS, SLICE_LISTS };
static const char *const slice_names[SLICE_LISTS] = {"starts", "ends", "axes", "steps"};

/* The elements taken along one axis. `first` is unknown if the length was found without it. */
typedef struct span {
    oph_dim first, step, length;
} span;

static span known_span(int64_t size, int64_t start, int64_t end, int64_t step) {
    if (start < 0) start += size;
    if (end < 0) end += size;
    int64_t last = step > 0 ? size : size - 1;
    start = std_min(std_max(start, 0), last);
    end = std_min(std_max(end, step > 0 ? 0 : -1), last);
    int64_t distance = end - start;
    if (distance == 0 || (distance > 0) != (step > 0)) return (span){0, 1, 0};
    int64_t length = 1 + (distance + (step > 0 ? -1 : 1)) / step;

    /* A step that is never taken may be large enough to overflow a stride. */
    return (span){start, length > 1 ? step : 1, length};
}

/* A name survives a slice that takes the whole axis, in either direction. */
static span find_span(oph_dim size, oph_dim start, oph_dim end, oph_dim step) {
    const int64_t beyond_any_size = INT64_C(1) << 61;
    if (oph_dim_is_known(size) && oph_dim_is_known(start) && oph_dim_is_known(end) &&
        oph_dim_is_known(step)) {
        return known_span(size, start, end, step);
    }
    bool forwards = start == 0 && step == 1 && (end == size || end >= beyond_any_size);
    bool backwards = start == -1 && step == -1 && oph_dim_is_known(end) && end <= -beyond_any_size;
    return (span){OPH_DIM_UNKNOWN, step, forwards || backwards ? size : OPH_DIM_UNKNOWN};
}

/* The lists have been checked: their lengths agree, and their axes are known. */
static void find_spans(int32_t rank, const oph_dim *dims, const std_list *lists, span *out_spans) {
    for (int32_t axis = 0; axis < rank; axis++) out_spans[axis] = (span){0, 1, dims[axis]};
    for (int64_t i = 0; i < lists[STARTS].count; i++) {
        int32_t axis = std_front_axis(lists[AXES].count < 0 ? i : lists[AXES].items[i], rank);
        oph_dim step = lists[STEPS].count < 0 ? 1 : lists[STEPS].items[i];
        out_spans[axis] = find_span(dims[axis], lists[STARTS].items[i], lists[ENDS].items[i], step);
    }
}

static oph_code slice(oph_call *call, const oph_tensor *data, const span *spans,
                      const oph_tensor *output) {
    if (oph_count(output) == 0) return OPH_OK;
    std_walk walk;
    std_walk_start(&walk);
    int64_t stride = 1, first = 0, size = oph_dtype_size(data->dtype);
    for (int32_t axis = data->rank - 1; axis >= 0; axis--) {
        std_walk_add(&walk, spans[axis].length,
                     (std_offsets){{walk.count, spans[axis].step * stride}});
        first += spans[axis].first * stride;
        stride *= data->shape[axis];
    }
    return std_walk_copy(call, &walk, output->data, std_at(data->data, first, size), size);
}

static oph_code check_slice(oph_call *call, int32_t rank, std_list *lists) {
    int64_t count = lists[STARTS].count;
    for (int which = ENDS; which < SLICE_LISTS; which++) {
        if (lists[which].count == STD_LIST_ABSENT || lists[which].count == count) continue;
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"%s\" has %" PRId64 " elements, but \"starts\" has %" PRId64,
                        slice_names[which], lists[which].count, count);
    }
    if (count > rank) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"starts\" has %" PRId64 " elements, but \"data\" has rank %d", count,
                        rank);
    }
    for (int64_t i = 0; i < lists[STEPS].count; i++) {
        if (lists[STEPS].items[i] == 0) {
            return oph_fail(call, OPH_INVALID_ARGUMENT, "\"steps\" holds 0, but a step must move");
        }
    }
    uint64_t named;
    return std_list_axes(call, "axes", &lists[AXES], rank, &named);
}

oph_code std_slice_infer(oph_call *call) {
    const oph_type *data = oph_input_type(call, 0);
    if (data->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    std_list lists[SLICE_LISTS];
    for (int which = 0; which < SLICE_LISTS; which++) {
        STD_TRY(std_input_list(call, 1 + which, slice_names[which], &lists[which]));
        if (lists[which].count == STD_LIST_UNKNOWN) return std_set_output_rank(call, 0, data->rank);
    }
    if (!std_list_is_known(&lists[AXES])) return std_set_output_rank(call, 0, data->rank);
    STD_TRY(check_slice(call, data->rank, lists));

    std_shape shape = {.rank = data->rank};
    span spans[OPH_MAX_RANK];
    find_spans(shape.rank, data->dims, lists, spans);
    for (int32_t axis = 0; axis < shape.rank; axis++) shape.dims[axis] = spans[axis].length;
    STD_TRY(std_set_output_shape(call, 0, shape.rank, shape.dims));

    std_symbols to, from;
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        if (!oph_dim_is_known(spans[axis].first)) return OPH_OK;
    }
    if (!std_output_symbols(call, 0, &to) || !std_input_symbols(call, 0, &from)) return OPH_OK;
    STD_TRY(slice(call, &from.tensor, spans, &to.tensor));
    return std_emit_symbols(call, 0, &to);
}

oph_code std_slice_into(oph_call *call, const oph_tensor *const *inputs, const oph_tensor *output) {
    const oph_tensor *data = inputs[0];
    std_list lists[SLICE_LISTS];
    for (int which = 0; which < SLICE_LISTS; which++) {
        std_tensor_list(inputs[1 + which], &lists[which]);
    }
    span spans[OPH_MAX_RANK];
    find_spans(data->rank, data->shape, lists, spans);
    return slice(call, data, spans, output);
}

oph_code std_slice(oph_call *call) {
    return std_slice_into(call, call->inputs, oph_output(call, 0));
}
