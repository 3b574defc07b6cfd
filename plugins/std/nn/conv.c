/* Conv: its shapes, the choice of a path, and the general path through unfolded images. */
#include "conv.h"

#include <inttypes.h>

#include "basic/elements.h"
#include "ops.h"
#include "product.h"
#include "slide.h"

enum { X, W, B };

static oph_code check_bias(oph_call *call, const oph_type *bias, oph_dim filters) {
    if (bias && bias->rank == 1 && std_dims_differ(bias->dims[0], filters)) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"B\" has %" PRId64 " elements, but \"W\" has %" PRId64 " filters",
                        bias->dims[0], filters);
    }
    return OPH_OK;
}

oph_code nn_conv_check_bias(oph_call *call, oph_dim filters) {
    return check_bias(call, oph_input_type(call, B), filters);
}

static oph_code check_channels(oph_call *call, const oph_type *x, const oph_type *w) {
    const int64_t groups = oph_int_attribute(call, NN_CONV_GROUP);
    oph_dim channels;
    STD_TRY(std_dim_multiply(call, w->dims[1], groups, &channels));
    if (std_dims_differ(x->dims[1], channels)) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"X\" has %" PRId64 " channels, but \"W\" of shape %s takes %" PRId64
                        " when \"group\" is %" PRId64,
                        x->dims[1], oph_shape_text(call, w->rank, w->dims), channels, groups);
    }
    if (oph_dim_is_known(w->dims[0]) && w->dims[0] % groups != 0) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"W\" has %" PRId64 " filters, which \"group\" %" PRId64 " must divide",
                        w->dims[0], groups);
    }
    return OPH_OK;
}

static oph_code check_ranks(oph_call *call, const oph_type *x, const oph_type *w) {
    if (oph_int_attribute(call, NN_CONV_GROUP) < 1) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"group\" is %" PRId64 ", but must be positive",
                        oph_int_attribute(call, NN_CONV_GROUP));
    }
    if (x->rank != OPH_RANK_UNKNOWN && w->rank != OPH_RANK_UNKNOWN && w->rank != x->rank) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"X\" has shape %s and \"W\" has %s, but their ranks must be equal",
                        oph_shape_text(call, x->rank, x->dims),
                        oph_shape_text(call, w->rank, w->dims));
    }
    return OPH_OK;
}

