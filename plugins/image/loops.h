/* The inner loops of adaptive equalisation, in one version for each instruction set. */
#ifndef OPHOST_IMAGE_LOOPS_H
#define OPHOST_IMAGE_LOOPS_H

#include <stdbool.h>
#include <stdint.h>

/* Equalisation works on grey levels from 0 to this, whatever the image's type. */
enum { TOP_LEVEL = 16383 };

typedef enum { PIXEL_UINT8, PIXEL_UINT16, PIXEL_FLOAT32, PIXEL_FLOAT64, PIXEL_TYPES } pixel_type;

typedef struct {
    uint16_t low, high;
} value_range;

/* The map from v to (v - offset) / span, which lies in [0, 1]. */
typedef struct {
    int32_t offset, span;
} stretch;

/* One row of the image between two rows of tiles. For each pixel, `left` and `right` hold the
 * levels that the tiles around it give: the upper tile's in the low half, the lower's above it. */
typedef struct {
    const uint32_t *left, *right;
    const double *right_weights;
    double lower_weight;
} blend_row;

/* Every version gives the same bits. No two arrays of one call may overlap. */
typedef struct {
    const char *name;

    /* Gives each pixel's brightest channel on a scale to 65535. `channels` is 1, 3 or 4. Returns
     * false if a channel other than alpha is NaN or outside [-1, 1]. */
    bool (*read[PIXEL_TYPES])(const void *pixels, int channels, int64_t count, uint16_t *values);

    /* Widens `range` to hold the values. */
    void (*widen_range)(const uint16_t *values, int64_t count, value_range *range);

    /* Stretches each value to a level, and replaces it by that level's bin. */
    void (*bin)(uint16_t *values, int64_t count, stretch to_unit, int32_t levels_per_bin);

    /* Cuts a histogram of `area` pixels down to `limit`, and spreads the excess over other bins. */
    void (*clip)(int32_t *counts, int32_t bins, int32_t area, int32_t limit);

    /* Turns a histogram, which it overwrites, into a level for each bin. That level enters the
     * high half of the bin's pair, and what was there moves to the low half. */
    void (*push_map)(int32_t *counts, int32_t bins, int32_t area, uint32_t *pairs);

    void (*blend)(const blend_row *row, int64_t count, uint16_t *levels);

    /* Writes the pixels with their new brightness and without alpha: float32 for float32 pixels,
     * and otherwise float64. */
    void (*write[PIXEL_TYPES])(const void *pixels, int channels, int64_t count,
                               const uint16_t *levels, stretch to_unit, void *output);
} image_loops;

enum { MAX_LOOP_VERSIONS = 4 };

/* Lists the versions that this processor can run, from the plain one to the fastest, and returns
 * how many there are. */
int image_loops_supported(const image_loops *versions[MAX_LOOP_VERSIONS]);

#endif
