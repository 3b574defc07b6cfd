/* The kernels that make and move data, and their gradients. */
#include <string.h>

#include "kernels.h"

/* A copy from the first input to the output, which lacks only its walk. */
static map_job start_copy(const oph_call *call) {
    return (map_job){.arrays = {oph_f32(oph_output(call, 0)), oph_f32(oph_input(call, 0)), NULL}};
}

/* For a gradient: `path` is that of the forward copy, which read from `start` on. The last input
 * goes to the places of the output that the copy read. */
static oph_code copy_back(oph_call *call, const walk *path, int64_t start) {
    const oph_tensor *gradient = oph_input(call, call->input_count - 1);
    map_job job = {.arrays = {oph_f32(oph_output(call, 0)) + start, oph_f32(gradient), NULL},
                   .path = *path};
    for (int64_t axis = 0; axis < path->rank; axis++)
        job.path.steps[axis] = (offsets){path->steps[axis].x, path->steps[axis].result, 0};
    return launch_map(call, &job, oph_count(gradient));
}

static void walk_transpose(const oph_call *call, walk *path) {
    const oph_tensor *data = oph_input(call, 0);
    const oph_attribute *perm = call->attributes[0];
    int32_t order[OPH_MAX_RANK];
    for (int32_t i = 0; i < data->rank; i++)
        order[i] = front_axis(perm ? perm->ints[i] : -1 - i, data->rank);
    walk_permute(path, data, order);
}

oph_code compute_transpose(oph_call *call) {
    const int64_t count = oph_count(oph_input(call, 0));
    if (count == 0) return OPH_OK;
    map_job job = start_copy(call);
    walk_transpose(call, &job.path);
    return launch_map(call, &job, count);
}

oph_code compute_transpose_grad(oph_call *call) {
    const int64_t count = oph_count(oph_input(call, 0));
    if (count == 0) return OPH_OK;
    walk path = {0};
    walk_transpose(call, &path);
    return copy_back(call, &path, 0);
}

oph_code compute_expand(oph_call *call) {
    return map_tensors(call, (function){.kind = FUNCTION_COPY}, oph_output(call, 0),
                       oph_input(call, 0), NULL);
}

oph_code compute_tile(oph_call *call) {
    const oph_tensor *data = oph_input(call, 0);
    if (oph_count(oph_output(call, 0)) == 0) return OPH_OK;
    map_job job = start_copy(call);
    for (int32_t axis = data->rank - 1; axis >= 0; axis--) {
        walk_add(&job.path, data->shape[axis],
                 (offsets){walk_count(&job.path), size_of_axes(data, axis + 1, data->rank), 0});
        walk_add(&job.path, integer_at(oph_input(call, 1), axis),
                 (offsets){.result = walk_count(&job.path)});
    }
    return launch_map(call, &job, walk_count(&job.path));
}

/* Returns where the walk starts in the data. The result's shape says where each range ends. */
static int64_t walk_slice(const oph_call *call, const oph_tensor *result, walk *path) {
    const oph_tensor *data = oph_input(call, 0), *starts = oph_input(call, 1);
    const oph_tensor *axes = oph_input(call, 3), *steps = oph_input(call, 4);
    int64_t firsts[OPH_MAX_RANK] = {0}, skips[OPH_MAX_RANK] = {0};
    for (int64_t i = 0; i < oph_count(starts); i++) {
        const int32_t axis = front_axis(axes ? integer_at(axes, i) : i, data->rank);
        const int64_t size = data->shape[axis], start = integer_at(starts, i);
        const int64_t first = start < 0 ? start + size : start;
        firsts[axis] = first < 0 ? 0 : first >= size ? size - 1 : first;
        /* A step that is never taken may be large enough to overflow. */
        if (steps && result->shape[axis] > 1) skips[axis] = integer_at(steps, i) - 1;
    }
    int64_t offset = 0;
    for (int32_t axis = data->rank - 1; axis >= 0; axis--) {
        const int64_t stride = size_of_axes(data, axis + 1, data->rank);
        offset += firsts[axis] * stride;
        walk_add(path, result->shape[axis],
                 (offsets){walk_count(path), (1 + skips[axis]) * stride, 0});
    }
    return offset;
}

