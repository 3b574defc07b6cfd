/* Packs matrices, and divides a product among threads, caches and registers. */
#include "panel.h"

/* ---- Packing ---- */

int64_t nn_packed_count(oph_dtype dtype, int64_t depth, int64_t columns) {
    const simd_level *level = simd_level_in_use();
    const bool suits = level->pack && nn_working_dtype(dtype) == OPH_FLOAT32 && depth > 0 &&
                       columns >= level->lanes / 2;
    return suits ? depth * nn_panel_width(level, columns) : 0;
}

void nn_pack(nn_matrix b, int64_t depth, int64_t columns, float *packed) {
    const simd_level *level = simd_level_in_use();
    for (int64_t column = 0; column < columns; column += level->panel_columns) {
        level->pack((const float *)b.data + column * nn_steps_of(b).column, b.stride, b.transposed,
                    depth, std_min(level->panel_columns, columns - column),
                    packed + column * depth);
    }
}

oph_code nn_prepare_matrix(oph_call *call, const oph_tensor *value, bool transposed) {
    if (value->rank != 2 || (value->dtype == OPH_FLOAT32 && !transposed)) return OPH_OK;
    const int64_t depth = value->shape[transposed], columns = value->shape[!transposed];
    const int64_t count = nn_packed_count(value->dtype, depth, columns);
    if (!count) return OPH_OK;
    nn_matrix b = {.stride = value->shape[1], .transposed = transposed};
    STD_TRY(nn_read(call, value, &b.data));
    float *packed = oph_allocate_prepared(call, (uint64_t)count * sizeof(float));
    if (!packed) return OPH_FAILED;
    nn_pack(b, depth, columns, packed);
    return OPH_OK;
}

/* ---- Tiles ---- */

simd_fetch nn_fetch(const float *first, int64_t count, int64_t columns, int64_t stride,
                    int64_t steps) {
    if (columns == stride) columns *= count, count = 1;
    simd_fetch fetch = {(const char *)first, columns * (int64_t)sizeof(float),
                        stride * (int64_t)sizeof(float), .count = count};
    if (((uintptr_t)first | (uintptr_t)fetch.stride) % SIMD_LINE_BYTES)
        fetch.bytes += SIMD_LINE_BYTES - (int64_t)sizeof(float);
    const int64_t lines = count * nn_divide_up(fetch.bytes, SIMD_LINE_BYTES);
    fetch.rate = nn_divide_up(lines * SIMD_FETCH_STEPS, steps);
    return fetch;
}

void nn_multiply_rows(void (*kernel)(const simd_tile *), simd_tile tile, int64_t rows) {
    for (;;) {
        tile.row_count = nn_tile_rows(rows);
        /* All but the last two and what is left over, unless the rows come out even. */
        const int64_t alike =
            rows % tile.row_count ? rows / SIMD_TILE_ROWS - 2 : rows / tile.row_count;
        tile.repeats = tile.panel || kernel == simd_level_in_use()->dot ? 0 : std_max(alike - 1, 0);
        kernel(&tile);
        const int64_t height = tile.row_count * (1 + tile.repeats);
        if ((rows -= height) == 0) return;
        if (tile.panel) tile.b = tile.panel, tile.b_stride = 0, tile.panel = NULL;
        tile.a += height * tile.a_stride;
        tile.c += height * tile.c_stride;
        if (tile.start) tile.start += height * tile.start_stride;
        tile.epilogue = simd_epilogue_at(tile.epilogue, height, height * tile.c_stride);
    }
}

oph_code nn_for_blocks(oph_call *call, int64_t count, int64_t products, polled_task task,
                       void *context) {
    return polled_for(call, count, 1 + products / 2, task, context);
}

/* ---- A whole product ---- */

/* An item is a block of the result, which stays in the second-level cache. It is computed a slice
 * of the depth at a time, and each slice a panel at a time, while the next one is fetched. */
enum { BLOCK_ROWS = 44 * SIMD_TILE_ROWS, BLOCK_COLUMNS = 6 * SIMD_WIDEST_PANEL };

/* The depth of a slice. One that is packed on the way lies on the stack. */
enum { PACKED_DEPTH = 384, UNPACKED_DEPTH = 192, DOT_DEPTH = 4096 };

/* A single tile's rows wait on memory, which is fastest read along a few long rows. */
enum { STREAMED_DEPTH = 16, STREAMED_COLUMNS = 4096, CACHED_FLOATS = 1 << 15 };

