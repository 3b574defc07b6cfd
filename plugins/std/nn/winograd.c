/* Dense 3x3 convolution by Winograd's method, which computes a tile of 4x4 outputs with 36
 * multiplications in place of 144, or one of 2x2 with 16 in place of 36.
 *
 * The filters and the tiles of the image are each transformed into that many elements. For each
 * element, a product [tiles, channels] by [channels, filters] then sums over the channels. */
#include <string.h>

#include "conv.h"
#include "panel.h"

enum { SIDE = 3, MOST_SPAN = 6 };

/* Transformed weights take 4 times the memory with tiles of 4, and 16 / 9 times with tiles of 2.
 * Large layers mostly have small images, and would wait for their weights. */
static int64_t tile_size(int64_t channels, int64_t filters) {
    return channels * filters <= 128 * 256 ? 4 : 2;
}

/* ---- The weights: for each panel of filters, for each element, a panel ---- */

static bool is_all_ones(const oph_attribute *list) {
    for (int64_t i = 0; list && i < list->count; i++)
        if (list->ints[i] != 1) return false;
    return true;
}

static bool suits(oph_call *call, const oph_tensor *weights) {
    enum { LEAST_CHANNELS = 16 };
    return simd_level_in_use()->to_winograd && nn_working_dtype(weights->dtype) == OPH_FLOAT32 &&
           weights->rank == 4 && weights->shape[2] == SIDE && weights->shape[3] == SIDE &&
           std_min(weights->shape[0], weights->shape[1]) >= LEAST_CHANNELS &&
           oph_int_attribute(call, NN_CONV_GROUP) == 1 &&
           is_all_ones(call->attributes[NN_STRIDES]) &&
           is_all_ones(call->attributes[NN_CONV_DILATIONS]);
}

/* Row i evaluates a filter at point i, over the product of that point's distances from the others.
 * The last point is infinity. */
static void filter_transform(int64_t size, float matrix[MOST_SPAN][SIDE]) {
    const double inner = size == 2 ? 1 : SIMD_WINOGRAD_INNER, outer = SIMD_WINOGRAD_OUTER;
    const double points[] = {0, inner, -inner, outer, -outer};
    for (int64_t i = 0; i <= size; i++) {
        double factor = size == 2 && i == 0 ? -1 : 1; /* the image's transform has this sign too */
        for (int64_t j = 0; j <= size; j++)
            if (j != i) factor /= points[i] - points[j];
        for (int j = 0; j < SIDE; j++, factor *= points[i]) matrix[i][j] = (float)factor;
    }
    for (int j = 0; j < SIDE; j++) matrix[size + 1][j] = j == SIDE - 1 ? 1.0f : 0.0f;
}

static void combine(const float *factors, const float *restrict x, int64_t stride, int64_t count,
                    float *restrict y) {
    for (int64_t i = 0; i < count; i++)
        y[i] = factors[0] * x[i] + factors[1] * x[stride + i] + factors[2] * x[2 * stride + i];
}

static void transform_panel(const float *weights, int64_t channels, int64_t filters, int64_t size,
                            float *transformed) {
    const simd_level *level = simd_level_in_use();
    const int64_t width = nn_panel_width(level, filters), span = size + 2;
    float matrix[MOST_SPAN][SIDE] = {0};
    float taps[SIDE * SIDE * SIMD_WIDEST_PANEL] = {0}, half[SIDE * SIMD_WIDEST_PANEL] = {0};
    filter_transform(size, matrix);
    for (int64_t channel = 0; channel < channels; channel++) {
        level->pack(weights + channel * SIDE * SIDE, channels * SIDE * SIDE, true, SIDE * SIDE,
                    filters, taps);
        for (int64_t i = 0; i < span; i++) {
            combine(matrix[i], taps, SIDE * width, SIDE * width, half);
            for (int64_t j = 0; j < span; j++) {
                combine(matrix[j], half, width, width,
                        transformed + ((i * span + j) * channels + channel) * width);
            }
        }
    }
}

int64_t nn_winograd_count(oph_call *call, const oph_tensor *weights) {
    if (!suits(call, weights)) return 0;
    const int64_t filters = weights->shape[0], channels = weights->shape[1];
    const int64_t span = tile_size(channels, filters) + 2;
    return span * span * channels * nn_panel_width(simd_level_in_use(), filters);
}