oph_code compute_slice(oph_call *call) {
    const oph_tensor *result = oph_output(call, 0);
    if (oph_count(result) == 0) return OPH_OK;
    map_job job = start_copy(call);
    job.arrays.x += walk_slice(call, result, &job.path);
    return launch_map(call, &job, oph_count(result));
}

oph_code compute_slice_grad(oph_call *call) {
    const oph_tensor *gradient = oph_input(call, call->input_count - 1);
    TRY(fill_zeros(call, oph_output(call, 0)));
    if (oph_count(gradient) == 0) return OPH_OK;
    walk path = {0};
    const int64_t start = walk_slice(call, gradient, &path);
    return copy_back(call, &path, start);
}

/* Copies between `part` and its place in `whole`, which begins at `start` along `axis`. */
static oph_code copy_part(oph_call *call, const oph_tensor *whole, int32_t axis, int64_t start,
                          const oph_tensor *part, bool into_whole) {
    if (oph_count(part) == 0) return OPH_OK;
    float *place = oph_f32(whole) + start * size_of_axes(whole, axis + 1, whole->rank);
    const int64_t part_row = size_of_axes(part, axis, part->rank);
    const int64_t whole_row = size_of_axes(whole, axis, whole->rank);
    map_job job = {
        .arrays = {into_whole ? place : oph_f32(part), into_whole ? oph_f32(part) : place, NULL}};
    walk_add(&job.path, part_row, (offsets){1, 1, 0});
    walk_add(&job.path, size_of_axes(part, 0, axis),
             into_whole ? (offsets){whole_row, part_row, 0} : (offsets){part_row, whole_row, 0});
    return launch_map(call, &job, oph_count(part));
}

oph_code compute_concat(oph_call *call) {
    const oph_tensor *whole = oph_output(call, 0);
    const int32_t axis = front_axis(oph_int_attribute(call, 0), whole->rank);
    for (int64_t i = 0, start = 0; i < call->input_count; i++) {
        TRY(copy_part(call, whole, axis, start, oph_input(call, i), true));
        start += oph_input(call, i)->shape[axis];
    }
    return OPH_OK;
}

oph_code compute_concat_grad(oph_call *call) {
    const oph_tensor *whole = oph_input(call, 0);
    const int32_t axis = front_axis(oph_int_attribute(call, 0), whole->rank);
    for (int64_t i = 0, start = 0; i < call->output_count; i++) {
        if (oph_output(call, i))
            TRY(copy_part(call, whole, axis, start, oph_output(call, i), false));
        start += oph_input(call, 1 + i)->shape[axis];
    }
    return OPH_OK;
}

/* A node may leave a part out, so its size cannot be read from the outputs. */
static int64_t size_of_part(oph_call *call, int64_t whole, int64_t part) {
    const oph_attribute *listed = oph_find_attribute(call, "split");
    if (listed) return listed->ints[part];
    if (call->input_count > 1 && oph_input(call, 1)) return integer_at(oph_input(call, 1), part);
    return (whole + call->output_count - 1) / call->output_count;
}

oph_code compute_split(oph_call *call) {
    const oph_tensor *whole = oph_input(call, 0);
    const int32_t axis = front_axis(oph_int_attribute(call, 0), whole->rank);
    for (int64_t i = 0, start = 0; i < call->output_count; i++) {
        if (oph_output(call, i))
            TRY(copy_part(call, whole, axis, start, oph_output(call, i), false));
        start += size_of_part(call, whole->shape[axis], i);
    }
    return OPH_OK;
}

oph_code compute_constant_of_shape(oph_call *call) {
    const oph_tensor *result = oph_output(call, 0);
    const oph_attribute *value = call->attributes[0];
    fill_job job = {.arrays = {result->data}, .element_bytes = oph_dtype_size(result->dtype)};
    if (value) memcpy(&job.bits, value->tensor->data, (size_t)job.element_bytes);
    return launch_fill(call, &job, oph_count(result));
}
