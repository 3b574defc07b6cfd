/* Checks indices, and finds the blocks of elements that they select. */
#include "indices.h"

#include <inttypes.h>

#include "elements.h"
#include "symbols.h"

static oph_code out_of_range(oph_call *call, int64_t index, int32_t axis, int64_t size) {
    return oph_fail(call, OPH_OUT_OF_RANGE,
                    "\"indices\" holds %" PRId64 ", which is out of range for axis %d of \"data\", "
                    "whose size is %" PRId64,
                    index, axis, size);
}

/* Checks an index along `axis`, and counts it from the front. */
static inline oph_code resolve(oph_call *call, const oph_tensor *data, int32_t axis,
                               int64_t *index) {
    int64_t size = data->shape[axis];
    if (*index < -size || *index >= size) return out_of_range(call, *index, axis, size);
    if (*index < 0) *index += size;
    return OPH_OK;
}

static inline int64_t index_at(const oph_tensor *indices, int64_t i) {
    return indices->dtype == OPH_INT64 ? oph_i64(indices)[i] : oph_i32(indices)[i];
}

static oph_code allocate_blocks(oph_call *call, int64_t count, int64_t length, std_blocks *blocks) {
    *blocks = (std_blocks){count, length, std_scratch(call, count, sizeof(int64_t))};
    return blocks->items ? OPH_OK : OPH_OUT_OF_MEMORY;
}

oph_code std_slice_blocks(oph_call *call, const oph_tensor *data, const oph_tensor *indices,
                          int32_t axis, std_blocks *out_blocks) {
    int64_t length = std_product(data->shape, axis + 1, data->rank);
    STD_TRY(allocate_blocks(call, oph_count(indices), length, out_blocks));
    for (int64_t i = 0; i < out_blocks->count; i++) {
        out_blocks->items[i] = index_at(indices, i);
        STD_TRY(resolve(call, data, axis, &out_blocks->items[i]));
    }
    return OPH_OK;
}

oph_code std_element_blocks(oph_call *call, const oph_tensor *data, const oph_tensor *indices,
                            int32_t axis, std_blocks *out_blocks) {
    STD_TRY(allocate_blocks(call, oph_count(indices), 1, out_blocks));
    const int32_t rank = data->rank;
    int64_t position[OPH_MAX_RANK] = {0}, strides[OPH_MAX_RANK] = {0};
    for (int32_t i = 0; i < rank; i++) strides[i] = std_product(data->shape, i + 1, rank);
    const int64_t axis_stride = strides[axis];
    strides[axis] = 0;

    /* `base` is where `position` lies in the data, but for `axis`. */
    poller poll = {.call = call};
    for (int64_t i = 0, base = 0; i < out_blocks->count; i++) {
        STD_TRY(poll_after(&poll, STD_INDEXED_WORK));
        int64_t index = index_at(indices, i);
        STD_TRY(resolve(call, data, axis, &index));
        out_blocks->items[i] = base + index * axis_stride;
        for (int32_t carry = rank - 1; carry >= 0; carry--) {
            base += strides[carry];
            if (++position[carry] < indices->shape[carry]) break;
            base -= strides[carry] * position[carry];
            position[carry] = 0;
        }
    }
    return OPH_OK;
}

oph_code std_tuple_blocks(oph_call *call, const oph_tensor *data, const oph_tensor *indices,
                          int32_t batch_dims, std_blocks *out_blocks) {
    const int32_t last = indices->rank - 1, end = batch_dims + (int32_t)indices->shape[last];
    const int64_t per_batch = std_product(indices->shape, batch_dims, last);
    const int64_t length = std_product(data->shape, end, data->rank);
    /* Empty tuples of empty slices take no memory, so there may be any number of them. */
    const int64_t count =
        length == 0 && end == batch_dims ? 0 : std_product(indices->shape, 0, last);
    STD_TRY(allocate_blocks(call, count, length, out_blocks));
    poller poll = {.call = call};
    for (int64_t i = 0, next = 0; i < count; i++) {
        STD_TRY(poll_after(&poll, STD_INDEXED_WORK));
        int64_t block = batch_dims > 0 ? i / per_batch : 0;
        for (int32_t axis = batch_dims; axis < end; axis++) {
            int64_t index = index_at(indices, next++);
            STD_TRY(resolve(call, data, axis, &index));
            block = block * data->shape[axis] + index;
        }
        out_blocks->items[i] = block;
    }
    return OPH_OK;
}

static oph_code misfit(oph_call *call, const char *rule) {
    const oph_type *data = oph_input_type(call, 0), *indices = oph_input_type(call, 1);
    return oph_fail(call, OPH_INVALID_ARGUMENT, "\"indices\" has shape %s and \"data\" has %s; %s",
                    oph_shape_text(call, indices->rank, indices->dims),
                    oph_shape_text(call, data->rank, data->dims), rule);
}

oph_code std_check_element_indices(oph_call *call, int64_t axis) {
    const oph_type *data = oph_input_type(call, 0), *indices = oph_input_type(call, 1);
    if (data->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    int32_t front;
    STD_TRY(std_axis(call, "axis", axis, data->rank, &front));
    if (indices->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    if (indices->rank != data->rank) return misfit(call, "their ranks must be the same");
    for (int32_t i = 0; i < data->rank; i++) {
        if (i != front && oph_dim_is_known(data->dims[i]) && indices->dims[i] > data->dims[i]) {
            return misfit(call, "the indices may be larger only along \"axis\"");
        }
    }
    return OPH_OK;
}

oph_code std_tuple_shape(oph_call *call, int64_t batch_dims, std_shape *out_shape) {
    const oph_type *data = oph_input_type(call, 0), *indices = oph_input_type(call, 1);
    out_shape->rank = OPH_RANK_UNKNOWN;
    STD_TRY(std_check_rank(call, 0, "data", 1));
    STD_TRY(std_check_rank(call, 1, "indices", 1));
    if (data->rank == OPH_RANK_UNKNOWN || indices->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    if (batch_dims < 0 || batch_dims >= std_min(data->rank, indices->rank)) {
        return misfit(call, "\"batch_dims\" must be 0 or more, and below both ranks");
    }
    const int32_t last = indices->rank - 1;
    const oph_dim tuple = indices->dims[last];
    if (!oph_dim_is_known(tuple)) return OPH_OK;
    if (tuple > data->rank - batch_dims) {
        return misfit(call, "each tuple has more indices than there are axes to index");
    }
    const int32_t first_whole = (int32_t)(batch_dims + tuple);
    const int32_t rank = last + data->rank - first_whole;
    if (rank > OPH_MAX_RANK) return std_set_output_rank(call, 0, rank);
    for (int32_t i = 0; i < rank; i++) {
        out_shape->dims[i] = i < last ? indices->dims[i] : data->dims[first_whole + i - last];
        if (i >= batch_dims) continue;
        if (std_dims_differ(indices->dims[i], data->dims[i])) {
            return misfit(call, "their first \"batch_dims\" sizes must be the same");
        }
        out_shape->dims[i] = std_dim_merge(indices->dims[i], data->dims[i]);
    }
    out_shape->rank = rank;
    return OPH_OK;
}
