/* A window as the vector kernels take it: over exactly three axes, of layers, rows and columns. */
#ifndef STD_NN_VOLUME_H
#define STD_NN_VOLUME_H

#include "simd/level.h"
#include "window.h"

enum { NN_LAYERS, NN_ROWS, NN_COLUMNS, NN_VOLUME_AXES };

typedef struct nn_volume {
    nn_axis axes[NN_VOLUME_AXES];
    int64_t input_count, output_count, tap_count;
} nn_volume;

/* Merges neighbouring axes that the window leaves as they are, drops those of one element, and
 * fills up in front. It gives false if the level has no kernels, the image is empty, too many axes
 * are left, or the window is vast. */
bool nn_volume_of(const nn_window *window, nn_volume *out_volume);

static inline nn_axis nn_identity_axis(int64_t size) {
    return (nn_axis){.input = size, .output = size, .kernel = 1, .stride = 1, .dilation = 1};
}

/* Whether each position reads the one element at its own place. */
static inline bool nn_axis_is_identity(const nn_axis *axis) {
    return axis->kernel == 1 && axis->pad_before == 0 && axis->input == axis->output &&
           (axis->stride == 1 || axis->input == 1);
}

static inline bool nn_axis_is_unit(const nn_axis *axis) {
    return axis->input == 1 && nn_axis_is_identity(axis);
}

/* Where a tap of a position reads along an axis. */
static inline int64_t nn_axis_place(const nn_axis *axis, int64_t position, int64_t tap) {
    return position * axis->stride + tap * axis->dilation - axis->pad_before;
}

#endif
