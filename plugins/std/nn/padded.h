/* float32 planes with their padding written out, so that the vector kernels need no bounds: every
 * tap of every position is then at a fixed offset. */
#ifndef STD_NN_PADDED_H
#define STD_NN_PADDED_H

#include "simd/level.h"
#include "window.h"

typedef struct nn_padded {
    const nn_window *window;
    int64_t count;              /* of a padded plane */
    const int64_t *row_starts;  /* where each row of the input goes */
    const int64_t *line_starts; /* where the first tap of each line's first position lies */
    int64_t line_count;
    const int64_t *offsets; /* from the first tap to each tap of each channel */
} nn_padded;

/* Whether this level has the kernels, and the padding would not dwarf the image. */
bool nn_padded_suits(const nn_window *window, oph_dtype dtype);

/* Makes the tables in scratch memory, for a window that spans `channels` planes. */
oph_code nn_padded_create(oph_call *call, const nn_window *window, int64_t channels,
                          nn_padded *out_padded);

/* Writes a plane's own elements, and leaves the padding as it is. */
void nn_padded_copy(const nn_padded *padded, const float *plane, float *padded_plane);

/* A slide over every line and the taps of one channel, which lacks only its data. */
simd_slide nn_padded_slide(const nn_padded *padded);

/* Runs a slide, in pieces if it is long. */
POLL_RESULT oph_code nn_slide(poller *poll, const simd_slide *slide);

#endif
