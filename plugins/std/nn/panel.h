/* Products on our own float32 kernels, a panel of columns at a time.
 *
 * A packed matrix is its panels in order. Each is the level's `panel_columns` wide, but for the
 * last, which is only filled to whole lanes; and each holds its rows one after another. */
#ifndef STD_NN_PANEL_H
#define STD_NN_PANEL_H

#include "product.h"

/* The floats in each row of a panel. */
static inline int64_t nn_panel_width(const simd_level *level, int64_t columns) {
    return nn_round_up(columns, level->lanes);
}

/* How many of `left` rows the next tile takes. The last tiles are of about one height, since a flat
 * one is slow. */
static inline int64_t nn_tile_rows(int64_t left) {
    if (left >= 3 * SIMD_TILE_ROWS) return SIMD_TILE_ROWS;
    return left > 2 * SIMD_TILE_ROWS ? (left + 2) / 3
           : left > SIMD_TILE_ROWS   ? (left + 1) / 2
                                     : left;
}

/* Fetches `count` rows of `columns` floats, during tiles that take `steps` of the depth in all. */
simd_fetch nn_fetch(const float *first, int64_t count, int64_t columns, int64_t stride,
                    int64_t steps);

/* Runs `kernel` down so many rows from those of `tile`. If the tile has a `panel`, the first one
 * packs it for the others. It leaves `tile` as the last call had it. */
void nn_multiply_rows(void (*kernel)(const simd_tile *), simd_tile *tile, int64_t rows);

/* polled_for, over items that each make `products` multiplications in the kernels. */
POLL_RESULT oph_code nn_for_blocks(oph_call *call, int64_t count, int64_t products,
                                   polled_task task, void *context);

/* Into how many items to divide work, so that no thread waits long for another. */
static inline int64_t nn_items_wanted(const oph_call *call) {
    return call->thread_count > 1 ? 4 * call->thread_count : 1;
}

/* The size of the parts, if `count` is cut into `parts` or so that are multiples of `unit`. */
static inline int64_t nn_part_size(int64_t count, int64_t parts, int64_t unit) {
    return nn_round_up(nn_divide_up(count, std_max(parts, 1)), unit);
}

/* nn_multiply, for a float32 product with no empty side on a level that has the kernels. */
oph_code nn_multiply_by_panels(oph_call *call, const nn_product *product);

#endif
