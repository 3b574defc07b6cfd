/* The grid of tiles over an image: their histograms, and the blend of their maps at each pixel. */
#ifndef OPHOST_IMAGE_TILES_H
#define OPHOST_IMAGE_TILES_H

#include <ophost/plugin.h>

#include "../shared/polling.h"
#include "loops.h"

/* The limits keep every count, and every sum of counts, within an int32_t. */
enum { MAX_TILE_AREA = 1 << 28, MAX_BINS = 1 << 16 };

/* The work of a pixel or a bin in one pass, for a poller. */
enum { PIXEL_WORK = 8 };

typedef struct {
    int64_t tile_height, tile_width; /* at least 1, with a product of at most MAX_TILE_AREA */
    double clip_limit;               /* as a share of the tile's pixels; 0 or less means none */
    int32_t bins;                    /* from 1 to MAX_BINS */
} tile_settings;

typedef struct tile_grid tile_grid;

/* Makes the grid for an image that is not empty, in scratch memory, or returns NULL. It has room
 * for the work of `part_count` threads. */
tile_grid *tile_grid_create(oph_call *call, const image_loops *loops, const tile_settings *settings,
                            int64_t height, int64_t width, int64_t part_count);

int32_t tile_grid_levels_per_bin(const tile_grid *grid);

/* Given the bin of every pixel of the image, writes the new levels of rows [begin, end) to their
 * place in `levels`. It stops early if `poll` says so. [one thread at a time per `part`] */
void tile_grid_map_rows(const tile_grid *grid, int64_t part, const uint16_t *bins, int64_t begin,
                        int64_t end, uint16_t *levels, poller *poll);

#endif