void nn_winograd_transform(const float *weights, int64_t filters, int64_t channels,
                           float *transformed) {
    const int64_t size = tile_size(channels, filters), width = simd_level_in_use()->panel_columns;
    for (int64_t first = 0; first < filters; first += width) {
        transform_panel(weights + first * channels * SIDE * SIDE, channels,
                        std_min(width, filters - first), size,
                        transformed + first * (size + 2) * (size + 2) * channels);
    }
}

/* ---- The image ---- */

/* An item is a block of tiles, or a part of its filters. A block is small, to stay in the cache,
 * unless the weights cannot: each block reads them all. */
enum { FEW_TILES = 3 * SIMD_TILE_ROWS, MANY_TILES = 9 * SIMD_TILE_ROWS, CACHED_FLOATS = 1 << 18 };

typedef struct winograd_job {
    const nn_convolution *convolution;
    const simd_level *level;
    const float *transformed;
    int64_t size, elements;
    int64_t tiles_across, tiles_down, tile_count; /* the last, of the whole batch */
    int64_t block_tiles, part_filters, part_count;
    bool caches_weights;
    const int64_t *offsets;

    /* The strides of a worker's tiles and products, and of the rows of its image. */
    int64_t tile_stride, tile_element_stride, product_element_stride, row_stride;
    int64_t worker_floats;
    float *room;
    atomic_bool met_non_finite;
} winograd_job;

/* A worker's part of the room. */
typedef struct workspace {
    float *tiles;    /* [elements, block_tiles, channels] */
    float *products; /* [elements, block_tiles, panel_columns] */
    float *image;    /* a strip: [span, pixels, lanes] */
    float *row;      /* one row of that, as [lanes, pixels] */
} workspace;

/* Tiles that lie side by side, and where the first one's outputs begin. */
typedef struct strip {
    int64_t image, row, column, count;
} strip;

static strip strip_at(const winograd_job *job, int64_t tile, int64_t end) {
    const int64_t line = tile / job->tiles_across, along = tile % job->tiles_across;
    return (strip){line / job->tiles_down, line % job->tiles_down * job->size, along * job->size,
                   std_min(job->tiles_across - along, end - tile)};
}

static void transform_strip(const winograd_job *job, const workspace *work, strip of,
                            float *tiles) {
    const nn_convolution *convolution = job->convolution;
    const nn_axis *rows = convolution->window.axes, *columns = rows + 1;
    const int64_t lanes = job->level->lanes, plane = convolution->window.input_count;
    const int64_t pixels = of.count * job->size + 2, column = of.column - columns->pad_before;
    const int64_t row = of.row - rows->pad_before;
    const nn_span across = nn_span_inside(column, 1, pixels, columns->input);
    const nn_span down = nn_span_inside(row, 1, job->size + 2, rows->input);
    for (int64_t i = 0; i < job->size + 2; i++)
        memset(work->image + i * job->row_stride, 0, (size_t)(pixels * lanes) * sizeof(float));
    for (int64_t channel = 0; channel < convolution->channels; channel += lanes) {
        const float *x =
            (const float *)convolution->x + (of.image * convolution->channels + channel) * plane;
        for (int64_t i = down.begin; i < down.end && across.begin < across.end; i++) {
            job->level->transpose(x + (row + i) * columns->input + column + across.begin, plane,
                                  std_min(lanes, convolution->channels - channel),
                                  across.end - across.begin,
                                  work->image + i * job->row_stride + across.begin * lanes, lanes);
        }
        job->level->to_winograd(&(simd_winograd){job->size, of.count, work->image, job->row_stride,
                                                 tiles + channel, job->tile_stride,
                                                 job->tile_element_stride});
    }
}

/* Writes the outputs of a strip for one vector of filters, from `first` on. */
static bool finish_strip(const winograd_job *job, const workspace *work, strip of, float *products,
                         int64_t first) {
    const nn_convolution *convolution = job->convolution;
    const nn_axis *rows = convolution->window.axes, *columns = rows + 1;
    const int64_t lanes = job->level->lanes, plane = convolution->window.output_count;
    const int64_t filters = std_min(lanes, convolution->filters - first);
    const int64_t pixels = of.count * job->size, stride = nn_round_up(pixels, lanes);
    if (!job->level->from_winograd(
            &(simd_winograd){job->size, of.count, work->image, job->row_stride, products,
                             job->level->panel_columns, job->product_element_stride}))
        return false;
    for (int64_t i = 0; i < std_min(job->size, rows->output - of.row); i++) {
        const int64_t result = (of.image * convolution->filters + first) * plane +
                               (of.row + i) * columns->output + of.column;
        const simd_epilogue epilogue = simd_epilogue_at(convolution->epilogue, first, result);
        job->level->transpose(work->image + i * job->row_stride, lanes, std_max(pixels, 8), lanes,
                              work->row, stride);
        job->level->finish(&epilogue, work->row, stride, filters,
                           std_min(pixels, columns->output - of.column),
                           (float *)convolution->y + result, plane);
    }
    return true;
}

