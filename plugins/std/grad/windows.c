/* The gradients of Conv, AveragePool and MaxPool. */
#include <inttypes.h>

#include "nn/conv.h"
#include "nn/pool.h"
#include "nn/product.h"
#include "ops.h"
#include "simd/reals.h"
#include "terms.h"

enum { X, W, B, CONV_GRADIENT };

/* ---- Conv ---- */

/* For each group of each image, adds the gradient times the unfolded image. */
static oph_code add_to_weights(oph_call *call, const nn_convolution *conv, const void *gradient,
                               void *sums) {
    const nn_window *window = &conv->window;
    const oph_dtype dtype = conv->dtype;
    const int64_t piece = nn_convolution_piece(conv), positions = window->output_count;
    void *columns = nn_scratch(call, dtype, conv->depth, piece);
    if (!columns) return OPH_FAILED;
    nn_product product = {.dtype = dtype,
                          .rows = conv->filters,
                          .columns = conv->depth,
                          .a.stride = positions,
                          .b = {columns, .transposed = true},
                          .c_stride = conv->depth,
                          .accumulate = true};
    poller poll = {.call = call};
    for (int64_t item = 0; item < conv->batch * conv->groups; item++) {
        const void *image = nn_at(dtype, conv->x, item * conv->channels * window->input_count);
        product.c = nn_at(dtype, sums, item % conv->groups * conv->filters * conv->depth);
        for (int64_t first = 0; first < positions; first += piece) {
            product.depth = product.b.stride = std_min(piece, positions - first);
            product.a.data = nn_at(dtype, gradient, item * conv->filters * positions + first);
            STD_TRY(nn_window_unfold(&poll, window, dtype, image, conv->channels, first,
                                     product.depth, columns));
            STD_TRY(nn_multiply(call, &product));
            STD_TRY(poll_after(&poll, nn_product_work(&product)));
        }
    }
    return OPH_OK;
}

/* `x_grad` and `w_grad` start as zeros, or are NULL. */
static oph_code add_to_both(oph_call *call, void *x_grad, void *w_grad) {
    nn_convolution conv;
    const void *gradient;
    STD_TRY(nn_convolution_read(call, oph_input(call, X), oph_input(call, W), &conv));
    STD_TRY(nn_read(call, oph_input(call, X), &conv.x));
    STD_TRY(nn_read(call, oph_input(call, W), &conv.weights));
    STD_TRY(nn_read(call, oph_input(call, CONV_GRADIENT), &gradient));
    if (x_grad) STD_TRY(nn_convolve_backwards(call, &conv, gradient, x_grad));
    return w_grad ? add_to_weights(call, &conv, gradient, w_grad) : OPH_OK;
}

oph_code grad_conv(oph_call *call) {
    const oph_tensor *x = oph_input(call, X), *gradient = oph_input(call, CONV_GRADIENT);
    void *x_grad, *w_grad;
    STD_TRY(grad_zeros(call, oph_output(call, X), &x_grad));
    STD_TRY(grad_zeros(call, oph_output(call, W), &w_grad));
    if (oph_count(x) > 0 && oph_count(gradient) > 0) STD_TRY(add_to_both(call, x_grad, w_grad));
    nn_commit(oph_output(call, X), x_grad);
    nn_commit(oph_output(call, W), w_grad);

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
    STD_TRY(nn_pool_divisors(call, &window, oph_int_attribute(call, NN_COUNT_INCLUDE_PAD),
                             work.dtype, divisors->data));
    const oph_tensor *shares =
        grad_make(&work, gradient, &grad_rule_over_b, (grad_terms){.g = gradient, .b = divisors});
    STD_TRY(work.code);
    /* Every tap of a position gets the same share. */
    for (int64_t image = 0, channels = x->shape[1]; image < x->shape[0]; image++) {
        const void *data = nn_at(work.dtype, shares->data, image * channels * positions);
        STD_TRY(nn_window_fold(&work.poll, &window, work.dtype,
                               (nn_columns){data, channels, 0, positions, 0, positions},
                               nn_at(work.dtype, sums, image * channels * window.input_count)));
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
    poller poll = {.call = call};
    for (int64_t i = 0, count = oph_count(indices), size = oph_count(result); i < count; i++) {
        STD_TRY(poll_after(&poll, STD_INDEXED_WORK));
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
