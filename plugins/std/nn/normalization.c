/* The ops that normalize each channel: BatchNormalization and InstanceNormalization. */
#include <inttypes.h>
#include <math.h>

#include "operand.h"
#include "ops.h"
#include "simd/reals.h"

enum { X, SCALE, BIAS, MEAN, VARIANCE };
enum { EPSILON };

/* ---- BatchNormalization ---- */

/* Before version 14, asking for more outputs was what chose training. */
oph_code nn_refuse_training(oph_call *call) {
    if (std_int_attribute_or(call, "training_mode", 0)) {
        return oph_fail(call, OPH_UNSUPPORTED,
                        "\"training_mode\" is not supported; export the model for inference");
    }
    for (int64_t output = 1; output < call->output_count; output++) {
        if (!oph_output_type(call, output)) continue;
        return oph_fail(call, OPH_UNSUPPORTED,
                        "outputs besides \"Y\" belong to training mode, which is not supported; "
                        "export the model for inference");
    }
    return OPH_OK;
}

oph_code nn_batch_normalization_infer(oph_call *call) {
    STD_TRY(nn_refuse_training(call));
    return nn_batch_normalization_check(call);
}

oph_code nn_batch_normalization_check(oph_call *call) {
    const oph_type *x = oph_input_type(call, X), *scale = oph_input_type(call, SCALE);
    if (x->rank == 0)
        return oph_fail(call, OPH_INVALID_ARGUMENT, "\"X\" is a scalar, but needs a batch axis");
    if (x->rank == OPH_RANK_UNKNOWN || scale->rank != 1) return OPH_OK;
    const oph_dim channels = x->rank > 1 ? x->dims[1] : 1;
    if (!std_dims_differ(channels, scale->dims[0])) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "\"X\" of shape %s has %" PRId64 " channels, but \"scale\" has %" PRId64,
                    oph_shape_text(call, x->rank, x->dims), channels, scale->dims[0]);
}

typedef struct channel_job {
    oph_dtype dtype;
    const void *x;
    void *y;
    int64_t channels, plane_count;
    double *means, *factors, *biases;
} channel_job;

static void standardize_planes(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const channel_job *job = context;
    const simd_level *level = simd_level_in_use();
    for (int64_t i = begin, channel = begin % job->channels; i < end; i++) {
        const int64_t first = i * job->plane_count;
        reals_standardize(level, job->dtype, nn_at(job->dtype, job->x, first),
                          nn_at(job->dtype, job->y, first), job->plane_count, job->means[channel],
                          job->factors[channel], job->biases[channel]);
        if (++channel == job->channels) channel = 0;
    }
}

/* Where each plane is one element, the loop to vectorise is that over the channels. */
static void standardize_vectors(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const channel_job job = *(const channel_job *)context;
    for (int64_t first = begin * job.channels; first < end * job.channels; first += job.channels) {
        for (int64_t i = 0; i < job.channels; i++) {
            const double centred = real_get(job.dtype, job.x, first + i) - job.means[i];
            real_set(job.dtype, job.y, first + i, centred * job.factors[i] + job.biases[i]);
        }
    }
}

oph_code nn_batch_normalization(oph_call *call) {
    const oph_tensor *x = oph_input(call, X), *y = oph_output(call, 0);
    if (oph_count(x) == 0) return OPH_OK;
    channel_job job = {.dtype = nn_working_dtype(x->dtype),
                       .channels = oph_input(call, SCALE)->shape[0],
                       .plane_count = std_product(x->shape, 2, x->rank)};
    STD_TRY(nn_read(call, x, &job.x));
    STD_TRY(nn_draft(call, y, &job.y));
    job.means = nn_scratch(call, OPH_FLOAT64, 3, job.channels);
    if (!job.means) return OPH_FAILED;
    job.factors = job.means + job.channels;
    job.biases = job.factors + job.channels;
    const double epsilon = oph_float_attribute(call, EPSILON);
    for (int64_t i = 0; i < job.channels; i++) {
        const double deviation = sqrt(nn_element(oph_input(call, VARIANCE), i) + epsilon);
        job.means[i] = nn_element(oph_input(call, MEAN), i);
        job.factors[i] = nn_element(oph_input(call, SCALE), i) / deviation;
        job.biases[i] = nn_element(oph_input(call, BIAS), i);
    }
    if (job.plane_count == 1)
        STD_TRY(polled_for(call, x->shape[0], 16 * job.channels, standardize_vectors, &job));
    else
        STD_TRY(polled_for(call, x->shape[0] * job.channels, 8 * job.plane_count,
                           standardize_planes, &job));
    nn_commit(y, job.y);
    return OPH_OK;
}

/* ---- InstanceNormalization ---- */

typedef struct instance_job {
    oph_call *call;
    oph_dtype dtype;
    const void *x;
    void *y;
    int64_t channels, plane_count;
} instance_job;

static void normalize_planes(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const instance_job *job = context;
    const simd_level *level = simd_level_in_use();
    const oph_tensor *scale = oph_input(job->call, SCALE), *bias = oph_input(job->call, BIAS);
    const float epsilon = oph_float_attribute(job->call, EPSILON);
    for (int64_t i = begin, count = job->plane_count; i < end; i++) {
        void *y = nn_at(job->dtype, job->y, i * count);
        double mean, factor;
        reals_normalize(level, job->dtype, nn_at(job->dtype, job->x, i * count), NULL, NULL, y,
                        count, epsilon, &mean, &factor);
        reals_standardize(level, job->dtype, y, y, count, 0, nn_element(scale, i % job->channels),
                          nn_element(bias, i % job->channels));
    }
}

oph_code nn_instance_normalization(oph_call *call) {
    const oph_tensor *x = oph_input(call, X), *y = oph_output(call, 0);
    if (oph_count(x) == 0) return OPH_OK;
    instance_job job = {call, nn_working_dtype(x->dtype), .channels = x->shape[1],
                        .plane_count = std_product(x->shape, 2, x->rank)};
    STD_TRY(nn_read(call, x, &job.x));
    STD_TRY(nn_draft(call, y, &job.y));
    STD_TRY(polled_for(call, x->shape[0] * job.channels, 64 + 16 * job.plane_count,
                       normalize_planes, &job));
    nn_commit(y, job.y);
    return OPH_OK;
}
