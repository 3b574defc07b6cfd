/* The gradients of Conv, AveragePool and MaxPool. */
#include <inttypes.h>

#include "nn/conv.h"
#include "nn/pool.h"
#include "nn/product.h"
#include "ops.h"
#include "simd/reals.h"
#include "terms.h"

enum { X, W, B };

/* ---- Conv ---- */

typedef struct conv_job {
    oph_call *call;
    nn_convolution forward;
    const void *gradient;
    void *x_grad, *w_grad; /* or NULL */
    void *columns;
} conv_job;

/* Takes `count` positions of one group of one image. */
static oph_code add_piece(const conv_job *job, int64_t item, int64_t first, int64_t count) {
    const nn_convolution *conv = &job->forward;
    const nn_window *window = &conv->window;
    const oph_dtype dtype = conv->dtype;
    const int64_t image = item * conv->channels * window->input_count;
    const int64_t weights = item % conv->groups * conv->filters * conv->depth;
    const nn_matrix gradient = {
        nn_at(dtype, job->gradient, item * conv->filters * window->output_count + first),
        .stride = window->output_count};
    if (job->w_grad) {
        nn_window_unfold(window, dtype, nn_at(dtype, conv->x, image), conv->channels, first, count,
                         job->columns);
        STD_TRY(nn_multiply(job->call,
                            &(nn_product){dtype, conv->filters, conv->depth, count, .a = gradient,
                                          .b = {job->columns, count, .transposed = true},
                                          .c = nn_at(dtype, job->w_grad, weights),
                                          .c_stride = conv->depth, .accumulate = true}));
    }
    if (!job->x_grad) return OPH_OK;
    const nn_matrix filters = {nn_at(dtype, conv->weights, weights), conv->depth,
                               .transposed = true};
    STD_TRY(nn_multiply(job->call, &(nn_product){dtype, conv->depth, count, conv->filters, filters,
                                                 gradient, .c = job->columns, .c_stride = count}));
    nn_window_fold(
        window, dtype,
        (nn_columns){job->columns, conv->channels, first, count, count, window->tap_count * count},
        nn_at(dtype, job->x_grad, image));
    return OPH_OK;
}

static oph_code add_pieces(conv_job *job) {
    nn_convolution *conv = &job->forward;
    const int64_t piece = nn_convolution_piece(conv), positions = conv->window.output_count;
    STD_TRY(nn_read(job->call, oph_input(job->call, X), &conv->x));
    STD_TRY(nn_read(job->call, oph_input(job->call, W), &conv->weights));
    job->columns = nn_scratch(job->call, conv->dtype, conv->depth, piece);
    if (!job->columns) return OPH_FAILED;
    for (int64_t item = 0; item < conv->batch * conv->groups; item++) {
        for (int64_t first = 0; first < positions; first += piece) {
            STD_TRY(add_piece(job, item, first, std_min(piece, positions - first)));
            STD_TRY(oph_cancelled(job->call));
        }
    }
    return OPH_OK;
}

oph_code grad_conv(oph_call *call) {
    const oph_tensor *x = oph_input(call, X), *gradient = oph_input(call, 3);
    conv_job job = {.call = call};
    STD_TRY(nn_convolution_read(call, x, oph_input(call, W), &job.forward));
    STD_TRY(nn_read(call, gradient, &job.gradient));
    STD_TRY(grad_zeros(call, oph_output(call, X), &job.x_grad));
    STD_TRY(grad_zeros(call, oph_output(call, W), &job.w_grad));
    if (oph_count(x) > 0 && oph_count(gradient) > 0) STD_TRY(add_pieces(&job));
    nn_commit(oph_output(call, X), job.x_grad);
    nn_commit(oph_output(call, W), job.w_grad);

    if (!oph_input(call, B)) return OPH_OK;
    const std_shape filters = grad_collapsed(gradient, ~grad_axes(1, 2));
    grad_work work = grad_start(call, gradient);
    grad_set(&work, grad_view(&work, oph_output(call, B), &filters), NULL,
             (grad_terms){.g = gradient});
    return work.code;
}

/* ---- Pools ---- */

static oph_code spread_averages(oph_call *call, void *sums) {
    const oph_tensor *x = oph_input(call, X), *gradient = oph_input(call, 1);
    nn_window window;
    STD_TRY(nn_pool_window(call, x->rank, x->shape, &window));
    grad_work work = grad_start(call, gradient);
    const std_shape plane = grad_collapsed(gradient, grad_axes(0, 2));
    const oph_tensor *divisors = grad_like(&work, grad_view(&work, gradient, &plane));
    STD_TRY(work.code);
    const int64_t positions = window.output_count;
    for (int64_t i = 0; i < positions; i++) {
        real_set(work.dtype, divisors->data, i,
                 nn_pool_divisor(&window, i, oph_int_attribute(call, NN_COUNT_INCLUDE_PAD)));
    }
    const oph_tensor *shares =
        grad_make(&work, gradient, &grad_rule_over_b, (grad_terms){.g = gradient, .b = divisors});
    STD_TRY(work.code);
    /* Every tap of a position gets the same share. */
    for (int64_t image = 0, channels = x->shape[1]; image < x->shape[0]; image++) {
        const void *data = nn_at(work.dtype, shares->data, image * channels * positions);
        nn_window_fold(&window, work.dtype,
                       (nn_columns){data, channels, 0, positions, 0, positions},
                       nn_at(work.dtype, sums, image * channels * window.input_count));
        STD_TRY(oph_cancelled(call));
    }
    return OPH_OK;
}

oph_code grad_average_pool(oph_call *call) {
    const oph_tensor *result = oph_output(call, 0);
    void *sums;
    STD_TRY(grad_zeros(call, result, &sums));
    if (oph_count(result) > 0 && oph_count(oph_input(call, 1)) > 0)
        STD_TRY(spread_averages(call, sums));
    nn_commit(result, sums);
    return OPH_OK;
}

/* Where an index that counts each plane in column-major order lies in `x`. */
static int64_t row_major_index(const oph_tensor *x, int64_t index) {
    const int64_t plane = std_product(x->shape, 2, x->rank);
    int64_t offset = 0, rest = index % plane;
    for (int32_t i = 2; i < x->rank; i++) {
        offset = offset * x->shape[i] + rest % x->shape[i];
        rest /= x->shape[i];
    }
    return index - index % plane + offset;
}

/* A window that holds only padding has the index -1. */
oph_code grad_max_pool(oph_call *call) {
    const oph_tensor *result = oph_output(call, 0), *indices = oph_input(call, 2);
    const oph_dtype dtype = nn_working_dtype(result->dtype);
    const bool column_major = oph_int_attribute(call, NN_STORAGE_ORDER);
    const void *gradient;
    void *sums;
    STD_TRY(nn_read(call, oph_input(call, 1), &gradient));
    STD_TRY(grad_zeros(call, result, &sums));
    for (int64_t i = 0, count = oph_count(indices), size = oph_count(result); i < count; i++) {
        int64_t index = oph_i64(indices)[i];
        if (index == -1) continue;
        if (index < 0 || index >= size) {
            return oph_fail(call, OPH_OUT_OF_RANGE,
                            "\"Indices\" holds %" PRId64 ", but \"X\" has %" PRId64 " elements",
                            index, size);
        }
        if (column_major) index = row_major_index(result, index);
        real_set(dtype, sums, index, real_get(dtype, sums, index) + real_get(dtype, gradient, i));
    }
    nn_commit(result, sums);
    return OPH_OK;
}
