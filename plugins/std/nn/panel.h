/* Products on our own float32 kernels, a panel of columns at a time.
 *
 * A packed matrix is its panels in order. Each is the level's `panel_columns` wide, but for the
 * last, which is only filled to whole lanes; and each holds its rows one after another. */
#ifndef STD_NN_PANEL_H
#define STD_NN_PANEL_H

#include "product.h"
#include "simd/level.h"

enum { NN_BLOCK_ROWS = 32 * SIMD_TILE_ROWS };

/* A block of rows times one panel. The members are those of simd_tile, over the whole depth. */
typedef struct nn_block {
    const float *rows[NN_BLOCK_ROWS];
    int64_t row_count;
    const int64_t *offsets;
    int64_t step; /* if not zero, the offsets are its multiples, and need cover only one slice */
    int64_t depth;
    int64_t columns;
    const float *panel;      /* NULL means that `unpacked` is packed as it is needed */
    const float *packed_end; /* of the matrix that holds the panel */
    nn_matrix unpacked;
    const float *start;
    int64_t start_stride;
    float *c;
    int64_t c_stride;
    bool thin;
} nn_block;

POLL_RESULT oph_code nn_multiply_block(poller *poll, const nn_block *block);

/* How many rows to put in a block, so that blocks are of one size and every thread gets some.
 * `others` counts what else divides the work, such as the panels. */
int64_t nn_block_rows(const oph_call *call, int64_t rows, int64_t others);

/* polled_for, over items that each make `products` multiplications in the kernels. */
POLL_RESULT oph_code nn_for_blocks(oph_call *call, int64_t count, int64_t products,
                                   polled_task task, void *context);

/* nn_multiply, for a float32 product with no empty side on a level that has the kernels. */
oph_code nn_multiply_by_panels(oph_call *call, const nn_product *product);

#endif
