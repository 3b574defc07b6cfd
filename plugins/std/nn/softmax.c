/* Softmax and LogSoftmax. Before version 13 they span every axis from `axis` on. */
#include <math.h>

#include "operand.h"
#include "ops.h"
#include "simd/reals.h"

oph_code nn_softmax_infer(oph_call *call) {
    const int32_t rank = oph_input_type(call, 0)->rank;
    int32_t axis;
    if (rank == OPH_RANK_UNKNOWN) return OPH_OK;
    return std_axis(call, "axis", oph_int_attribute(call, 0), rank, &axis);
}

/* A row has `width` elements that lie `step` apart. */
typedef struct softmax_job {
    oph_dtype dtype;
    const void *x;
    void *y;
    int64_t width, step;
    bool logarithm;
    bool in_halves;
    void *gathered; /* a row for each worker, if the step is above one */
} softmax_job;

static void copy_row(const softmax_job *job, const void *from, int64_t from_step, void *to,
                     int64_t to_step) {
    for (int64_t i = 0; i < job->width; i++)
        real_set(job->dtype, to, i * to_step, real_get(job->dtype, from, i * from_step));
}

static void round_to_halves(float *x, int64_t count) {
    enum { CHUNK = 256 };
    uint16_t halves[CHUNK];
    for (int64_t done = 0; done < count; done += CHUNK) {
        vector_half_from_float(x + done, halves, std_min(CHUNK, count - done));
        vector_float_from_half(halves, x + done, std_min(CHUNK, count - done));
    }
}

/* ONNX defines Softmax by Sub, Exp, ReduceSum and Div, so in float16 each of those rounds, and its
 * test cases can tell. Only a sum that float16 cannot hold is kept as it is. */
static void softmax_in_halves(const simd_level *level, const float *x, float *y, int64_t count) {
    float peak = -INFINITY;
    for (int64_t i = 0; i < count; i++) peak = x[i] > peak ? x[i] : peak;
    for (int64_t i = 0; i < count; i++) y[i] = x[i] - peak;
    round_to_halves(y, count);
    vector_exp(y, y, count);
    round_to_halves(y, count);
    const double sum = reals_sum(level, OPH_FLOAT32, y, count);
    const float rounded = oph_float16_load(half_from_double(sum));
    const float divisor = isinf(rounded) ? (float)sum : rounded;
    for (int64_t i = 0; i < count; i++) y[i] /= divisor;
}

static void softmax_row(const softmax_job *job, const void *x, void *y) {
    if (job->in_halves)
        softmax_in_halves(simd_level_in_use(), x, y, job->width);
    else
        reals_softmax(simd_level_in_use(), job->dtype, x, y, job->width, job->logarithm);
}

static void softmax_rows(void *context, int64_t begin, int64_t end, poller *poll) {
    const softmax_job *job = context;
    const oph_dtype dtype = job->dtype;
    for (int64_t i = begin; i < end; i++) {
        if (job->step == 1) {
            softmax_row(job, nn_at(dtype, job->x, i * job->width),
                        nn_at(dtype, job->y, i * job->width));
            continue;
        }
        const int64_t first = i / job->step * job->width * job->step + i % job->step;
        void *row = nn_at(dtype, job->gathered, poll->worker * job->width);
        copy_row(job, nn_at(dtype, job->x, first), job->step, row, 1);
        softmax_row(job, row, row);
        copy_row(job, row, 1, nn_at(dtype, job->y, first), job->step);
    }
}

/* Neighbouring rows go side by side, in the lanes of vectors. */
static void softmax_side_by_side(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const softmax_job *job = context;
    while (begin < end) {
        const int64_t along = begin % job->step, count = std_min(job->step - along, end - begin);
        const int64_t first = (begin - along) * job->width + along;
        simd_level_in_use()->softmax_columns((const float *)job->x + first, (float *)job->y + first,
                                             job->width, count, job->step);
        begin += count;
    }
}

static oph_code softmax(oph_call *call, bool logarithm, bool flattens) {
    const oph_tensor *x = oph_input(call, 0), *y = oph_output(call, 0);
    const int64_t count = oph_count(x);
    if (count == 0) return OPH_OK;
    const int32_t axis = std_front_axis(oph_int_attribute(call, 0), x->rank);
    const int32_t end = flattens ? x->rank : axis + 1;
    softmax_job job = {.dtype = nn_working_dtype(x->dtype),
                       .width = std_product(x->shape, axis, end),
                       .step = std_product(x->shape, end, x->rank),
                       .logarithm = logarithm,
                       .in_halves = x->dtype == OPH_FLOAT16 && !logarithm};
    STD_TRY(nn_read(call, x, &job.x));
    STD_TRY(nn_draft(call, y, &job.y));
    /* Those sum in float32, whose rounding would build up along a long row. */
    enum { WIDEST_SIDE_BY_SIDE = 2048 };
    if (job.step > 1 && x->dtype == OPH_FLOAT32 && !logarithm && job.width <= WIDEST_SIDE_BY_SIDE &&
        simd_level_in_use()->softmax_columns) {
        return polled_for_groups(call, count / job.width, 16 * job.width, SIMD_WIDEST_PANEL,
                                 softmax_side_by_side, &job);
    }
    if (job.step > 1) {
        job.gathered = nn_scratch(call, job.dtype, call->thread_count, job.width);
        if (!job.gathered) return OPH_FAILED;
    }
    STD_TRY(polled_for(call, count / job.width, 256 + 16 * job.width, softmax_rows, &job));
    nn_commit(y, job.y);
    return OPH_OK;
}

oph_code nn_softmax(oph_call *call) {
    return softmax(call, false, false);
}

oph_code nn_log_softmax(oph_call *call) {
    return softmax(call, true, false);
}

oph_code nn_flat_softmax(oph_call *call) {
    return softmax(call, false, true);
}

oph_code nn_flat_log_softmax(oph_call *call) {
    return softmax(call, true, true);
}
