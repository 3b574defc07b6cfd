/* ConvInteger and QLinearConv: each group's filters, times its unfolded image.
 *
 * The image is unfolded along all axes but the first. There, taps that lie a whole number of
 * strides apart read the same rows at other offsets, so each remainder is written only once. */
#include "nn/conv.h"

#include "basic/elements.h"
#include "ops.h"
#include "product.h"

/* The inputs of ConvInteger, and those of QLinearConv. */
enum { X, W, X_ZERO, W_ZERO };
enum { Q_X, Q_X_SCALE, Q_X_ZERO, Q_W, Q_W_SCALE, Q_W_ZERO, Q_Y_SCALE, Q_Y_ZERO, Q_BIAS };

static oph_dim filters_of(const oph_type *w) {
    return w->rank > 0 ? w->dims[0] : OPH_DIM_UNKNOWN;
}

oph_code quant_conv_integer_infer(oph_call *call) {
    const oph_type *w = oph_input_type(call, W);
    STD_TRY(nn_conv_infer_of(call, oph_input_type(call, X), w, NULL));
    STD_TRY(quant_check_vector(call, "x_zero_point", X_ZERO, 1));
    return quant_check_vector(call, "w_zero_point", W_ZERO, filters_of(w));
}

oph_code quant_qlinear_conv_infer(oph_call *call) {
    const oph_type *w = oph_input_type(call, Q_W);
    STD_TRY(nn_conv_infer_of(call, oph_input_type(call, Q_X), w, oph_input_type(call, Q_BIAS)));
    STD_TRY(quant_check_vector(call, "x_scale", Q_X_SCALE, 1));
    STD_TRY(quant_check_vector(call, "x_zero_point", Q_X_ZERO, 1));
    STD_TRY(quant_check_vector(call, "w_scale", Q_W_SCALE, filters_of(w)));
    STD_TRY(quant_check_vector(call, "w_zero_point", Q_W_ZERO, filters_of(w)));
    STD_TRY(quant_check_vector(call, "y_scale", Q_Y_SCALE, 1));
    return quant_check_vector(call, "y_zero_point", Q_Y_ZERO, 1);
}

oph_code quant_conv_integer_prepare(oph_call *call, int64_t input, const oph_tensor *value) {
    return input == W ? quant_prepare_rows(call, value) : OPH_OK;
}

oph_code quant_qlinear_conv_prepare(oph_call *call, int64_t input, const oph_tensor *value) {
    return input == Q_W ? quant_prepare_rows(call, value) : OPH_OK;
}

/* ---- Unfolding ---- */

/* A band is the positions at some places of the first axis. */
typedef struct unfolding {
    nn_window window; /* with which the image is unfolded */
    int64_t slab;     /* the positions at one place of the first axis */
    int64_t overhang; /* the further places that the taps of a band reach */
    bool shares_rows; /* the window's first axis has a tap for each remainder */
    const uint8_t *image;
    int64_t first, count; /* the positions to unfold */
    uint8_t *columns;
} unfolding;

static unfolding unfolding_of(const nn_window *window) {
    unfolding self = {.window = *window};
    const nn_axis *axis = &window->axes[0];
    const int64_t reach = nn_axis_reach(axis), remainders = std_min(axis->stride, reach);
    const int64_t overhang = (reach - 1) / axis->stride;
    self.slab = window->output_count / axis->output;
    self.shares_rows = (double)remainders * (double)(axis->output + overhang) <
                       (double)axis->kernel * (double)axis->output;
    if (!self.shares_rows) return self;
    self.overhang = overhang;
    self.window.axes[0].kernel = remainders;
    self.window.axes[0].dilation = 1;
    self.window.axes[0].output += overhang;
    nn_window_count(&self.window);
    return self;
}

static void unfold_channels(void *context, int64_t begin, int64_t end, poller *poll) {
    const unfolding *self = context;
    const nn_window *window = &self->window;
    poll->code = nn_window_unfold(
        poll, window, OPH_UINT8, self->image + begin * window->input_count, end - begin,
        self->first, self->count, self->columns + begin * window->tap_count * self->count);
}

