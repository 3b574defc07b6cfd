/* Packs matrices, and divides a product among threads, caches and registers. */
#include "panel.h"

/* A panel is used in slices. One of a packed matrix stays in the second-level cache while the next
 * is fetched; one that is packed on the way lies on the stack. */
enum { PACKED_FLOATS = 384 * SIMD_WIDEST_PANEL, PACKED_DEPTH = 1024, UNPACKED_DEPTH = 128 };

/* Bytes to fetch at each step of a tile. Memory keeps up with that, and later tiles are spared. */
enum { LEAST_AHEAD_STEP = 8 };

/* ---- Packing ---- */

static int64_t panel_width(const simd_level *level, int64_t columns) {
    return nn_divide_up(columns, level->lanes) * level->lanes;
}

int64_t nn_packed_count(oph_dtype dtype, int64_t depth, int64_t columns) {
    const simd_level *level = simd_level_in_use();
    const bool suits = level->pack && nn_working_dtype(dtype) == OPH_FLOAT32 && depth > 0 &&
                       columns >= level->lanes / 2;
    return suits ? depth * panel_width(level, columns) : 0;
}

static void pack_slice(const simd_level *level, nn_matrix b, int64_t row, int64_t column,
                       int64_t depth, int64_t columns, float *slice) {
    const nn_steps steps = nn_steps_of(b);
    const float *first = (const float *)b.data + row * steps.row + column * steps.column;
    level->pack(first, b.stride, b.transposed, depth, columns, slice);
}

void nn_pack(nn_matrix b, int64_t depth, int64_t columns, float *packed) {
    const simd_level *level = simd_level_in_use();
    for (int64_t column = 0; column < columns; column += level->panel_columns) {
        const int64_t count = std_min(level->panel_columns, columns - column);
        pack_slice(level, b, 0, column, depth, count, packed + column * depth);
    }
}

oph_code nn_prepare_matrices(oph_call *call, const oph_tensor *value, int64_t count,
                             bool transposed, int64_t depth, int64_t columns) {
    const int64_t each = count ? nn_packed_count(value->dtype, depth, columns) : 0;
    if (!each) return OPH_OK;
    const void *data;
    STD_TRY(nn_read(call, value, &data));
    float *packed = oph_allocate_prepared(call, (uint64_t)(count * each) * sizeof(float));
    if (!packed) return OPH_FAILED;
    for (int64_t i = 0; i < count; i++) {
        const nn_matrix b = {.data = (const float *)data + i * depth * columns,
                             .stride = transposed ? depth : columns,
                             .transposed = transposed};
        nn_pack(b, depth, columns, packed + i * each);
    }
    return OPH_OK;
}

oph_code nn_prepare_matrix(oph_call *call, const oph_tensor *value, bool transposed) {
    if (value->rank != 2) return OPH_OK;
    return nn_prepare_matrices(call, value, 1, transposed, value->shape[transposed],
                               value->shape[!transposed]);
}

/* ---- One block ---- */

/* Runs one slice over all rows. `tile` has the slice, and the block's first row. Meanwhile the
 * tiles share out the fetching of [next, next_end): evenly, since a burst would stall on memory. */
static void multiply_slice(const simd_level *level, simd_tile tile, int64_t rows, const float *next,
                           const float *next_end) {
    const int64_t tile_count = nn_divide_up(rows, SIMD_TILE_ROWS);
    const int64_t least_rows = rows / tile_count, taller_tiles = rows % tile_count;
    const int64_t bytes = next ? (next_end - next) * (int64_t)sizeof *next : 0;
    const int64_t even_step = nn_divide_up(bytes, tile_count * tile.depth);
    tile.ahead_step = std_min(std_max(even_step, LEAST_AHEAD_STEP), SIMD_LINE_BYTES);
    for (int64_t i = 0; i < tile_count; i++) {
        tile.row_count = least_rows + (i < taller_tiles);
        const int64_t fetched = i * tile.depth * tile.ahead_step;
        tile.ahead = fetched < bytes ? (const char *)next + fetched : NULL;
        level->multiply(&tile);
        if (i + 1 == tile_count) break;
        tile.rows += tile.row_count;
        tile.c += tile.row_count * tile.c_stride;
        if (tile.start) tile.start += tile.row_count * tile.start_stride;
    }
}

