/* Gather, GatherElements and GatherND. */
#include "elements.h"
#include "indices.h"
#include "ops.h"
#include "symbols.h"

/* The output takes the same blocks from each group of `group_length` blocks in the data. */
typedef struct gather_job {
    const std_blocks *blocks;
    int64_t group_length;
    int64_t block_bytes;
    const void *from;
    void *to;
} gather_job;

static void gather_part(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const gather_job job = *(const gather_job *)context;
    const std_blocks blocks = *job.blocks;
    int64_t group = begin / blocks.count * job.group_length, next = begin % blocks.count;
    for (int64_t i = begin; i < end; i++) {
        std_move(std_at(job.to, i, job.block_bytes),
                 std_at(job.from, group + blocks.items[next], job.block_bytes), job.block_bytes);
        if (++next == blocks.count) {
            next = 0;
            group += job.group_length;
        }
    }
}

static oph_code gather(oph_call *call, const oph_tensor *data, const std_blocks *blocks,
                       int64_t group_length, const oph_tensor *output) {
    int64_t count = oph_count(output);
    if (count == 0) return OPH_OK;
    gather_job job = {blocks, group_length, blocks->length * oph_dtype_size(data->dtype),
                      data->data, output->data};
    return polled_for(call, count / blocks->length, job.block_bytes, gather_part, &job);
}

/* ---- Gather ---- */

static oph_code gather_slices(oph_call *call, const oph_tensor *data, const oph_tensor *indices,
                              const oph_tensor *output) {
    int32_t axis = std_front_axis(oph_int_attribute(call, 0), data->rank);
    std_blocks blocks;
    STD_TRY(std_slice_blocks(call, data, indices, axis, &blocks));
    return gather(call, data, &blocks, data->shape[axis], output);
}

/* A bad index is left for the kernel to report, since its branch of an If may never run. */
static oph_code gather_symbols(oph_call *call, int32_t axis) {
    std_symbols output, data, indices;
    if (!std_output_symbols(call, 0, &output) || !std_input_symbols(call, 0, &data) ||
        !std_input_symbols(call, 1, &indices)) {
        return OPH_OK;
    }
    int64_t size = data.tensor.shape[axis];
    for (int64_t i = 0, count = oph_count(&indices.tensor); i < count; i++) {
        if (indices.items[i] < -size || indices.items[i] >= size) return OPH_OK;
    }
    STD_TRY(gather_slices(call, &data.tensor, &indices.tensor, &output.tensor));
    return std_emit_symbols(call, 0, &output);
}

oph_code std_gather_infer(oph_call *call) {
    const oph_type *data = oph_input_type(call, 0), *indices = oph_input_type(call, 1);
    if (data->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    int32_t axis;
    STD_TRY(std_axis(call, "axis", oph_int_attribute(call, 0), data->rank, &axis));
    if (indices->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    int32_t rank = data->rank - 1 + indices->rank;
    if (rank > OPH_MAX_RANK) return std_set_output_rank(call, 0, rank);
    std_shape shape = {.rank = 0};
    for (int32_t i = 0; i < axis; i++) shape.dims[shape.rank++] = data->dims[i];
    for (int32_t i = 0; i < indices->rank; i++) shape.dims[shape.rank++] = indices->dims[i];
    for (int32_t i = axis + 1; i < data->rank; i++) shape.dims[shape.rank++] = data->dims[i];
    STD_TRY(std_set_output_shape(call, 0, shape.rank, shape.dims));
    return gather_symbols(call, axis);
}

oph_code std_gather(oph_call *call) {
    return gather_slices(call, oph_input(call, 0), oph_input(call, 1), oph_output(call, 0));
}

/* ---- GatherElements ---- */

oph_code std_gather_elements_infer(oph_call *call) {
    return std_check_element_indices(call, oph_int_attribute(call, 0));
}

oph_code std_gather_elements(oph_call *call) {
    const oph_tensor *data = oph_input(call, 0);
    int32_t axis = std_front_axis(oph_int_attribute(call, 0), data->rank);
    std_blocks blocks;
    STD_TRY(std_element_blocks(call, data, oph_input(call, 1), axis, &blocks));
    return gather(call, data, &blocks, 0, oph_output(call, 0));
}

/* ---- GatherND ---- */

static int64_t batch_dims(const oph_call *call) {
    return call->attribute_count > 0 ? oph_int_attribute(call, 0) : 0;
}

oph_code std_gather_nd_infer(oph_call *call) {
    std_shape shape;
    STD_TRY(std_tuple_shape(call, batch_dims(call), &shape));
    if (shape.rank == OPH_RANK_UNKNOWN) return OPH_OK;
    return std_set_output_shape(call, 0, shape.rank, shape.dims);
}

oph_code std_gather_nd(oph_call *call) {
    const oph_tensor *data = oph_input(call, 0);
    std_blocks blocks;
    STD_TRY(std_tuple_blocks(call, data, oph_input(call, 1), (int32_t)batch_dims(call), &blocks));
    return gather(call, data, &blocks, 0, oph_output(call, 0));
}
