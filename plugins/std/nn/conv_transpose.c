/* ConvTranspose: the reverse of the convolution whose image has the shape of Y, and whose output
 * that of X. A product gives the unfolded form of that image, which is then folded into Y. */
#include <inttypes.h>

#include "conv.h"
#include "ops.h"
#include "product.h"

enum { X, W, B };
enum { OUTPUT_PADDING = NN_CONV_GROUP + 1, OUTPUT_SHAPE };

/* ---- Shapes ---- */

/* Makes the axis that was read for X into that of the reversed convolution. */
static oph_code reverse_axis(oph_call *call, nn_padding padding, int32_t index, nn_axis *axis) {
    oph_dim wanted = nn_item_or(call->attributes[OUTPUT_SHAPE], index, OPH_DIM_UNKNOWN);
    const bool is_same =
        wanted == OPH_DIM_UNKNOWN && (padding == NN_SAME_UPPER || padding == NN_SAME_LOWER);
    axis->output = axis->input;
    axis->input = is_same && axis->stride == 1 ? axis->output : wanted;
    if (!oph_dim_is_known(axis->output) || !oph_dim_is_known(axis->kernel)) return OPH_OK;

    const int64_t extra = nn_item_or(call->attributes[OUTPUT_PADDING], index, 0);
    oph_dim full;
    STD_TRY(std_dim_multiply(call, axis->output, axis->stride, &full));
    STD_TRY(std_dim_add(call, full, nn_axis_reach(axis) + extra, &full));
    full -= axis->stride;
    /* SAME only crops, as in ONNX's shape inference, so a window below the stride gives less. */
    if (is_same) axis->input = wanted = std_min(axis->output * axis->stride, std_max(full, 0));
    if (wanted != OPH_DIM_UNKNOWN) {
        nn_axis_share_padding(axis, padding, full > wanted ? full - wanted : 0);
        return OPH_OK;
    }
    axis->input = full - axis->pad_before - axis->pad_after;
    if (axis->input >= 0) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "the result would have size %" PRId64 " on axis %d: \"pads\" crops too much",
                    axis->input, index + 2);
}

static oph_code read_window(oph_call *call, int32_t rank, const oph_dim *dims,
                            const oph_dim *kernel, nn_window *window) {
    const nn_window_options options = {call->attributes[NN_CONV_DILATIONS], .kernel = kernel};
    nn_padding padding;
    STD_TRY(nn_window_read_axes(call, rank, dims, options, window, &padding));
    STD_TRY(nn_check_list(call, call->attributes[OUTPUT_PADDING], window->rank, 1, 0));
    STD_TRY(nn_check_list(call, call->attributes[OUTPUT_SHAPE], window->rank, 1, 0));
    for (int32_t i = 0; i < window->rank; i++)
        STD_TRY(reverse_axis(call, padding, i, &window->axes[i]));
    nn_window_count(window);
    return OPH_OK;
}

static oph_code count_filters(oph_call *call, const oph_type *x, const oph_type *w,
                              oph_dim *out_filters) {
    const int64_t groups = oph_int_attribute(call, NN_CONV_GROUP);
    if (std_dims_differ(x->dims[1], w->dims[0])) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"X\" has %" PRId64 " channels, but \"W\" of shape %s takes %" PRId64,
                        x->dims[1], oph_shape_text(call, w->rank, w->dims), w->dims[0]);
    }
    if (oph_dim_is_known(w->dims[0]) && w->dims[0] % groups != 0) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"W\" takes %" PRId64 " channels, which \"group\" %" PRId64 " must divide",
                        w->dims[0], groups);
    }
    STD_TRY(std_dim_multiply(call, w->dims[1], groups, out_filters));
    return nn_conv_check_bias(call, *out_filters);
}

oph_code nn_conv_transpose_infer(oph_call *call) {
    const oph_type *x = oph_input_type(call, X), *w = oph_input_type(call, W);
    STD_TRY(nn_conv_infer_rank(call));
    if (x->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    nn_window window;
    STD_TRY(read_window(call, x->rank, x->dims, w->rank > 2 ? w->dims + 2 : NULL, &window));
    oph_dim dims[OPH_MAX_RANK] = {x->dims[0], OPH_DIM_UNKNOWN};
    if (w->rank != OPH_RANK_UNKNOWN) STD_TRY(count_filters(call, x, w, &dims[1]));
    for (int32_t i = 0; i < window.rank; i++) dims[i + 2] = window.axes[i].input;
    return std_set_output_shape(call, 0, x->rank, dims);
}

/* ---- The kernel ---- */

oph_code nn_conv_transpose(oph_call *call) {
    const oph_tensor *x = oph_input(call, X), *w = oph_input(call, W), *y = oph_output(call, 0);
    if (oph_count(y) == 0) return OPH_OK;
    nn_convolution reversed = nn_convolution_of(call, x, w);
    STD_TRY(read_window(call, x->rank, x->shape, w->shape + 2, &reversed.window));
    const void *input, *bias;
    void *result;
    STD_TRY(nn_read(call, x, &input));
    STD_TRY(nn_read(call, w, &reversed.weights));
    STD_TRY(nn_read(call, oph_input(call, B), &bias));
    STD_TRY(nn_draft(call, y, &result));
    STD_TRY(nn_fill_with_bias(call, y, bias, result));
    if (oph_count(x) > 0) STD_TRY(nn_convolve_backwards(call, &reversed, input, result));
    nn_commit(y, result);
    return OPH_OK;
}