oph_code nn_multiply_block(poller *poll, const nn_block *block) {
    const simd_level *level = simd_level_in_use();
    const int64_t width = panel_width(level, block->columns);
    const int64_t deepest =
        block->panel ? std_min(PACKED_DEPTH, PACKED_FLOATS / level->panel_columns) : UNPACKED_DEPTH;
    const int64_t slice_count = nn_divide_up(block->depth, deepest);
    const int64_t slice_depth = nn_divide_up(block->depth, slice_count);
    _Alignas(64) float slice[UNPACKED_DEPTH * SIMD_WIDEST_PANEL];

    simd_tile tile = {.rows = block->rows,
                      .adjacent = block->step == 1,
                      .columns = block->columns,
                      .start = block->start,
                      .start_stride = block->start_stride,
                      .c = block->c,
                      .c_stride = block->c_stride,
                      .thin = block->thin};
    for (int64_t k = 0; k < block->depth; k += slice_depth) {
        tile.depth = std_min(slice_depth, block->depth - k);
        tile.offsets = block->step ? block->offsets : block->offsets + k;
        tile.shift = k * block->step;
        const float *next = NULL, *next_end = NULL;
        if (block->panel) {
            tile.panel = block->panel + k * width;
            next = tile.panel + tile.depth * width;
            next_end = next + std_min(slice_depth * width, block->packed_end - next);
        } else {
            pack_slice(level, block->unpacked, k, 0, tile.depth, block->columns, slice);
            tile.panel = slice;
        }
        multiply_slice(level, tile, block->row_count, next, next_end);
        tile.start = block->c;
        tile.start_stride = block->c_stride;
        STD_TRY(poll_after(poll, block->row_count * tile.depth * width / 2));
    }
    return OPH_OK;
}

/* ---- A whole product ---- */

int64_t nn_block_rows(const oph_call *call, int64_t rows, int64_t others) {
    int64_t count = nn_divide_up(rows, NN_BLOCK_ROWS);
    if (call->thread_count > 1) {
        const int64_t for_threads = nn_divide_up(3 * call->thread_count, others);
        count = std_max(count, std_min(for_threads, rows / (4 * SIMD_TILE_ROWS)));
    }
    return nn_divide_up(nn_divide_up(rows, count), SIMD_TILE_ROWS) * SIMD_TILE_ROWS;
}

oph_code nn_for_blocks(oph_call *call, int64_t count, int64_t products, polled_task task,
                       void *context) {
    return polled_for(call, count, 1 + products / 2, task, context);
}

/* Items run over the batch, then the blocks of rows, then the panels. */
typedef struct product_job {
    const nn_product *product;
    int64_t block_rows, block_count, panel_columns, panel_count;
} product_job;

static void describe_block(const product_job *job, int64_t index, nn_block *block) {
    const nn_product *product = job->product;
    /* Taller tiles fetch the next panel as they go, which is worth more than the hint. */
    const bool from_the_end = product->from_the_end && block->thin;
    const int64_t turn = index % job->panel_count;
    const int64_t column = (from_the_end ? job->panel_count - 1 - turn : turn) * job->panel_columns;
    const int64_t row = index / job->panel_count % job->block_count * job->block_rows;
    const int64_t item = index / job->panel_count / job->block_count;

    const nn_steps steps = nn_steps_of(product->a);
    const float *a = (const float *)product->a.data + nn_start_of(product->a, item);
    block->row_count = std_min(job->block_rows, product->rows - row);
    for (int64_t i = 0; i < block->row_count; i++) block->rows[i] = a + (row + i) * steps.row;

    block->columns = std_min(job->panel_columns, product->columns - column);
    if (product->packed_b) {
        block->panel = product->packed_b + column * product->depth;
    } else {
        block->unpacked.data = (const float *)product->b.data + nn_start_of(product->b, item) +
                               column * nn_steps_of(product->b).column;
    }
    block->c = (float *)product->c + (item * product->rows + row) * product->c_stride + column;
    if (product->bias) block->start = (const float *)product->bias + column;
    if (product->accumulate) block->start = block->c;
}

static void multiply_blocks(void *context, int64_t begin, int64_t end, poller *poll) {
    const product_job *job = context;
    const nn_product *product = job->product;
    const int64_t step = nn_steps_of(product->a).column;
    int64_t offsets[PACKED_DEPTH];
    for (int64_t k = 0; k < std_min(product->depth, PACKED_DEPTH); k++) offsets[k] = k * step;
    nn_block block = {.offsets = offsets,
                      .step = step,
                      .depth = product->depth,
                      .unpacked = product->b,
                      .start_stride = product->accumulate ? product->c_stride : 0,
                      .c_stride = product->c_stride,
                      .thin = product->rows <= SIMD_THIN_ROWS};
    if (product->packed_b) {
        block.packed_end =
            product->packed_b + nn_packed_count(OPH_FLOAT32, product->depth, product->columns);
    }
    for (int64_t index = begin; index < end; index++) {
        describe_block(job, index, &block);
        if (nn_multiply_block(poll, &block) != OPH_OK) return;
    }
}

oph_code nn_multiply_by_panels(oph_call *call, const nn_product *product) {
    const int64_t batch = std_max(product->batch, 1);
    product_job job = {product, .panel_columns = simd_level_in_use()->panel_columns};
    job.panel_count = nn_divide_up(product->columns, job.panel_columns);
    job.block_rows = nn_block_rows(call, product->rows, batch * job.panel_count);
    job.block_count = nn_divide_up(product->rows, job.block_rows);
    const int64_t products =
        job.block_rows * product->depth * std_min(job.panel_columns, product->columns);
    return nn_for_blocks(call, batch * job.block_count * job.panel_count, products, multiply_blocks,
                         &job);
}