/* The rows of the image that a later block reads, and that have not been fetched yet. */
typedef struct rows_ahead {
    const float *x;
    int64_t count, width, steps;
    simd_fetch fetch;
} rows_ahead;

/* For the block that begins at `tile`, during the products of the one before. */
static rows_ahead rows_of_block(const winograd_job *job, int64_t tile) {
    const nn_convolution *convolution = job->convolution;
    const nn_axis *rows = convolution->window.axes, *columns = rows + 1;
    if (tile == job->tile_count) return (rows_ahead){0};
    const strip of = strip_at(job, tile, tile + job->block_tiles);
    const int64_t row = of.row - rows->pad_before, column = of.column - columns->pad_before;
    const int64_t height = nn_divide_up(job->block_tiles, job->tiles_across) * job->size + 2;
    const nn_span down = nn_span_inside(row, 1, height, rows->input);
    const nn_span across = nn_span_inside(column, 1, of.count * job->size + 2, columns->input);
    if (down.begin == down.end || across.begin == across.end) return (rows_ahead){0};
    const int64_t steps =
        job->elements * nn_divide_up(job->block_tiles, SIMD_TILE_ROWS) * convolution->channels;
    return (rows_ahead){.x = (const float *)convolution->x +
                             of.image * convolution->channels * convolution->window.input_count +
                             (row + down.begin) * columns->input + column + across.begin,
                        .count = down.end - down.begin,
                        .width = across.end - across.begin,
                        .steps = nn_divide_up(steps, 2 * height)};
}

static simd_fetch *fetch_rows(const winograd_job *job, rows_ahead *rows) {
    const nn_window *window = &job->convolution->window;
    if (rows->fetch.count == 0 && rows->count > 0) {
        rows->fetch = nn_fetch(rows->x, job->convolution->channels, rows->width,
                               window->input_count, rows->steps);
        rows->x += window->axes[1].input;
        rows->count--;
    }
    return &rows->fetch;
}

/* The tiles fetch the next weights, or the next rows of the image if the weights stay cached. */
static oph_code multiply_elements(poller *poll, const winograd_job *job, const workspace *work,
                                  int64_t tile_count, int64_t filter, rows_ahead *rows) {
    const int64_t channels = job->convolution->channels, left = job->convolution->filters - filter;
    const int64_t width = nn_panel_width(job->level, std_min(job->level->panel_columns, left));
    const int64_t steps = nn_divide_up(tile_count, SIMD_TILE_ROWS) * channels;
    simd_tile tile = {.a_stride = job->tile_stride,
                      .offsets = job->offsets,
                      .adjacent = true,
                      .depth = channels,
                      .b = job->transformed + filter * job->elements * channels,
                      .columns = width,
                      .c_stride = job->level->panel_columns};
    for (int64_t element = 0; element < job->elements; element++, tile.b += channels * width) {
        simd_fetch weights = nn_fetch(tile.b + channels * width, channels, width, width, steps);
        tile.ahead = job->caches_weights && rows->x ? fetch_rows(job, rows) : &weights;
        tile.a = work->tiles + element * job->tile_element_stride;
        tile.c = work->products + element * job->product_element_stride;
        nn_multiply_rows(job->level->multiply, &tile, tile_count);
        STD_TRY(poll_after(poll, tile_count * channels * width / 2));
    }
    return OPH_OK;
}

static bool finish_panel(const winograd_job *job, const workspace *work, int64_t first, int64_t end,
                         int64_t filter) {
    const int64_t width = job->level->panel_columns;
    const int64_t filters = std_min(width, job->convolution->filters - filter);
    for (int64_t i = 0; i < filters; i += job->level->lanes) {
        for (int64_t tile = first; tile < end;) {
            const strip of = strip_at(job, tile, end);
            if (!finish_strip(job, work, of, work->products + (tile - first) * width + i,
                              filter + i))
                return false;
            tile += of.count;
        }
    }
    return true;
}

