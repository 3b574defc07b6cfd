/* The arguments of a recurrent op, which the gradient of LSTM takes too. */
#ifndef CUDA_KERNELS_LAYER_H
#define CUDA_KERNELS_LAYER_H

#include "kernels.h"

enum { X, W, R, B, SEQUENCE_LENS, INITIAL_H, INITIAL_C, P };

struct layer {
    oph_call *call;
    cell_layout layout;
    int64_t batch, directions;
    int64_t state_direction; /* the distance from one direction to the next, in Y too */
    int64_t direction;       /* the one that the functions below are about */
};

/* Reads the sizes, and checks the lengths. A few rows of gates for each row of X then have a size
 * that does not overflow. */
oph_code layer_read(oph_call *call, struct layer *out_layer);

bool layer_runs_backwards(const struct layer *self);

/* The direction's part of an argument whose parts lie `distance` apart; NULL if the argument is
 * absent or empty. */
float *layer_input(const struct layer *self, int64_t input, int64_t distance);
float *layer_output(const struct layer *self, int64_t output, int64_t distance);

/* Copies the lengths to `room`, which holds `batch` of them, or gives NULL if there are none. */
oph_code layer_upload_lengths(const struct layer *self, void *room, const int32_t **out_lengths);

#endif
