/* Plans walks, and queues the jobs that several kernels need. */
#include <string.h>

#include "kernels.h"

void walk_add(walk *path, int64_t size, offsets steps) {
    if (size == 1) return;
    if (path->rank > 0) {
        int64_t *inner_size = &path->sizes[path->rank - 1];
        const offsets inner = path->steps[path->rank - 1];
        if (steps.result == inner.result * *inner_size && steps.x == inner.x * *inner_size &&
            steps.y == inner.y * *inner_size) {
            *inner_size *= size;
            return;
        }
    }
    path->sizes[path->rank] = size;
    path->steps[path->rank++] = steps;
}

int64_t walk_count(const walk *path) {
    int64_t count = 1;
    for (int64_t axis = 0; axis < path->rank; axis++) count *= path->sizes[axis];
    return count;
}

/* The step along the axis that has `inside` others after it; zero where `tensor` is broadcast. */
static int64_t broadcast_step(const oph_tensor *tensor, int32_t inside) {
    if (!tensor || inside >= tensor->rank || tensor->shape[tensor->rank - 1 - inside] == 1)
        return 0;
    return size_of_axes(tensor, tensor->rank - inside, tensor->rank);
}

void walk_broadcast(walk *path, const oph_tensor *result, const oph_tensor *x,
                    const oph_tensor *y) {
    for (int32_t inside = 0; inside < result->rank; inside++) {
        walk_add(path, result->shape[result->rank - 1 - inside],
                 (offsets){walk_count(path), broadcast_step(x, inside), broadcast_step(y, inside)});
    }
}

void walk_permute(walk *path, const oph_tensor *x, const int32_t *order) {
    for (int32_t axis = x->rank - 1; axis >= 0; axis--) {
        walk_add(path, x->shape[order[axis]],
                 (offsets){walk_count(path), size_of_axes(x, order[axis] + 1, x->rank), 0});
    }
}

oph_code map_tensors(oph_call *call, function applied, const oph_tensor *result,
                     const oph_tensor *x, const oph_tensor *y) {
    if (oph_count(result) == 0) return OPH_OK;
    map_job job = {.arrays = {oph_f32(result), oph_f32(x), y ? oph_f32(y) : NULL},
                   .applied = applied};
    walk_broadcast(&job.path, result, x, y);
    return launch_map(call, &job, oph_count(result));
}

oph_code choose_tensors(oph_call *call, const oph_tensor *result, const oph_tensor *condition,
                        const oph_tensor *x, const oph_tensor *y) {
    if (oph_count(result) == 0) return OPH_OK;
    choose_job job = {.arrays = {oph_f32(result), oph_u8(condition), x ? oph_f32(x) : NULL,
                                 y ? oph_f32(y) : NULL}};
    for (int32_t inside = 0; inside < result->rank; inside++) {
        walk_add(&job.path, result->shape[result->rank - 1 - inside],
                 (offsets){broadcast_step(condition, inside), broadcast_step(x, inside),
                           broadcast_step(y, inside)});
    }
    return launch_choose(call, &job, oph_count(result));
}

float *scratch_floats(oph_call *call, int64_t count) {
    return oph_device_scratch(call, (uint64_t)count * sizeof(float));
}

oph_code fill_zeros(oph_call *call, const oph_tensor *result) {
    return result ? fill_floats(call, oph_f32(result), oph_count(result), 0) : OPH_OK;
}

oph_code fill_floats(oph_call *call, float *result, int64_t count, float value) {
    fill_job job = {.arrays = {result}, .element_bytes = sizeof value};
    memcpy(&job.bits, &value, sizeof value);
    return launch_fill(call, &job, count);
}
