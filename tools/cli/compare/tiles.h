/* Reads two .npy files of one shape side by side, in bounded memory, whatever the order of their
 * elements. A tile is a box of indexes that is long along the fastest axes of both files, so that
 * neither is read in crumbs. */
#ifndef OPHOST_CLI_COMPARE_TILES_H
#define OPHOST_CLI_COMPARE_TILES_H

#include "closeness.h"
#include "common/problem.h"

typedef struct tile_source {
    oph_npy *file;
    int64_t strides[OPH_MAX_RANK];
    int32_t axes[OPH_MAX_RANK]; /* the fastest first */
} tile_source;

typedef struct tiles {
    /* The tile at hand. Both sides are in the order of the first file. */
    element_run sides[2];
    int64_t count;

    int32_t rank;
    const int64_t *shape;
    tile_source sources[2];
    int64_t full_size[OPH_MAX_RANK];
    int64_t size[OPH_MAX_RANK]; /* less at the edges */
    int64_t origin[OPH_MAX_RANK];
    char *unordered; /* the second side as it was read, if its order is another */
} tiles;

/* Axis i of the first file goes with axis `axes[i]` of the second, or with axis i for NULL. The
 * files have at least one element. The caller closes the tiles, whatever the outcome. */
bool tiles_open(tiles *walk, oph_npy *const files[2], const int32_t *axes, problem *why);
void tiles_close(tiles *walk);

bool tiles_read(tiles *walk, problem *why);

/* Moves on; false after the last. */
bool tiles_advance(tiles *walk);

/* The index in the whole value of an element of the tile. */
void tiles_locate(const tiles *walk, int64_t element, int64_t index[OPH_MAX_RANK]);

#endif