/* Where each tap of each channel of a group starts, in the columns of `count` positions. */
static void find_offsets(const nn_convolution *convolution, const unfolding *self, int64_t count,
                         int64_t *offsets) {
    const nn_axis *axis = &convolution->window.axes[0];
    const int64_t inner = convolution->window.tap_count / axis->kernel;
    for (int64_t channel = 0; channel < convolution->channels; channel++) {
        for (int64_t tap = 0; tap < axis->kernel; tap++) {
            const int64_t place = tap * axis->dilation;
            const int64_t own = self->shares_rows ? place % axis->stride : tap;
            const int64_t shift = self->shares_rows ? place / axis->stride * self->slab : 0;
            for (int64_t i = 0; i < inner; i++)
                *offsets++ = (channel * self->window.tap_count + own * inner + i) * count + shift;
        }
    }
}

/* Whether a window has one tap, which reads each element once. */
static bool is_pointwise(const nn_window *window) {
    bool is = window->tap_count == 1;
    for (int32_t i = 0; i < window->rank; i++) {
        const nn_axis *axis = &window->axes[i];
        is &= axis->stride == 1 && axis->pad_before == 0 && axis->output == axis->input;
    }
    return is;
}

/* ---- Kernels ---- */

static void select_group(const void *context, int64_t group, quant_product *product) {
    const int64_t image_step = *(const int64_t *)context, filter = group * product->rows;
    quant_factor *filters = &product->a;
    filters->packed = std_at(filters->packed, filter, quant_row_bytes(product->depth));
    quant_factor_skip(filters, filter * filters->zero_step, filter * filters->scale_step);
    if (product->row_biases) product->row_biases += filter;
    product->unpacked_b.data += group * image_step;
    product->c = nn_at(product->dtype, product->c, filter * product->c_stride);
}

/* Unfolding pads with zero bytes, so the zero point is first taken to be one by exclusive or, which
 * packing undoes. */
static const uint8_t *recode(const uint8_t *restrict x, uint8_t zero, int64_t count,
                             uint8_t *restrict copy) {
    if (!zero) return x;
    for (int64_t i = 0; i < count; i++) copy[i] = x[i] ^ zero;
    return copy;
}

/* So many places of the first axis that a band's columns stay in the cache. */
static int64_t band_places(const unfolding *self, int64_t rows, int64_t places) {
    enum { BAND_BYTES = 512 << 10, LEAST_POSITIONS = 1024 };
    const int64_t least =
        std_max(nn_divide_up(LEAST_POSITIONS, self->slab), std_min(4 * self->overhang, places));
    return std_min(places, std_max(BAND_BYTES / std_max(rows, 1) / self->slab, least));
}

static oph_code convolve_in_bands(oph_call *call, const nn_convolution *convolution,
                                  const oph_tensor *x, quant_batch *batch, int64_t *image_step) {
    unfolding self = unfolding_of(&convolution->window);
    quant_product *product = &batch->first;
    const int64_t channels = x->shape[1], places = convolution->window.axes[0].output;
    const int64_t rows = channels * self.window.tap_count, band = band_places(&self, rows, places);
    const int64_t image_bytes = channels * self.window.input_count;
    const uint8_t zero = *product->b.zeros;
    int64_t *offsets = std_scratch(call, product->depth, sizeof *offsets);
    uint8_t *copy = std_scratch(call, zero ? image_bytes : 0, 1);
    self.columns = std_scratch(call, rows, (band + self.overhang) * self.slab);
    if (!offsets || !copy || !self.columns) return OPH_OUT_OF_MEMORY;
    const oph_tensor *y = oph_output(call, 0);
    poller poll = {.call = call};
    for (int64_t item = 0; item < convolution->batch; item++) {
        self.image =
            image_bytes ? recode(oph_u8(x) + item * image_bytes, zero, image_bytes, copy) : copy;
        for (int64_t place = 0; place < places; place += band) {
            product->columns = std_min(band, places - place) * self.slab;
            self.first = place * self.slab;
            self.count = product->columns + self.overhang * self.slab;
            STD_TRY(
                polled_for(call, channels,
                           std_min(self.window.tap_count, rows) * (STD_INDEXED_WORK + self.count),
                           unfold_channels, &self));
            find_offsets(convolution, &self, self.count, offsets);
            product->unpacked_b = (quant_matrix){self.columns, self.columns + rows * self.count,
                                                 offsets, product->b.flip ^ zero};
            *image_step = convolution->channels * self.window.tap_count * self.count;
            product->c =
                nn_at(y->dtype, y->data, item * y->shape[1] * product->c_stride + self.first);
            STD_TRY(quant_multiply(call, batch));
            STD_TRY(poll_after(&poll, POLL_THREAD_WORK));
        }
    }
    return OPH_OK;
}

