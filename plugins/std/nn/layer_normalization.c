/* LayerNormalization. */
#include <inttypes.h>
#include <math.h>

#include "operand.h"
#include "ops.h"
#include "simd/reals.h"

enum { X, SCALE, BIAS };
enum { EPSILON, AXIS, STASH_TYPE };
enum { ONNX_FLOAT = 1 };

oph_code nn_layer_normalization_infer(oph_call *call) {
    if (oph_int_attribute(call, STASH_TYPE) != ONNX_FLOAT) {
        return oph_fail(call, OPH_UNSUPPORTED,
                        "\"stash_type\" is %" PRId64 ", but only 1 (float32) is supported",
                        oph_int_attribute(call, STASH_TYPE));
    }
    const oph_type *x = oph_input_type(call, X);
    if (x->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    int32_t axis;
    STD_TRY(std_axis(call, "axis", oph_int_attribute(call, AXIS), x->rank, &axis));
    STD_TRY(std_check_broadcast(call, "Scale", oph_input_type(call, SCALE), x->rank, x->dims));
    STD_TRY(std_check_broadcast(call, "B", oph_input_type(call, BIAS), x->rank, x->dims));
    oph_dim dims[OPH_MAX_RANK];
    for (int32_t i = 0; i < x->rank; i++) dims[i] = i < axis ? x->dims[i] : 1;
    STD_TRY(std_set_output_shape(call, 1, x->rank, dims));
    return std_set_output_shape(call, 2, x->rank, dims);
}

/* The scale or the bias, as whole rows. `stride` is zero if all rows are the same. */
typedef struct row_operand {
    const void *data;
    int64_t stride;
} row_operand;

static oph_code spread_over_rows(oph_call *call, int64_t input, int32_t axis,
                                 row_operand *out_rows) {
    const oph_tensor *x = oph_input(call, X), *operand = oph_input(call, input);
    *out_rows = (row_operand){0};
    if (!operand) return OPH_OK;
    const int64_t width = std_product(x->shape, axis, x->rank);
    const bool varies = std_product(operand->shape, 0, operand->rank - (x->rank - axis)) != 1;
    const int64_t count = varies ? oph_count(x) : width;
    out_rows->stride = varies ? width : 0;
    if (oph_count(operand) == count) return nn_read(call, operand, &out_rows->data);

    const oph_dtype dtype = nn_working_dtype(x->dtype);
    void *data = nn_scratch(call, dtype, 1, count);
    if (!data) return OPH_FAILED;
    poller poll = {.call = call};
    for (int64_t i = 0; i < count; i++) {
        STD_TRY(poll_after(&poll, STD_INDEXED_WORK));
        const int64_t source =
            nn_broadcast_source(i, x->rank, x->shape, operand->rank, operand->shape);
        real_set(dtype, data, i, nn_element(operand, source));
    }
    out_rows->data = data;
    return OPH_OK;
}

typedef struct layer_job {
    oph_dtype dtype;
    const void *x;
    void *y;
    row_operand scale, bias;
    int64_t width;
    float epsilon;
    const oph_tensor *means, *factors; /* or NULL */
} layer_job;

static void normalize_rows(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const layer_job *job = context;
    const oph_dtype dtype = job->dtype;
    for (int64_t i = begin; i < end; i++) {
        double mean = NAN, factor = NAN;
        if (job->width > 0) {
            const void *bias =
                job->bias.data ? nn_at(dtype, job->bias.data, i * job->bias.stride) : NULL;
            reals_normalize(simd_level_in_use(), dtype, nn_at(dtype, job->x, i * job->width),
                            nn_at(dtype, job->scale.data, i * job->scale.stride), bias,
                            nn_at(dtype, job->y, i * job->width), job->width, job->epsilon, &mean,
                            &factor);
        }
        if (job->means) oph_f32(job->means)[i] = (float)mean;
        if (job->factors) oph_f32(job->factors)[i] = (float)factor;
    }
}

oph_code nn_layer_normalization(oph_call *call) {
    const oph_tensor *x = oph_input(call, X), *y = oph_output(call, 0);
    const int32_t axis = std_front_axis(oph_int_attribute(call, AXIS), x->rank);
    const int64_t rows = std_product(x->shape, 0, axis);
    layer_job job = {.dtype = nn_working_dtype(x->dtype),
                     .width = std_product(x->shape, axis, x->rank),
                     .epsilon = oph_float_attribute(call, EPSILON),
                     .means = oph_output(call, 1),
                     .factors = oph_output(call, 2)};
    if (rows == 0 || (job.width == 0 && !job.means && !job.factors)) return OPH_OK;
    STD_TRY(nn_read(call, x, &job.x));
    STD_TRY(nn_draft(call, y, &job.y));
    STD_TRY(spread_over_rows(call, SCALE, axis, &job.scale));
    STD_TRY(spread_over_rows(call, BIAS, axis, &job.bias));
    STD_TRY(polled_for(call, rows, 64 + 12 * job.width, normalize_rows, &job));
    nn_commit(y, job.y);
    return OPH_OK;
}
