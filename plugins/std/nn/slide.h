/* Windows over each float32 plane by itself, on a vector level: depthwise convolution and pooling.
 */
#ifndef STD_NN_SLIDE_H
#define STD_NN_SLIDE_H

#include "volume.h"

typedef struct nn_sliding {
    const nn_volume *volume;
    const float *x;
    float *y;
    int64_t plane_count;
    const float *weights;   /* [channels, taps]; NULL takes the largest element of each window */
    int64_t channels;       /* of an image; zero if all planes have the same weights */
    simd_epilogue epilogue; /* its rows are the channels */
    const float *divisors;  /* for each position, or NULL */
} nn_sliding;

bool nn_slide_suits(const nn_volume *volume);

/* Whether nn_slide takes the window by the level's `stencil`. */
bool nn_stencil_suits(const nn_volume *volume, bool weighs);

POLL_RESULT oph_code nn_slide(oph_call *call, const nn_sliding *sliding);

#endif