static oph_code convolve_in_place(oph_call *call, const nn_convolution *convolution,
                                  const oph_tensor *x, quant_batch *batch, int64_t *image_step) {
    quant_product *product = &batch->first;
    const oph_tensor *y = oph_output(call, 0);
    const int64_t positions = product->columns = product->c_stride;
    const int64_t *offsets = quant_even_offsets(call, product->depth, positions);
    if (!offsets) return OPH_OUT_OF_MEMORY;
    *image_step = convolution->channels * positions;
    poller poll = {.call = call};
    for (int64_t item = 0; item < convolution->batch; item++) {
        product->unpacked_b = quant_matrix_of(x, offsets);
        product->unpacked_b.data += item * x->shape[1] * positions;
        product->c = nn_at(y->dtype, y->data, item * y->shape[1] * positions);
        STD_TRY(quant_multiply(call, batch));
        STD_TRY(poll_after(&poll, POLL_THREAD_WORK));
    }
    return OPH_OK;
}

/* `product` has the factors' zeros and scales, the packed filters if any, and how to finish. */
static oph_code convolve(oph_call *call, const oph_tensor *x, const oph_tensor *w,
                         quant_product product) {
    const oph_tensor *y = oph_output(call, 0);
    if (oph_count(y) == 0) return OPH_OK;
    nn_convolution convolution;
    STD_TRY(nn_convolution_read(call, x, w, &convolution));
    product.rows = convolution.filters;
    product.depth = convolution.depth;
    product.dtype = y->dtype;
    product.c_stride = convolution.window.output_count;
    if (!product.a.packed)
        STD_TRY(quant_pack_rows(call, w, w->shape[0], product.depth, &product.a.packed));
    int64_t image_step = 0; /* from one group's channels to the next */
    quant_batch batch = {product, convolution.groups, select_group, &image_step, NULL};
    const bool needs_no_copy = is_pointwise(&convolution.window) && oph_count(x) > 0;
    return (needs_no_copy ? convolve_in_place : convolve_in_bands)(call, &convolution, x, &batch,
                                                                   &image_step);
}

oph_code quant_conv_integer(oph_call *call) {
    const oph_tensor *x = oph_input(call, X), *w = oph_input(call, W);
    quant_product product = {.a = quant_factor_of(w->dtype, oph_input(call, W_ZERO)),
                             .b = quant_factor_of(x->dtype, oph_input(call, X_ZERO))};
    product.a.packed = call->prepared[W];
    return convolve(call, x, w, product);
}

oph_code quant_qlinear_conv(oph_call *call) {
    const oph_tensor *x = oph_input(call, Q_X), *w = oph_input(call, Q_W);
    const oph_tensor *bias = oph_input(call, Q_BIAS);
    quant_product product = {.a = quant_factor_of(w->dtype, oph_input(call, Q_W_ZERO)),
                             .b = quant_factor_of(x->dtype, oph_input(call, Q_X_ZERO)),
                             .row_biases = bias ? bias->data : NULL,
                             .c_zero = *oph_u8(oph_input(call, Q_Y_ZERO))};
    product.a.packed = call->prepared[Q_W];
    STD_TRY(quant_set_scales(call, oph_input(call, Q_W_SCALE), oph_input(call, Q_X_SCALE),
                             oph_input(call, Q_Y_SCALE), &product));
    return convolve(call, x, w, product);
}