static void convolve_blocks(void *context, int64_t begin, int64_t end, poller *poll) {
    winograd_job *job = context;
    workspace work = {.tiles = job->room + poll->worker * job->worker_floats};
    work.products = work.tiles + job->elements * job->tile_element_stride;
    work.image = work.products + job->elements * job->product_element_stride;
    work.row = work.image + MOST_SPAN * job->row_stride;
    for (int64_t index = begin; index < end && !job->met_non_finite; index++) {
        const int64_t first = index / job->part_count * job->block_tiles;
        const int64_t last = std_min(first + job->block_tiles, job->tile_count);
        for (int64_t tile = first; tile < last;) {
            const strip of = strip_at(job, tile, last);
            transform_strip(job, &work, of, work.tiles + (tile - first) * job->tile_stride);
            tile += of.count;
        }
        rows_ahead rows = rows_of_block(job, last);
        int64_t filter = index % job->part_count * job->part_filters;
        const int64_t end_filter = std_min(filter + job->part_filters, job->convolution->filters);
        for (; filter < end_filter; filter += job->level->panel_columns) {
            if (multiply_elements(poll, job, &work, last - first, filter, &rows) != OPH_OK) return;
            if (!finish_panel(job, &work, first, last, filter)) job->met_non_finite = true;
        }
    }
}

static void choose_blocks(const oph_call *call, winograd_job *job) {
    const int64_t channels = job->convolution->channels, filters = job->convolution->filters;
    const int64_t lanes = job->level->lanes, width = job->level->panel_columns;
    job->caches_weights = job->elements * channels * filters <= CACHED_FLOATS;
    const int64_t most = job->caches_weights ? FEW_TILES : MANY_TILES;
    job->block_tiles = nn_part_size(job->tile_count, nn_divide_up(job->tile_count, most), 1);
    if (job->block_tiles > job->tiles_across && job->block_tiles < job->tile_count)
        job->block_tiles -= job->block_tiles % job->tiles_across;
    const int64_t blocks = nn_divide_up(job->tile_count, job->block_tiles);
    const int64_t parts = std_min(nn_divide_up(nn_items_wanted(call), blocks), call->thread_count);
    job->part_filters = nn_part_size(filters, parts, width);
    job->part_count = nn_divide_up(filters, job->part_filters);

    /* A line more keeps the elements of a tile out of one another's sets in the cache. */
    const int64_t line = SIMD_LINE_BYTES / sizeof(float);
    job->tile_stride = nn_round_up(channels, line);
    job->tile_element_stride = (job->block_tiles * job->tile_stride) | line;
    job->product_element_stride = (job->block_tiles * width) | line;
    job->row_stride = nn_round_up(job->block_tiles * job->size + 2, line) * lanes + line;
    job->worker_floats = job->elements * (job->tile_element_stride + job->product_element_stride) +
                         (MOST_SPAN + 1) * job->row_stride;
}

oph_code nn_convolve_by_winograd(oph_call *call, const nn_convolution *convolution,
                                 const float *transformed, bool *out_done) {
    const nn_window *window = &convolution->window;
    const int64_t channels = convolution->channels,
                  size = tile_size(channels, convolution->filters);
    winograd_job job = {convolution,
                        simd_level_in_use(),
                        transformed,
                        size,
                        .elements = (size + 2) * (size + 2),
                        .tiles_down = nn_divide_up(window->axes[0].output, size),
                        .tiles_across = nn_divide_up(window->axes[1].output, size)};
    const int64_t tiles = job.tiles_down * job.tiles_across;
    *out_done = false;
    job.tile_count = convolution->batch * tiles;
    const int64_t direct_products =
        nn_round_up(window->output_count, job.level->lanes) * SIDE * SIDE;
    if (job.tile_count <= SIMD_TILE_ROWS || 3 * tiles * job.elements > 2 * direct_products)
        return OPH_OK;
    choose_blocks(call, &job);

    int64_t *offsets = nn_scratch(call, OPH_INT64, 1, channels);
    job.room = nn_scratch(call, OPH_FLOAT32, call->thread_count, job.worker_floats);
    if (!offsets || !job.room) return OPH_FAILED;
    for (int64_t k = 0; k < channels; k++) offsets[k] = k;
    job.offsets = offsets;
    STD_TRY(nn_for_blocks(call, nn_divide_up(job.tile_count, job.block_tiles) * job.part_count,
                          job.block_tiles * job.elements * channels * job.part_filters,
                          convolve_blocks, &job));
    *out_done = !job.met_non_finite;
    return OPH_OK;
}
