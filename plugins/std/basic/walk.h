/* A walk over several strided arrays in step, a row at a time. Axes that are contiguous in all the
 * arrays are merged, so rows are as long as they can be. */
#ifndef STD_BASIC_WALK_H
#define STD_BASIC_WALK_H

#include "common.h"

/* Tile splits each axis in two. */
enum { STD_WALK_ARRAYS = 4, STD_WALK_AXES = 2 * OPH_MAX_RANK };

/* For each array, a position or a distance in elements. Array 0 is the output. */
typedef struct std_offsets {
    int64_t of[STD_WALK_ARRAYS];
} std_offsets;

/* Handles `count` elements of each array, which start at `first` and lie `step` apart. */
typedef void (*std_row)(const void *context, const std_offsets *first, const std_offsets *step,
                        int64_t count);

typedef struct std_walk {
    int32_t rank;
    int64_t count;
    struct std_walk_axis {
        int64_t length;
        std_offsets step;
    } axes[STD_WALK_AXES]; /* the innermost first */
} std_walk;

/* Begins a walk over one element. Only the axes in use are ever written, to keep this cheap. */
void std_walk_start(std_walk *walk);

/* Adds an axis around those that the walk has. Its length is not zero. */
void std_walk_add(std_walk *walk, int64_t length, std_offsets step);

/* Begins a walk over `output`, which is not empty, and the inputs that broadcast to it. */
void std_walk_broadcast(std_walk *walk, const oph_tensor *output, const oph_tensor *const *inputs,
                        int32_t input_count);

/* Calls `row` for every element once, from several threads if the walk is long. */
POLL_RESULT oph_code std_walk_run(oph_call *call, const std_walk *walk, int64_t element_work,
                                  std_row row, const void *context);

/* Copies array 1 to array 0, whose step along the innermost axis is 1. */
POLL_RESULT oph_code std_walk_copy(oph_call *call, const std_walk *walk, void *to, const void *from,
                                   int64_t size);

/* Copies `from` so that axis i of `to` is its axis `order[i]`. `shape` is that of `from`. */
POLL_RESULT oph_code std_permute(oph_call *call, int32_t rank, const int64_t *shape,
                                 const int32_t *order, void *to, const void *from, int64_t size);

#endif
