/* Reads a window's attributes, and works out its sizes. */
#include "window.h"

#include <inttypes.h>

static const char *const paddings[] = {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", NULL};

/* ---- Attributes ---- */

/* The upper limit keeps the product of two such numbers far from overflow. */
oph_code nn_check_list(oph_call *call, const oph_attribute *list, int32_t rank, int32_t per_axis,
                       int64_t least) {
    if (!list || list->count == 0) return OPH_OK;
    if (list->count != (int64_t)rank * per_axis) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"%s\" has %" PRId64 " values, but needs %d: \"X\" has %d spatial %s",
                        list->name, list->count, rank * per_axis, rank,
                        rank == 1 ? "axis" : "axes");
    }
    for (int64_t i = 0; i < list->count; i++) {
        if (list->ints[i] >= least && list->ints[i] <= INT32_MAX) continue;
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"%s\" holds %" PRId64 ", but its values must be from %" PRId64 " to %d",
                        list->name, list->ints[i], least, INT32_MAX);
    }
    return OPH_OK;
}

static oph_code read_kernel(oph_call *call, const oph_dim *weights, int32_t index,
                            oph_dim *out_size) {
    const oph_dim stated = nn_item_or(call->attributes[NN_KERNEL_SHAPE], index, OPH_DIM_UNKNOWN);
    *out_size = stated;
    if (!weights || !oph_dim_is_known(weights[index])) return OPH_OK;
    *out_size = weights[index];
    if (std_dims_differ(stated, weights[index])) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"kernel_shape\" has %" PRId64 " for axis %d, but \"W\" has %" PRId64,
                        stated, index + 2, weights[index]);
    }
    if (weights[index] >= 1 && weights[index] <= INT32_MAX) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "\"W\" has %" PRId64 " on axis %d, but a kernel's size must be from 1 to %d",
                    weights[index], index + 2, INT32_MAX);
}

/* ---- Sizes ---- */

void nn_axis_share_padding(nn_axis *axis, nn_padding padding, int64_t total) {
    axis->pad_before = padding == NN_SAME_UPPER ? total / 2 : total - total / 2;
    axis->pad_after = total - axis->pad_before;
}

static void pad_to_same_size(nn_axis *axis, nn_padding padding) {
    if (!oph_dim_is_known(axis->input)) {
        axis->output = axis->stride == 1 ? axis->input : OPH_DIM_UNKNOWN;
        return;
    }
    axis->output = nn_divide_up(axis->input, axis->stride);
    if (!oph_dim_is_known(axis->kernel)) return;
    const int64_t last_start = (axis->output - 1) * axis->stride;
    const int64_t total = std_max(0, nn_axis_reach(axis) - (axis->input - last_start));
    nn_axis_share_padding(axis, padding, total);
}

static oph_code count_positions(oph_call *call, nn_axis *axis, int32_t index, bool ceil_mode) {
    if (!oph_dim_is_known(axis->kernel)) return OPH_OK;
    const int64_t pads = axis->pad_before + axis->pad_after, reach = nn_axis_reach(axis);
    if (!oph_dim_is_known(axis->input)) {
        if (axis->stride == 1 && pads == reach - 1) axis->output = axis->input;
        return OPH_OK;
    }
    oph_dim room;
    STD_TRY(std_dim_add(call, axis->input, pads + (ceil_mode ? axis->stride - 1 : 0), &room));
    if (room < reach) {
        axis->output = 0;
        if (axis->input == 0) return OPH_OK;
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "the window spans %" PRId64 " on axis %d, but \"X\" has only %" PRId64
                        " there, padding included",
                        reach, index + 2, axis->input + pads);
    }
    axis->output = (room - reach) / axis->stride + 1;
    /* Rounding up must not add a window that starts beyond the input. */
    if (ceil_mode && (axis->output - 1) * axis->stride >= axis->input + axis->pad_before)
        axis->output--;
    return OPH_OK;
}

