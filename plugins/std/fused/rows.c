/* SiLU, and the normalizations along the last axis. */
#include <math.h>

#include "nn/product.h"
#include "ops.h"
#include "simd/reals.h"

static void silu_elements(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const oph_call *call = context;
    simd_level_in_use()->finish(&(simd_epilogue){.activation = {.kind = SIMD_SILU}},
                                oph_f32(oph_input(call, 0)) + begin, 0, 1, end - begin,
                                oph_f32(oph_output(call, 0)) + begin, 0);
}

oph_code fused_silu(oph_call *call) {
    return polled_for(call, oph_count(oph_input(call, 0)), 16, silu_elements, call);
}

/* ---- Normalizations ---- */

typedef struct norm_job {
    const float *x, *scale, *bias;
    float *y;
    int64_t width;
    float epsilon;
} norm_job;

static void centre_rows(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const norm_job *job = context;
    for (int64_t at = begin * job->width; at < end * job->width; at += job->width)
        reals_normalize(simd_level_in_use(), OPH_FLOAT32, job->x + at, job->scale, job->bias,
                        job->y + at, job->width, job->epsilon, &(double){0}, &(double){0});
}

static void divide_by_rms(const float *x, const float *scale, float *y, int64_t count,
                          float epsilon) {
    double total = 0;
    for (int64_t i = 0; i < count; i++) total += x[i] * x[i];
    const float factor = 1 / sqrtf((float)(total / (double)count) + epsilon);
    for (int64_t i = 0; i < count; i++) y[i] = x[i] * factor * (scale ? scale[i] : 1);
}

static void divide_rows(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const norm_job *job = context;
    const simd_level *level = simd_level_in_use();
    for (int64_t at = begin * job->width; at < end * job->width; at += job->width)
        (level->divide_by_rms ? level->divide_by_rms : divide_by_rms)(
            job->x + at, job->scale, job->y + at, job->width, job->epsilon);
}

static const float *floats_or_null(const oph_call *call, int64_t input) {
    return input < call->input_count && oph_input(call, input) ? oph_f32(oph_input(call, input))
                                                               : NULL;
}

static oph_code normalize(oph_call *call, polled_task task) {
    const oph_tensor *x = oph_input(call, 0);
    norm_job job = {.x = oph_f32(x),
                    .scale = floats_or_null(call, 1),
                    .bias = floats_or_null(call, 2),
                    .y = oph_f32(oph_output(call, 0)),
                    .width = x->shape[x->rank - 1],
                    .epsilon = oph_float_attribute(call, 0)};
    if (oph_count(x) == 0) return OPH_OK;
    return polled_for(call, oph_count(x) / job.width, 64 + 12 * job.width, task, &job);
}

oph_code fused_layer_norm(oph_call *call) {
    return normalize(call, centre_rows);
}

oph_code fused_rms_norm(oph_call *call) {
    return normalize(call, divide_rows);
}
