/* Gather, GatherElements and their gradients. The indices are checked in host memory, so that a
 * wrong one is an error with no wait. */
#include <inttypes.h>
#include <stdlib.h>

#include "kernels.h"

/* Both ops see the data as [outer, length, inner], and take `count` of its `length` blocks. */
typedef struct selection {
    int64_t *blocks; /* in host memory, `spacing` apart */
    int64_t spacing;
    int64_t count, length, inner;
} selection;

/* Where element `item` of the indices lies in the data, with `index` in place along `axis`. */
static int64_t locate_element(const oph_tensor *data, const oph_tensor *indices, int32_t axis,
                              int64_t item, int64_t index) {
    int64_t offset = 0, stride = 1;
    for (int32_t i = data->rank - 1; i >= 0; stride *= data->shape[i--]) {
        offset += (i == axis ? index : item % indices->shape[i]) * stride;
        item /= indices->shape[i];
    }
    return offset;
}

/* There is at least one index. */
static oph_code select_blocks(oph_call *call, int64_t spacing, selection *out_selection) {
    const oph_tensor *data = oph_input(call, 0), *indices = oph_input(call, 1);
    const bool takes_elements = *(const bool *)call->user_data;
    const int32_t axis = front_axis(oph_int_attribute(call, 0), data->rank);
    const int64_t size = data->shape[axis], count = oph_count(indices);
    int64_t *blocks = oph_scratch(call, count * spacing * sizeof *blocks);
    *out_selection = (selection){blocks, spacing, count, takes_elements ? oph_count(data) : size,
                                 takes_elements ? 1 : size_of_axes(data, axis + 1, data->rank)};
    if (!blocks) return OPH_FAILED;
    for (int64_t i = 0; i < count; i++) {
        int64_t index = integer_at(indices, i);
        if (index < -size || index >= size) {
            return oph_fail(call, OPH_OUT_OF_RANGE,
                            "\"indices\" holds %" PRId64 ", which is out of range for axis %d of "
                            "\"data\", whose size is %" PRId64,
                            index, axis, size);
        }
        if (index < 0) index += size;
        blocks[i * spacing] =
            takes_elements ? locate_element(data, indices, axis, i, index) : index;
    }
    return OPH_OK;
}

static oph_code upload_blocks(oph_call *call, const selection *taken, gather_job *job) {
    const int64_t bytes = taken->count * taken->spacing * (int64_t)sizeof(int64_t);
    int64_t *uploaded = oph_device_scratch(call, bytes);
    job->arrays.indices = uploaded;
    job->length = taken->length;
    job->index_count = taken->count;
    job->inner = taken->inner;
    return uploaded ? backend_upload(call, uploaded, taken->blocks, bytes) : OPH_FAILED;
}

oph_code compute_gather(oph_call *call) {
    const oph_tensor *result = oph_output(call, 0);
    if (oph_count(oph_input(call, 1)) == 0) return OPH_OK;
    selection taken;
    gather_job job = {.arrays = {oph_f32(result), oph_f32(oph_input(call, 0)), NULL}};
    TRY(select_blocks(call, 1, &taken));
    TRY(upload_blocks(call, &taken, &job));
    return launch_gather(call, &job, oph_count(result));
}

static int compare_pairs(const void *left, const void *right) {
    const int64_t *a = left, *b = right;
    const int first = a[0] == b[0];
    return (a[first] > b[first]) - (a[first] < b[first]);
}

/* Sorting lets one thread add up all the terms of a block, in their order, with no atomics. */
oph_code compute_gather_grad(oph_call *call) {
    const oph_tensor *result = oph_output(call, 0), *gradient = oph_input(call, 2);
    TRY(fill_zeros(call, result));
    if (oph_count(oph_input(call, 1)) == 0) return OPH_OK;
    selection taken;
    add_back_job job = {.arrays = {oph_f32(result), oph_f32(gradient), NULL}};
    TRY(select_blocks(call, 2, &taken));
    for (int64_t i = 0; i < taken.count; i++) taken.blocks[2 * i + 1] = i;
    qsort(taken.blocks, (size_t)taken.count, 2 * sizeof *taken.blocks, compare_pairs);
    TRY(upload_blocks(call, &taken, &job));
    return launch_add_back(call, &job, oph_count(gradient));
}