static oph_code check_attributes(oph_call *call, int32_t rank, const oph_attribute *dilations,
                                 nn_padding *out_padding) {
    const oph_attribute *pads = call->attributes[NN_PADS];
    const char *padding = oph_string_attribute(call, NN_AUTO_PAD);
    STD_TRY(std_choose(call, "auto_pad", *padding ? padding : "NOTSET", paddings, out_padding));
    STD_TRY(nn_check_list(call, call->attributes[NN_KERNEL_SHAPE], rank, 1, 1));
    STD_TRY(nn_check_list(call, call->attributes[NN_STRIDES], rank, 1, 1));
    STD_TRY(nn_check_list(call, dilations, rank, 1, 1));
    STD_TRY(nn_check_list(call, pads, rank, 2, 0));
    for (int32_t i = 0; i < 2 * rank && *out_padding != NN_EXPLICIT; i++) {
        if (nn_item_or(pads, i, 0) == 0) continue;
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "it has both \"pads\" and the \"auto_pad\" %s; give one of them", padding);
    }
    return OPH_OK;
}

oph_code nn_window_read_axes(oph_call *call, int32_t rank, const oph_dim *dims,
                             nn_window_options options, nn_window *out_window,
                             nn_padding *out_padding) {
    out_window->rank = 0;
    *out_padding = NN_EXPLICIT;
    if (rank < 3) {
        return oph_fail(
            call, OPH_INVALID_ARGUMENT,
            "\"X\" has shape %s, but needs a batch, channels and a spatial axis or more",
            oph_shape_text(call, rank, dims));
    }
    const int32_t spatial_rank = out_window->rank = rank - 2;
    STD_TRY(check_attributes(call, spatial_rank, options.dilations, out_padding));
    for (int32_t i = 0; i < spatial_rank; i++) {
        nn_axis *axis = &out_window->axes[i];
        *axis = (nn_axis){.input = dims[i + 2],
                          .output = OPH_DIM_UNKNOWN,
                          .stride = nn_item_or(call->attributes[NN_STRIDES], i, 1),
                          .dilation = nn_item_or(options.dilations, i, 1),
                          .pad_before = nn_item_or(call->attributes[NN_PADS], i, 0),
                          .pad_after = nn_item_or(call->attributes[NN_PADS], spatial_rank + i, 0)};
        STD_TRY(read_kernel(call, options.kernel, i, &axis->kernel));
    }
    return OPH_OK;
}

/* Counts that overflow belong to no tensor. A loop over that many taps ends only by a deadline. */
static int64_t saturated_product(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

void nn_window_count(nn_window *window) {
    window->input_count = window->output_count = window->tap_count = 1;
    for (const nn_axis *axis = window->axes; axis < window->axes + window->rank; axis++) {
        window->input_count = saturated_product(window->input_count, axis->input);
        window->output_count = saturated_product(window->output_count, axis->output);
        window->tap_count = saturated_product(window->tap_count, axis->kernel);
    }
}

oph_code nn_window_read(oph_call *call, int32_t rank, const oph_dim *dims,
                        nn_window_options options, nn_window *out_window) {
    nn_padding padding;
    STD_TRY(nn_window_read_axes(call, rank, dims, options, out_window, &padding));
    for (int32_t i = 0; i < out_window->rank; i++) {
        if (padding == NN_SAME_UPPER || padding == NN_SAME_LOWER)
            pad_to_same_size(&out_window->axes[i], padding);
        else
            STD_TRY(count_positions(call, &out_window->axes[i], i, options.ceil_mode));
    }
    nn_window_count(out_window);
    return OPH_OK;
}

oph_code nn_window_set_output(oph_call *call, int64_t output, const nn_window *window,
                              oph_dim batch, oph_dim channels) {
    oph_dim dims[OPH_MAX_RANK] = {batch, channels};
    for (int32_t i = 0; i < window->rank; i++) dims[i + 2] = window->axes[i].output;
    return std_set_output_shape(call, output, window->rank + 2, dims);
}

nn_span nn_span_inside(int64_t first, int64_t step, int64_t count, int64_t size) {
    if (step == 1) { /* spares the divisions */
        const int64_t end = std_max(0, std_min(count, size - first));
        return (nn_span){std_min(end, std_max(0, -first)), end};
    }
    const int64_t end = first < size ? std_min(count, nn_divide_up(size - first, step)) : 0;
    return (nn_span){first < 0 ? std_min(end, nn_divide_up(-first, step)) : 0, end};
}
