/* The jobs that write each element once: mapping over strided views, choosing, filling and
 * gathering. */
#ifndef CUDA_JOBS_MAP_H
#define CUDA_JOBS_MAP_H

#include "function.h"

/* ---- Walks ---- */

/* A walk has no axis of size 1, and no device holds 2^40 floats. */
enum { WALK_MOST_AXES = 40 };

/* Distances, in elements, within a result and two operands. */
typedef struct offsets {
    int64_t result, x, y;
} offsets;

/* The innermost axis comes first. All zeros is a walk over one element. */
typedef struct walk {
    int64_t rank;
    int64_t sizes[WALK_MOST_AXES];
    offsets steps[WALK_MOST_AXES];
} walk;

JOB_INLINE offsets walk_locate(const walk *path, int64_t item) {
    offsets at = {0, 0, 0};
    for (int64_t axis = 0; axis < path->rank; axis++) {
        /* Dividing is slow on a GPU, and the outermost axis needs none. */
        const int64_t rest = axis + 1 < path->rank ? item / path->sizes[axis] : 0;
        const int64_t position = item - rest * path->sizes[axis];
        at.result += position * path->steps[axis].result;
        at.x += position * path->steps[axis].x;
        at.y += position * path->steps[axis].y;
        item = rest;
    }
    return at;
}

/* ---- Jobs ---- */

/* `y` may be NULL, and `result` may be an operand if their steps are the same. */
typedef struct map_job {
    struct {
        float *result;
        const float *x, *y;
    } arrays;
    function applied;
    walk path;
} map_job;

JOB_INLINE void map_item(const map_job *job, int64_t item) {
    const offsets at = walk_locate(&job->path, item);
    const float y = job->arrays.y ? job->arrays.y[at.y] : 0;
    job->arrays.result[at.result] = apply(job->applied, job->arrays.x[at.x], y);
}

/* The result is dense, so the walk's `result` steps are the condition's. A NULL operand is zero. */
typedef struct choose_job {
    struct {
        float *result;
        const uint8_t *condition;
        const float *x, *y;
    } arrays;
    walk path;
} choose_job;

JOB_INLINE void choose_item(const choose_job *job, int64_t item) {
    const offsets at = walk_locate(&job->path, item);
    const bool holds = job->arrays.condition[at.result] != 0;
    const float *operand = holds ? job->arrays.x : job->arrays.y;
    job->arrays.result[item] = operand ? operand[holds ? at.x : at.y] : 0;
}

/* Sets elements of 1, 2, 4 or 8 bytes to the low bytes of `bits`. */
typedef struct fill_job {
    struct {
        void *result;
    } arrays;
    int64_t element_bytes;
    uint64_t bits;
} fill_job;

JOB_INLINE void fill_item(const fill_job *job, int64_t item) {
    switch (job->element_bytes) {
    case 1: ((uint8_t *)job->arrays.result)[item] = (uint8_t)job->bits; break;
    case 2: ((uint16_t *)job->arrays.result)[item] = (uint16_t)job->bits; break;
    case 4: ((uint32_t *)job->arrays.result)[item] = (uint32_t)job->bits; break;
    default: ((uint64_t *)job->arrays.result)[item] = job->bits; break;
    }
}

/* From `data`, [outer, length, inner], to `result`, [outer, index_count, inner]. */
typedef struct gather_job {
    struct {
        float *result;
        const float *data;
        const int64_t *indices; /* each in [0, length) */
    } arrays;
    int64_t length, index_count, inner;
} gather_job;

JOB_INLINE void gather_item(const gather_job *job, int64_t item) {
    const int64_t row = item / job->inner, outer = row / job->index_count;
    const int64_t source = outer * job->length + job->arrays.indices[row % job->index_count];
    job->arrays.result[item] = job->arrays.data[source * job->inner + item % job->inner];
}

/* The other way: `data` is [outer, index_count, inner]. The indices are sorted pairs, of a place in
 * [0, length) and the place in `data` that goes there. The first item for each place writes the
 * sum. */
typedef gather_job add_back_job;

JOB_INLINE void add_back_item(const add_back_job *job, int64_t item) {
    const int64_t row = item / job->inner, column = item % job->inner;
    const int64_t outer = row / job->index_count, first = row % job->index_count;
    const int64_t *pairs = job->arrays.indices, place = pairs[2 * first];
    if (first > 0 && pairs[2 * first - 2] == place) return;
    float sum = 0;
    for (int64_t i = first; i < job->index_count && pairs[2 * i] == place; i++)
        sum +=
            job->arrays.data[(outer * job->index_count + pairs[2 * i + 1]) * job->inner + column];
    job->arrays.result[(outer * job->length + place) * job->inner + column] = sum;
}

#endif