typedef struct product_job {
    const nn_product *product;
    const simd_level *level;
    nn_matrix b;
    bool by_dots;
    bool streams_a; /* b stays in the cache, and a new slice of a is what is worth fetching */
    int64_t block_rows, block_columns, slice_depth;
    int64_t row_blocks, column_blocks, item_count;
} product_job;

/* A slice of a panel, in an item's block. */
typedef struct place {
    int64_t index, batch_item, row;
    int64_t first_column, end_column;
    int64_t k, column;
} place;

/* Items run over the batch, then the blocks of rows, then those of columns. */
static place start_of_item(const product_job *job, int64_t index) {
    const nn_product *product = job->product;
    /* Taller tiles fetch the next panel as they go, which is worth more than the hint. */
    const bool from_the_end = product->from_the_end && product->rows <= SIMD_THIN_ROWS;
    const int64_t turn = index % job->column_blocks;
    const int64_t column =
        (from_the_end ? job->column_blocks - 1 - turn : turn) * job->block_columns;
    return (place){.index = index,
                   .batch_item = index / job->column_blocks / job->row_blocks,
                   .row = index / job->column_blocks % job->row_blocks * job->block_rows,
                   .first_column = column,
                   .end_column = std_min(column + job->block_columns, product->columns),
                   .column = column};
}

static place next_place(const product_job *job, place at) {
    if ((at.column += job->level->panel_columns) < at.end_column) return at;
    at.column = at.first_column;
    if ((at.k += job->slice_depth) < job->product->depth) return at;
    return start_of_item(job, at.index + 1);
}

/* The part of b at a place, in the members of a tile. */
static simd_tile slice_at(const product_job *job, place at) {
    const nn_product *product = job->product;
    simd_tile tile = {.depth = std_min(job->slice_depth, product->depth - at.k),
                      .columns = std_min(job->level->panel_columns, at.end_column - at.column)};
    if (product->packed_b) {
        tile.b = product->packed_b + at.column * product->depth +
                 at.k * nn_panel_width(job->level, tile.columns);
    } else {
        const nn_steps steps = nn_steps_of(job->b);
        tile.b = (const float *)job->b.data + nn_start_of(job->b, at.batch_item) +
                 at.k * steps.row + at.column * steps.column;
        tile.b_stride = job->b.stride;
    }
    return tile;
}

static simd_fetch fetch_slice(const product_job *job, place at, int64_t steps) {
    if (at.index == job->item_count) return (simd_fetch){0};
    const nn_product *product = job->product;
    const simd_tile next = slice_at(job, at);
    if (job->streams_a && at.column == at.first_column) {
        const float *a = (const float *)product->a.data + nn_start_of(product->a, at.batch_item);
        return nn_fetch(a + at.row * product->a.stride + at.k,
                        std_min(job->block_rows, product->rows - at.row), next.depth,
                        product->a.stride, steps);
    }

    if (next.b_stride && job->b.transposed)
        return nn_fetch(next.b, next.columns, next.depth, next.b_stride, steps);
    const int64_t width = next.b_stride ? next.columns : nn_panel_width(job->level, next.columns);
    return nn_fetch(next.b, next.depth, width, next.b_stride ? next.b_stride : width, steps);
}

static simd_tile tile_at(const product_job *job, place at) {
    const nn_product *product = job->product;
    const nn_steps steps = nn_steps_of(product->a);
    const int64_t result = (at.batch_item * product->rows + at.row) * product->c_stride + at.column;
    simd_tile tile = slice_at(job, at);
    tile.a = (const float *)product->a.data + nn_start_of(product->a, at.batch_item) +
             at.row * steps.row + at.k * steps.column;
    tile.a_stride = steps.row;
    tile.adjacent = steps.column == 1;
    tile.thin = product->rows <= SIMD_THIN_ROWS;
    tile.c = (float *)product->c + result;
    tile.c_stride = product->c_stride;
    if (at.k > 0 || product->accumulate) {
        tile.start = tile.c;
        tile.start_stride = tile.c_stride;
    } else if (product->bias) {
        tile.start = (const float *)product->bias + at.column;
    }
    if (at.k + tile.depth == product->depth)
        tile.epilogue = simd_epilogue_at(product->epilogue, at.row, result);
    return tile;
}

