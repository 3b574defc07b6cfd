/* A convolution, as its direct and its general path both see it. */
#ifndef STD_NN_CONV_H
#define STD_NN_CONV_H

#include "window.h"

/* Conv's attributes after those of the window. */
enum { NN_CONV_DILATIONS = NN_WINDOW_ATTRIBUTES, NN_CONV_GROUP };

typedef struct nn_convolution {
    nn_window window;
    oph_dtype dtype; /* the working type */
    int64_t batch, groups;
    int64_t channels, filters; /* of one group */
    int64_t depth;             /* of one filter: its channels times its taps */
    const void *x, *weights, *bias;
    const float *packed; /* each group's weights as a [depth, filters] matrix, in place of them */
    void *y;
} nn_convolution;

/* In `infer`: checks the group and the ranks of X and W; and B's size. */
oph_code nn_conv_infer_rank(oph_call *call);
oph_code nn_conv_check_bias(oph_call *call, oph_dim filters);

/* Conv's shape function, for an op that has its attributes, and its inputs at any positions. */
oph_code nn_conv_infer_of(oph_call *call, const oph_type *x, const oph_type *w,
                          const oph_type *bias);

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

/* Convolves with no unfolding, where nn_padded_suits: as a product if the weights are packed, and
 * otherwise one filter at a time. */
oph_code nn_convolve_directly(oph_call *call, const nn_convolution *convolution);

#endif