oph_code nn_conv_infer_rank(oph_call *call) {
    const oph_type *x = oph_input_type(call, X), *w = oph_input_type(call, W);
    STD_TRY(check_ranks(call, x, w));
    if (x->rank != OPH_RANK_UNKNOWN || w->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    return std_set_output_rank(call, 0, w->rank);
}

oph_code nn_conv_shape(oph_call *call, const oph_type *x, const oph_type *w, const oph_type *bias,
                       std_shape *out_shape) {
    out_shape->rank = x->rank == OPH_RANK_UNKNOWN ? w->rank : x->rank;
    for (int32_t i = 0; i < OPH_MAX_RANK; i++) out_shape->dims[i] = OPH_DIM_UNKNOWN;
    STD_TRY(check_ranks(call, x, w));
    if (x->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    nn_window window;
    const nn_window_options options = {.dilations = call->attributes[NN_CONV_DILATIONS],
                                       .kernel = w->rank > 2 ? w->dims + 2 : NULL};
    STD_TRY(nn_window_read(call, x->rank, x->dims, options, &window));
    out_shape->dims[0] = x->dims[0];
    for (int32_t i = 0; i < window.rank; i++) out_shape->dims[i + 2] = window.axes[i].output;
    if (w->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    out_shape->dims[1] = w->dims[0];
    STD_TRY(check_channels(call, x, w));
    return check_bias(call, bias, w->dims[0]);
}

oph_code nn_conv_infer_of(oph_call *call, const oph_type *x, const oph_type *w,
                          const oph_type *bias) {
    std_shape shape;
    STD_TRY(nn_conv_shape(call, x, w, bias, &shape));
    if (shape.rank == OPH_RANK_UNKNOWN) return OPH_OK;
    return std_set_output_shape(call, 0, shape.rank, shape.dims);
}

oph_code nn_conv_infer(oph_call *call) {
    return nn_conv_infer_of(call, oph_input_type(call, X), oph_input_type(call, W),
                            oph_input_type(call, B));
}

static bool is_widened(const oph_tensor *weights) {
    return weights->dtype != nn_working_dtype(weights->dtype);
}

/* The blob has the weights in Winograd's form, if that suits them; and then in float32, if they are
 * narrower. So that of float32 weights is the first alone. */
oph_code nn_conv_prepare(oph_call *call, int64_t input, const oph_tensor *value) {
    if (input != W) return OPH_OK;
    const int64_t transformed = nn_winograd_count(call, value);
    const int64_t widened = is_widened(value) ? oph_count(value) : 0;
    if (transformed + widened == 0) return OPH_OK;
    float *blob = oph_allocate_prepared(call, (uint64_t)(transformed + widened) * sizeof(float));
    if (!blob) return OPH_FAILED;
    if (widened) std_convert(value->dtype, value->data, OPH_FLOAT32, blob + transformed, widened);
    if (transformed)
        nn_winograd_transform(widened ? blob + transformed : value->data, value->shape[0],
                              value->shape[1], blob);
    return OPH_OK;
}

nn_convolution nn_convolution_of(oph_call *call, const oph_tensor *x, const oph_tensor *weights) {
    const int64_t groups = oph_int_attribute(call, NN_CONV_GROUP);
    return (nn_convolution){.dtype = nn_working_dtype(x->dtype),
                            .batch = x->shape[0],
                            .groups = groups,
                            .channels = weights->shape[1],
                            .filters = weights->shape[0] / groups,
                            .depth = std_product(weights->shape, 1, weights->rank)};
}

oph_code nn_convolution_read(oph_call *call, const oph_tensor *x, const oph_tensor *weights,
                             nn_convolution *out_convolution) {
    *out_convolution = nn_convolution_of(call, x, weights);
    const nn_window_options options = {.dilations = call->attributes[NN_CONV_DILATIONS],
                                       .kernel = weights->shape + 2};
    return nn_window_read(call, x->rank, x->shape, options, &out_convolution->window);
}

int64_t nn_convolution_piece(const nn_convolution *convolution) {
    enum { PIECE_ELEMENTS = 1 << 16, LEAST_POSITIONS = 256, MOST_ELEMENTS = 1 << 24 };
    const int64_t depth = std_max(convolution->depth, 1);
    const int64_t least = std_min(LEAST_POSITIONS, nn_divide_up(MOST_ELEMENTS, depth));
    return std_min(convolution->window.output_count, std_max(PIECE_ELEMENTS / depth, least));
}

typedef struct bias_job {
    oph_dtype dtype;
    const void *bias;
    void *draft;
    int64_t filters, positions;
} bias_job;

static void fill_with_bias(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const bias_job *job = context;
    const oph_dtype dtype = job->dtype;
    for (int64_t plane = begin / job->positions; begin < end; plane++) {
        const int64_t next = std_min((plane + 1) * job->positions, end);
        std_fill(nn_at(dtype, job->draft, begin),
                 job->bias ? nn_at(dtype, job->bias, plane % job->filters) : std_zero(dtype),
                 next - begin, oph_dtype_size(dtype));
        begin = next;
    }
}

oph_code nn_fill_with_bias(oph_call *call, const oph_tensor *y, const void *bias, void *draft) {
    bias_job job = {nn_working_dtype(y->dtype), bias, draft, y->shape[1],
                    std_product(y->shape, 2, y->rank)};
    return polled_for(call, oph_count(y), oph_dtype_size(job.dtype), fill_with_bias, &job);
}

/* Adds each group's weights, times its unfolded channels, to the output. */
static oph_code add_unfolded(oph_call *call, const nn_convolution *convolution) {
    const nn_window *window = &convolution->window;
    const oph_dtype dtype = convolution->dtype;
    const int64_t piece = nn_convolution_piece(convolution), positions = window->output_count;
    void *columns = nn_scratch(call, dtype, convolution->depth, piece);
    if (!columns) return OPH_FAILED;
    nn_product product = {.dtype = dtype,
                          .rows = convolution->filters,
                          .depth = convolution->depth,
                          .a.stride = convolution->depth,
                          .b.data = columns,
                          .c_stride = positions,
                          .accumulate = true};
    poller poll = {.call = call};
    for (int64_t item = 0; item < convolution->batch * convolution->groups; item++) {
        const int64_t filter = item % convolution->groups * convolution->filters;
        const void *x =
            nn_at(dtype, convolution->x, item * convolution->channels * window->input_count);
        product.a.data = nn_at(dtype, convolution->weights, filter * convolution->depth);
        for (int64_t first = 0; first < positions; first += piece) {
            product.columns = product.b.stride = std_min(piece, positions - first);
            product.c = nn_at(dtype, convolution->y, item * product.rows * positions + first);
            STD_TRY(nn_window_unfold(&poll, window, dtype, x, convolution->channels, first,
                                     product.columns, columns));
            STD_TRY(nn_multiply(call, &product));
            STD_TRY(poll_after(&poll, nn_product_work(&product)));
        }
    }
    return OPH_OK;
}

oph_code nn_convolve_backwards(oph_call *call, const nn_convolution *convolution, const void *y,
                               void *x) {
    const nn_window *window = &convolution->window;
    const oph_dtype dtype = convolution->dtype;
    const int64_t piece = nn_convolution_piece(convolution), positions = window->output_count;
    nn_product product = {.dtype = dtype,
                          .rows = convolution->depth,
                          .depth = convolution->filters,
                          .a = {.stride = convolution->depth, .transposed = true},
                          .b.stride = positions,
                          .c = nn_scratch(call, dtype, convolution->depth, piece)};
    if (!product.c) return OPH_FAILED;
    poller poll = {.call = call};
    for (int64_t item = 0; item < convolution->batch * convolution->groups; item++) {
        const int64_t filter = item % convolution->groups * convolution->filters;
        void *image = nn_at(dtype, x, item * convolution->channels * window->input_count);
        product.a.data = nn_at(dtype, convolution->weights, filter * convolution->depth);
        for (int64_t first = 0; first < positions; first += piece) {
            const int64_t count = product.columns = product.c_stride =
                std_min(piece, positions - first);
            product.b.data = nn_at(dtype, y, item * convolution->filters * positions + first);
            STD_TRY(nn_multiply(call, &product));
            const nn_columns columns = {
                product.c, convolution->channels, first,
                count,     .tap_stride = count,   .channel_stride = window->tap_count * count};
            STD_TRY(nn_window_fold(&poll, window, dtype, columns, image));
            STD_TRY(poll_after(&poll, nn_product_work(&product)));
        }
    }
    return OPH_OK;
}

static oph_code convolve_unfolded(oph_call *call, const nn_convolution *convolution,
                                  const void *bias) {
    const int64_t shape[] = {convolution->batch, convolution->groups * convolution->filters,
                             convolution->window.output_count};
    const oph_tensor y = {.dtype = convolution->dtype, .rank = 3, .shape = shape};
    STD_TRY(nn_fill_with_bias(call, &y, bias, convolution->y));
    if (convolution->channels == 0 || convolution->window.input_count == 0) return OPH_OK;
    return add_unfolded(call, convolution);
}

static oph_code finish_images(oph_call *call, const nn_convolution *convolution) {
    const int64_t filters = convolution->groups * convolution->filters;
    const int64_t positions = convolution->window.output_count, count = filters * positions;
    poller poll = {.call = call};
    for (int64_t first = 0; first < convolution->batch * count; first += count) {
        STD_TRY(nn_finish(call, simd_epilogue_at(convolution->epilogue, 0, first),
                          (float *)convolution->y + first, filters, positions, positions));
        STD_TRY(poll_after(&poll, STD_INDEXED_WORK + 4 * count));
    }
    return OPH_OK;
}

/* Images of one pixel are the rows of a single product. */
static oph_code convolve_pixels(oph_call *call, const nn_convolution *convolution) {
    const int64_t channels = convolution->channels, filters = convolution->filters;
    STD_TRY(nn_multiply(
        call,
        &(nn_product){OPH_FLOAT32, convolution->batch, filters, channels,
                      .a = {.data = convolution->x, .stride = channels},
                      .b = {.data = convolution->weights, .stride = channels, .transposed = true},
                      .c = convolution->y, .c_stride = filters}));
    return finish_images(call, convolution);
}

oph_code nn_convolve_float32(oph_call *call, const nn_convolution *convolution,
                             const float *transformed) {
    nn_volume volume;
    if (convolution->channels == 0 || !nn_volume_of(&convolution->window, &volume)) {
        STD_TRY(convolve_unfolded(call, convolution, NULL));
        return finish_images(call, convolution);
    }
    if (convolution->channels == 1 && convolution->filters == 1 && nn_slide_suits(&volume)) {
        return nn_slide(call, &(nn_sliding){.volume = &volume,
                                            .x = convolution->x,
                                            .y = convolution->y,
                                            .plane_count = convolution->batch * convolution->groups,
                                            .weights = convolution->weights,
                                            .channels = convolution->groups,
                                            .epilogue = convolution->epilogue});
    }
    if (convolution->batch > 1 && convolution->groups == 1 &&
        nn_axis_is_unit(&volume.axes[NN_COLUMNS]))
        return convolve_pixels(call, convolution);
    if (nn_regions_suit(convolution, &volume))
        return nn_convolve_by_regions(call, convolution, &volume);
    bool done = false;
    if (transformed) STD_TRY(nn_convolve_by_winograd(call, convolution, transformed, &done));
    return done ? OPH_OK : nn_convolve_by_panels(call, convolution, &volume);
}

oph_code nn_conv(oph_call *call) {
    const oph_tensor *x = oph_input(call, X), *w = oph_input(call, W), *y = oph_output(call, 0);
    if (oph_count(y) == 0) return OPH_OK;
    nn_convolution convolution;
    const void *bias;
    STD_TRY(nn_convolution_read(call, x, w, &convolution));
    STD_TRY(nn_read(call, x, &convolution.x));
    const float *blob = call->prepared[W];
    const int64_t transformed = blob ? nn_winograd_count(call, w) : 0;
    if (blob && is_widened(w))
        convolution.weights = blob + transformed;
    else
        STD_TRY(nn_read(call, w, &convolution.weights));
    STD_TRY(nn_read(call, oph_input(call, B), &bias));
    STD_TRY(nn_draft(call, y, &convolution.y));
    if (convolution.dtype == OPH_FLOAT32) {
        convolution.epilogue.shift = bias;
        STD_TRY(nn_convolve_float32(call, &convolution, transformed ? blob : NULL));
    } else {
        STD_TRY(convolve_unfolded(call, &convolution, bias));
    }
    nn_commit(y, convolution.y);
    return OPH_OK;
}
