/* The geometry of a window that slides over an image [batch, channels, spatial axes...], which
 * convolution and pooling share.
 *
 * A plane is one channel of one image. A tap is one element of the kernel, a position one element
 * of an output plane; both are numbered in row-major order. A line is the positions that differ
 * only on the last axis. */
#ifndef STD_NN_WINDOW_H
#define STD_NN_WINDOW_H

#include "operand.h"

/* The signature of every op with a window begins with these attributes. */
enum { NN_AUTO_PAD, NN_KERNEL_SHAPE, NN_PADS, NN_STRIDES, NN_WINDOW_ATTRIBUTES };

/* What those attributes leave open. */
typedef struct nn_window_options {
    const oph_attribute *dilations; /* or NULL */
    bool ceil_mode;
    const oph_dim *kernel; /* the spatial dimensions of the weights, or NULL */
} nn_window_options;

/* Tap t of position p reads the input at p * stride + t * dilation - pad_before. */
typedef struct nn_axis {
    oph_dim input, output, kernel;
    int64_t stride, dilation, pad_before, pad_after;
} nn_axis;

typedef struct nn_window {
    int32_t rank;
    nn_axis axes[OPH_MAX_RANK - 2];
    int64_t input_count, output_count, tap_count; /* of a plane; only in `compute` */
} nn_window;

/* Checks the attributes against an image whose rank is known, and works out the window. In `infer`
 * an axis's output is unknown unless its input and kernel are known, or it keeps its size. */
oph_code nn_window_read(oph_call *call, int32_t rank, const oph_dim *dims,
                        nn_window_options options, nn_window *out_window);

/* ---- The steps of nn_window_read, for an op that finds its sizes in another way ---- */

/* The choices of `auto_pad`. */
typedef int32_t nn_padding;
enum { NN_EXPLICIT, NN_SAME_UPPER, NN_SAME_LOWER, NN_VALID };

/* Leaves each axis's output unknown, and its pads as `pads` has them. */
oph_code nn_window_read_axes(oph_call *call, int32_t rank, const oph_dim *dims,
                             nn_window_options options, nn_window *out_window,
                             nn_padding *out_padding);

/* Divides a total between the ends of an axis. An odd one goes before, but for NN_SAME_UPPER. */
void nn_axis_share_padding(nn_axis *axis, nn_padding padding, int64_t total);

/* Fills in the counts of a plane. */
void nn_window_count(nn_window *window);

/* Checks that a list is NULL or empty, or has `per_axis` values from `least` for each axis. */
oph_code nn_check_list(oph_call *call, const oph_attribute *list, int32_t rank, int32_t per_axis,
                       int64_t least);

static inline int64_t nn_item_or(const oph_attribute *list, int64_t index, int64_t absent) {
    return list && list->count > 0 ? list->ints[index] : absent;
}

/* How many places of the input the taps of one position span. */
static inline int64_t nn_axis_reach(const nn_axis *axis) {
    return (axis->kernel - 1) * axis->dilation + 1;
}

/* ---- Using a window ---- */

/* Sets an output's shape to [batch, channels, the window's positions...]. */
oph_code nn_window_set_output(oph_call *call, int64_t output, const nn_window *window,
                              oph_dim batch, oph_dim channels);

/* Of `count` places first, first + step and so on, those in [begin, end) lie inside [0, size). */
typedef struct nn_span {
    int64_t begin, end;
} nn_span;
nn_span nn_span_inside(int64_t first, int64_t step, int64_t count, int64_t size);

/* im2col: writes [channels * taps, count], which is what each tap of each plane of `image` reads at
 * the positions from `first`. Padding is zero bytes. */
POLL_RESULT oph_code nn_window_unfold(poller *poll, const nn_window *window, oph_dtype dtype,
                                      const void *image, int64_t channels, int64_t first,
                                      int64_t count, void *columns);

/* Columns as nn_window_unfold writes them, but with any distance between the rows of two taps and
 * of two channels. */
typedef struct nn_columns {
    const void *data;
    int64_t channels, first, count;
    int64_t tap_stride, channel_stride;
} nn_columns;

/* The reverse of nn_window_unfold: adds each element to the place in `image` that it stands for. */
POLL_RESULT oph_code nn_window_fold(poller *poll, const nn_window *window, oph_dtype dtype,
                                    nn_columns from, void *image);

#endif
