/* A convolution, as all its paths see it. */
#ifndef STD_NN_CONV_H
#define STD_NN_CONV_H

#include "volume.h"

/* Conv's attributes after those of the window. */
enum { NN_CONV_DILATIONS = NN_WINDOW_ATTRIBUTES, NN_CONV_GROUP };

typedef struct nn_convolution {
    nn_window window;
    oph_dtype dtype; /* the working type */
    int64_t batch, groups;
    int64_t channels, filters; /* of one group */
    int64_t depth;             /* of one filter: its channels times its taps */
    const void *x, *weights;
    void *y;
    simd_epilogue epilogue; /* for float32; its rows are the filters of one image */
} nn_convolution;

/* In `infer`: checks the group and the ranks of X and W; and B's size. */
oph_code nn_conv_infer_rank(oph_call *call);
oph_code nn_conv_check_bias(oph_call *call, oph_dim filters);

/* Conv's shape function, for an op that has its attributes, and its inputs at any positions. */
oph_code nn_conv_infer_of(oph_call *call, const oph_type *x, const oph_type *w,
                          const oph_type *bias);

/* The shape that it would give the output, whose rank may be unknown. */
oph_code nn_conv_shape(oph_call *call, const oph_type *x, const oph_type *w, const oph_type *bias,
                       std_shape *out_shape);

/* All but the window and the data, for an image and weights that passed `infer`. */
nn_convolution nn_convolution_of(oph_call *call, const oph_tensor *x, const oph_tensor *weights);

/* That, with Conv's window. */
oph_code nn_convolution_read(oph_call *call, const oph_tensor *x, const oph_tensor *weights,
                             nn_convolution *out_convolution);

/* How many positions to unfold at a time. */
int64_t nn_convolution_piece(const nn_convolution *convolution);

/* Sets each plane in the draft of `y` to its channel's bias, or to zero if there is none. */
POLL_RESULT oph_code nn_fill_with_bias(oph_call *call, const oph_tensor *y, const void *bias,
                                       void *draft);

/* Adds to each element of `x` those of `y` that it feeds, times the weights between them. Neither
 * is empty. */
oph_code nn_convolve_backwards(oph_call *call, const nn_convolution *convolution, const void *y,
                               void *x);

/* Computes a float32 `y` that is not empty, with its epilogue. `transformed` is from
 * nn_winograd_transform, or NULL. */
oph_code nn_convolve_float32(oph_call *call, const nn_convolution *convolution,
                             const float *transformed);

/* ---- Its paths on a vector level, for an image that is not empty ---- */

/* As a product of the weights, where they lie, and panels that are unfolded on the way. */
oph_code nn_convolve_by_panels(oph_call *call, const nn_convolution *convolution,
                               const nn_volume *volume);

/* Whether the taps are so far apart that many read only padding, for whole regions of positions. */
bool nn_regions_suit(const nn_convolution *convolution, const nn_volume *volume);

/* By panels, for each such region with its own taps. */
oph_code nn_convolve_by_regions(oph_call *call, const nn_convolution *convolution,
                                const nn_volume *volume);

/* How many floats the transformed weights take, or zero if Winograd's method does not suit them or
 * the attributes. */
int64_t nn_winograd_count(oph_call *call, const oph_tensor *weights);
void nn_winograd_transform(const float *weights, int64_t filters, int64_t channels,
                           float *transformed);

/* Leaves the work undone if the image is too small for it to pay, or if it meets a number that is
 * not finite, which it would spread to other windows. */
oph_code nn_convolve_by_winograd(oph_call *call, const nn_convolution *convolution,
                                 const float *transformed, bool *out_done);

#endif
