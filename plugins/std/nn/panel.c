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

void nn_multiply_rows(void (*kernel)(const simd_tile *), simd_tile *tile, int64_t rows) {
    for (;;) {
        tile->row_count = nn_tile_rows(rows);
        /* All but the last two and what is left over, unless the rows come out even. */
        const int64_t alike =
            rows % tile->row_count ? rows / SIMD_TILE_ROWS - 2 : rows / tile->row_count;
        tile->repeats =
            tile->panel || kernel == simd_level_in_use()->dot ? 0 : std_max(alike - 1, 0);
        kernel(tile);
        const int64_t height = tile->row_count * (1 + tile->repeats);
        if ((rows -= height) == 0) return;
        if (tile->panel) tile->b = tile->panel, tile->b_stride = 0, tile->panel = NULL;
        tile->a += height * tile->a_stride;
        tile->c += height * tile->c_stride;
        if (tile->start) tile->start += height * tile->start_stride;
        tile->epilogue = simd_epilogue_at(tile->epilogue, height, height * tile->c_stride);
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

/* The depth of a slice. One that is packed on the way must also fit in its room on the stack. */
enum { SLICE_DEPTH = 384, DOT_DEPTH = 4096, STACKED_FLOATS = 192 * SIMD_WIDEST_PANEL };

/* A single tile's rows wait on memory, which is fastest read along a few long rows. */
enum { STREAMED_DEPTH = 16, STREAMED_COLUMNS = 4096, CACHED_FLOATS = 1 << 15 };

typedef struct product_job {
    const nn_product *product;
    const simd_level *level;
    nn_matrix b;
    bool by_dots;
    bool streams_b; /* one row of tiles reads b where it lies, a few long rows at a time */
    bool streams_a; /* b stays in the cache, and a new slice of a is what is worth fetching */
    int64_t block_rows, block_columns, slice_depth;
    int64_t row_blocks, column_blocks, item_count;
} product_job;

/* A slice of a panel in an item's block, or of all its whole panels if b is streamed. */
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

static inline int64_t columns_at(const product_job *job, const place *at) {
    const int64_t left = at->end_column - at->column, panel_columns = job->level->panel_columns;
    if (left <= panel_columns) return left;
    return job->streams_b ? left - left % panel_columns : panel_columns;
}

static inline void advance(const product_job *job, place *at) {
    if ((at->column += columns_at(job, at)) < at->end_column) return;
    at->column = at->first_column;
    if ((at->k += job->slice_depth) >= job->product->depth) *at = start_of_item(job, at->index + 1);
}

/* The part of b at a place. */
typedef struct slice {
    const float *b;
    int64_t stride, depth, columns; /* the stride is zero in a packed b */
} slice;

static inline slice slice_at(const product_job *job, const place *at) {
    const nn_product *product = job->product;
    slice part = {.depth = std_min(job->slice_depth, product->depth - at->k),
                  .columns = columns_at(job, at)};
    if (product->packed_b) {
        part.b = product->packed_b + at->column * product->depth +
                 at->k * nn_panel_width(job->level, part.columns);
    } else {
        const nn_steps steps = nn_steps_of(job->b);
        part.b = (const float *)job->b.data + nn_start_of(job->b, at->batch_item) +
                 at->k * steps.row + at->column * steps.column;
        part.stride = job->b.stride;
    }
    return part;
}

static simd_fetch fetch_slice(const product_job *job, const place *at, int64_t steps) {
    if (at->index == job->item_count) return (simd_fetch){0};
    const nn_product *product = job->product;
    const slice next = slice_at(job, at);
    if (job->streams_a && at->column == at->first_column) {
        const float *a = (const float *)product->a.data + nn_start_of(product->a, at->batch_item);
        return nn_fetch(a + at->row * product->a.stride + at->k,
                        std_min(job->block_rows, product->rows - at->row), next.depth,
                        product->a.stride, steps);
    }

    if (next.stride && job->b.transposed)
        return nn_fetch(next.b, next.columns, next.depth, next.stride, steps);
    const int64_t width = next.stride ? next.columns : nn_panel_width(job->level, next.columns);
    if (!next.stride || at->column == at->first_column)
        return nn_fetch(next.b, next.depth, width, next.stride ? next.stride : width, steps);
    /* A row that begins within a cache line shares that line with the panel before. */
    const int64_t lines = nn_divide_up(width * (int64_t)sizeof(float), SIMD_LINE_BYTES);
    return (simd_fetch){(const char *)(next.b + width - 1) - (lines - 1) * SIMD_LINE_BYTES,
                        lines * SIMD_LINE_BYTES, next.stride * (int64_t)sizeof(float), next.depth,
                        .rate = nn_divide_up(next.depth * lines * SIMD_FETCH_STEPS, steps)};
}

/* Sets the members that depend on the place. To copy a whole tile would take as long as a flat one
 * computes, since its loads wait for the stores of the last results. */
static inline void move_tile(const product_job *job, const place *at, simd_tile *tile) {
    const nn_product *product = job->product;
    const nn_steps steps = nn_steps_of(product->a);
    const int64_t result =
        (at->batch_item * product->rows + at->row) * product->c_stride + at->column;
    const slice part = slice_at(job, at);
    tile->a = (const float *)product->a.data + nn_start_of(product->a, at->batch_item) +
              at->row * steps.row + at->k * steps.column;
    tile->b = part.b;
    tile->b_stride = part.stride;
    tile->panel = NULL;
    tile->depth = part.depth;
    tile->columns = part.columns;
    tile->c = (float *)product->c + result;
    if (at->k > 0 || product->accumulate) {
        tile->start = tile->c;
        tile->start_stride = tile->c_stride;
    } else {
        tile->start = product->bias ? (const float *)product->bias + at->column : NULL;
        tile->start_stride = 0;
    }
    tile->epilogue = at->k + part.depth == product->depth
                         ? simd_epilogue_at(product->epilogue, at->row, result)
                         : (simd_epilogue){0};
}

/* One call takes all the panels. The processor fetches so few rows ahead by itself. */
static void multiply_across(const simd_level *level, simd_tile *tile, int64_t rows) {
    tile->row_count = rows;
    tile->repeats = (tile->columns - 1) / level->panel_columns;
    tile->columns = std_min(tile->columns, level->panel_columns);
    level->multiply(tile);
}

static void multiply_blocks(void *context, int64_t begin, int64_t end, poller *poll) {
    const product_job *job = context;
    const nn_product *product = job->product;
    const simd_level *level = job->level;
    _Alignas(64) float panel[STACKED_FLOATS];
    int64_t offsets[SLICE_DEPTH];
    const nn_steps steps = nn_steps_of(product->a);
    for (int64_t k = 0; k < job->slice_depth && !job->by_dots; k++) offsets[k] = k * steps.column;
    simd_fetch ahead = {0};
    simd_tile tile = {.a_stride = steps.row,
                      .offsets = offsets,
                      .ahead = &ahead,
                      .c_stride = product->c_stride,
                      .across = job->streams_b,
                      .thin = product->rows <= SIMD_THIN_ROWS,
                      .adjacent = steps.column == 1};

    for (place at = start_of_item(job, begin); at.index < end;) {
        const int64_t rows = std_min(job->block_rows, product->rows - at.row);
        move_tile(job, &at, &tile);
        advance(job, &at);
        const int64_t products = rows * tile.depth * std_max(tile.columns, level->panel_columns);
        if (job->streams_b) {
            multiply_across(level, &tile, rows);
        } else {
            ahead = fetch_slice(job, &at, nn_divide_up(rows, SIMD_TILE_ROWS) * tile.depth);
            if (tile.b_stride && job->b.transposed && !job->by_dots) {
                level->pack(tile.b, tile.b_stride, true, tile.depth, tile.columns, panel);
                tile.b = panel;
                tile.b_stride = 0;
            } else if (tile.b_stride && !job->by_dots && rows > SIMD_TILE_ROWS) {
                tile.panel = panel;
            }
            nn_multiply_rows(job->by_dots ? level->dot : level->multiply, &tile, rows);
        }
        if (poll_after(poll, STD_INDEXED_WORK + products / 2)) return;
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
    int64_t deepest = std_min(SLICE_DEPTH, STACKED_FLOATS / panel_columns), widest = BLOCK_COLUMNS;
    if (job->by_dots) {
        deepest = DOT_DEPTH;
    } else if (product->packed_b) {
        deepest = SLICE_DEPTH, widest = panel_columns;
    } else if (rows <= SIMD_TILE_ROWS && columns > panel_columns && !job->b.transposed &&
               depth * columns > CACHED_FLOATS) {
        deepest = STREAMED_DEPTH, widest = STREAMED_COLUMNS;
        job->streams_b = true;
    } else if (product->a.transposed) {
        deepest = SLICE_DEPTH / 2; /* each step reads another cache line of a */
    }
    job->slice_depth = nn_part_size(depth, nn_divide_up(depth, deepest), 4);

    const int64_t batch = std_max(product->batch, 1);
    const int64_t wanted =
        nn_divide_up(job->streams_b ? call->thread_count : nn_items_wanted(call), batch);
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