static void multiply_blocks(void *context, int64_t begin, int64_t end, poller *poll) {
    const product_job *job = context;
    const nn_product *product = job->product;
    _Alignas(64) float panel[UNPACKED_DEPTH * SIMD_WIDEST_PANEL];
    int64_t offsets[PACKED_DEPTH];
    for (int64_t k = 0; k < job->slice_depth && !job->by_dots; k++)
        offsets[k] = k * nn_steps_of(product->a).column;

    for (place at = start_of_item(job, begin); at.index < end;) {
        const int64_t rows = std_min(job->block_rows, product->rows - at.row);
        simd_tile tile = tile_at(job, at);
        at = next_place(job, at);
        simd_fetch ahead = fetch_slice(job, at, nn_divide_up(rows, SIMD_TILE_ROWS) * tile.depth);
        tile.ahead = &ahead;
        tile.offsets = offsets;
        if (tile.b_stride && job->b.transposed && !job->by_dots) {
            job->level->pack(tile.b, tile.b_stride, true, tile.depth, tile.columns, panel);
            tile.b = panel;
            tile.b_stride = 0;
        } else if (tile.b_stride && !job->by_dots && rows > SIMD_TILE_ROWS) {
            tile.panel = panel;
        }
        nn_multiply_rows(job->by_dots ? job->level->dot : job->level->multiply, tile, rows);
        if (poll_after(poll, STD_INDEXED_WORK + rows * tile.depth * job->level->panel_columns / 2))
            return;
    }
}

/* Packing a transposed b does not pay for few rows, nor do vectors for few columns. */
static bool suits_dots(const product_job *job) {
    enum { LEAST_DEPTH = 32, MOST_COLUMNS = 4 };
    const nn_product *product = job->product;
    return !product->packed_b && job->b.transposed && nn_steps_of(product->a).column == 1 &&
           product->depth >= LEAST_DEPTH &&
           (product->rows <= SIMD_TILE_ROWS || product->columns <= MOST_COLUMNS);
}

/* Only the slices decide how sums are rounded, so they must not depend on the threads. */
static void choose_blocks(const oph_call *call, product_job *job) {
    const nn_product *product = job->product;
    const int64_t rows = product->rows, columns = product->columns, depth = product->depth;
    const int64_t panel_columns = job->level->panel_columns;
    int64_t deepest = UNPACKED_DEPTH, widest = BLOCK_COLUMNS;
    if (job->by_dots) {
        deepest = DOT_DEPTH;
    } else if (product->packed_b) {
        deepest = PACKED_DEPTH, widest = panel_columns;
    } else if (rows <= SIMD_TILE_ROWS && columns > panel_columns && !job->b.transposed &&
               depth * columns > CACHED_FLOATS) {
        deepest = STREAMED_DEPTH, widest = STREAMED_COLUMNS;
    }
    job->slice_depth = nn_part_size(depth, nn_divide_up(depth, deepest), 4);

    const int64_t batch = std_max(product->batch, 1);
    const int64_t wanted = nn_divide_up(
        widest == STREAMED_COLUMNS ? call->thread_count : nn_items_wanted(call), batch);
    int64_t down = nn_divide_up(rows, BLOCK_ROWS);
    const int64_t across = std_max(nn_divide_up(columns, widest), nn_divide_up(wanted, down));
    job->block_columns = nn_part_size(columns, across, panel_columns);
    job->column_blocks = nn_divide_up(columns, job->block_columns);
    down = std_max(down, std_min(wanted / job->column_blocks, rows / (4 * SIMD_TILE_ROWS)));
    job->block_rows = nn_part_size(rows, down, SIMD_TILE_ROWS);
    job->row_blocks = nn_divide_up(rows, job->block_rows);
    job->item_count = batch * job->row_blocks * job->column_blocks;
}

oph_code nn_multiply_by_panels(oph_call *call, const nn_product *product) {
    /* Reading b takes as long as multiplying a few rows by it. */
    enum { LEAST_ROWS = 4 };
    product_job job = {product, simd_level_in_use(), .b = product->b};
    if (product->columns == 1 && !job.b.transposed && job.b.stride == 1)
        job.b.transposed = true, job.b.stride = product->depth;
    job.by_dots = suits_dots(&job);
    choose_blocks(call, &job);
    job.streams_a = job.row_blocks > 1 && !product->a.transposed &&
                    product->depth * product->columns <= 4 * CACHED_FLOATS;
    const int64_t products = std_max(std_min(job.block_rows, product->rows), LEAST_ROWS) *
                             product->depth * std_min(job.block_columns, product->columns);
    return nn_for_blocks(call, job.item_count, products, multiply_blocks, &job);
}
