/* One pass of a reduction, and the last pass of a softmax.
 *
 * A long axis is reduced in several passes, each of which shortens it many times. That keeps every
 * thread's work small, the rounding error low, and the result the same in each run. */
#ifndef CUDA_JOBS_REDUCE_H
#define CUDA_JOBS_REDUCE_H

#include "function.h"

/* From `x`, [outer, length, inner], to `result`, [outer, parts, inner], where parts <= length. Part
 * p takes the positions p, p + parts and so on, so that neighbouring threads read neighbours. */
typedef struct reduce_job {
    struct {
        float *result;
        const float *x;
        const float *peaks; /* NULL, or [outer, inner]: the `y` of `before` and `after` */
    } arrays;
    int64_t length, parts, inner;
    function before, join, after;
} reduce_job;

JOB_INLINE void reduce_item(const reduce_job *job, int64_t item) {
    const int64_t column = item % job->inner, row = item / job->inner;
    const int64_t part = row % job->parts, outer = row / job->parts;
    const float *x = job->arrays.x + outer * job->length * job->inner + column;
    const float peak = job->arrays.peaks ? job->arrays.peaks[outer * job->inner + column] : 0;
    float total = apply(job->before, x[part * job->inner], peak);
    for (int64_t i = part + job->parts; i < job->length; i += job->parts)
        total = apply(job->join, total, apply(job->before, x[i * job->inner], peak));
    job->arrays.result[item] = apply(job->after, total, peak);
}

/* `x` and `result` are [outer, length, inner]; the others are [outer, inner]. */
typedef struct softmax_job {
    struct {
        float *result;
        const float *x;
        const float *peaks; /* the largest x */
        const float *sums;  /* of exp(x - peak) */
    } arrays;
    int64_t length, inner;
    bool logarithm;
} softmax_job;

JOB_INLINE void softmax_item(const softmax_job *job, int64_t item) {
    const int64_t line = item / (job->length * job->inner) * job->inner + item % job->inner;
    const float shifted = job->arrays.x[item] - job->arrays.peaks[line];
    const float sum = job->arrays.sums[line];
    job->arrays.result[item] = job->logarithm ? shifted - logf(sum) : expf(shifted) / sum;
}

#endif
