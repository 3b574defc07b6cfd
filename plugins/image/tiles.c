/* Gives each tile a map from bins to levels, and blends the four nearest maps at each pixel.
 *
 * Tiles start at the top left corner. The last one on each axis may hang over the edge, where it
 * sees the image mirrored. Only two rows of maps exist at a time, so small tiles need little
 * memory. */
#include "tiles.h"

#include <string.h>

typedef struct {
    int64_t size, tile_size, tile_count;
    /* If the last tile hangs over: the first pixel that it sees, and how many times it sees that
     * one and each after it. Otherwise `repeats` is NULL. */
    int64_t first_repeated;
    int32_t *repeats;
} tile_axis;

/* The pixels that one tile sees along one axis: each once, unless there are `repeats`. */
typedef struct {
    int64_t first, count;
    const int32_t *repeats;
} tile_span;

/* One thread's memory. */
typedef struct {
    int32_t *counts;
    uint32_t *pairs;        /* [tile column][reachable bin]: levels of the upper and lower tile */
    uint32_t *left, *right; /* of the row being blended */
} workspace;

struct tile_grid {
    oph_call *call;
    const image_loops *loops;
    tile_axis rows, columns;
    int32_t area, count_limit;
    int32_t bins, levels_per_bin;
    int32_t reachable_bins; /* those above hold no pixel, but take their share of the excess */
    double *right_weights;  /* per column */
    workspace *workspaces;
};

/* ---- Geometry ---- */

static int64_t clamp(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : value > high ? high : value;
}

/* How many of the positions [0, end) show `pixel`, when the axis is mirrored about its first and
 * last pixels again and again. */
static int64_t count_reflections(int64_t size, int64_t pixel, int64_t end) {
    if (size == 1) return end;
    int64_t period = 2 * (size - 1);
    int64_t forwards = (end - pixel + period - 1) / period;
    int64_t backwards = (end + pixel - 1) / period;
    return pixel == 0 || pixel == size - 1 ? forwards : forwards + backwards;
}

/* Counting reflections, instead of padding, makes a huge tile cost no more than the image. */
static bool lay_out_axis(oph_call *call, tile_axis *axis, int64_t size, int64_t tile_size) {
    *axis = (tile_axis){size, tile_size, (size + tile_size - 1) / tile_size, 0, NULL};
    int64_t end = axis->tile_count * tile_size, start = end - tile_size;
    if (end == size) return true;

    axis->first_repeated = clamp(size - 1 - (end - size), 0, start);
    axis->repeats = oph_scratch(call, (size - axis->first_repeated) * sizeof(int32_t));
    if (!axis->repeats) return false;
    for (int64_t pixel = axis->first_repeated; pixel < size; pixel++) {
        int64_t repeats = count_reflections(size, pixel, end) - (pixel < start);
        axis->repeats[pixel - axis->first_repeated] = (int32_t)repeats;
    }
    return true;
}

static tile_span span_of(const tile_axis *axis, int64_t tile) {
    if (axis->repeats && tile == axis->tile_count - 1)
        return (tile_span){axis->first_repeated, axis->size - axis->first_repeated, axis->repeats};
    return (tile_span){tile * axis->tile_size, axis->tile_size, NULL};
}

/* Gap n runs from the centre of tile n - 1 to that of tile n. */
static int64_t gap_of(const tile_axis *axis, int64_t pixel) {
    return (pixel + axis->tile_size / 2) / axis->tile_size;
}

/* How far the pixel lies across its gap, which is the weight of the later tile. */
static double weight_of(const tile_axis *axis, int64_t pixel) {
    return (double)((pixel + axis->tile_size / 2) % axis->tile_size) / (double)axis->tile_size;
}

/* The outermost tiles stand in for the neighbours that they lack. */
static int64_t nearest_tile(const tile_axis *axis, int64_t tile) {
    return clamp(tile, 0, axis->tile_count - 1);
}

/* ---- Creation ---- */

static int32_t count_limit_of(double clip_limit, int32_t area) {
    if (clip_limit <= 0 || clip_limit >= 1) return area;
    return (int32_t)clamp((int64_t)(clip_limit * area), 1, area);
}

static bool create_workspace(const tile_grid *grid, workspace *work) {
    uint64_t pair_bytes = grid->columns.tile_count * grid->reachable_bins * sizeof(uint32_t);
    *work = (workspace){
        .counts = oph_scratch(grid->call, grid->bins * sizeof(int32_t)),
        .pairs = oph_scratch(grid->call, pair_bytes),
        .left = oph_scratch(grid->call, grid->columns.size * sizeof(uint32_t)),
        .right = oph_scratch(grid->call, grid->columns.size * sizeof(uint32_t)),
    };
    if (!work->counts || !work->pairs || !work->left || !work->right) return false;
    memset(work->pairs, 0, pair_bytes);
    return true;
}

tile_grid *tile_grid_create(oph_call *call, const image_loops *loops, const tile_settings *settings,
                            int64_t height, int64_t width, int64_t part_count) {
    tile_grid *grid = oph_scratch(call, sizeof(tile_grid));
    if (!grid) return NULL;
    int32_t area = (int32_t)(settings->tile_height * settings->tile_width);
    int32_t levels_per_bin = 1 + (TOP_LEVEL + 1) / settings->bins;
    *grid = (tile_grid){
        .call = call,
        .loops = loops,
        .area = area,
        .count_limit = count_limit_of(settings->clip_limit, area),
        .bins = settings->bins,
        .levels_per_bin = levels_per_bin,
        .reachable_bins = 1 + TOP_LEVEL / levels_per_bin,
        .right_weights = oph_scratch(call, width * sizeof(double)),
        .workspaces = oph_scratch(call, part_count * sizeof(workspace)),
    };
    if (!grid->right_weights || !grid->workspaces ||
        !lay_out_axis(call, &grid->rows, height, settings->tile_height) ||
        !lay_out_axis(call, &grid->columns, width, settings->tile_width))
        return NULL;
    for (int64_t x = 0; x < width; x++) grid->right_weights[x] = weight_of(&grid->columns, x);
    for (int64_t part = 0; part < part_count; part++)
        if (!create_workspace(grid, &grid->workspaces[part])) return NULL;
    return grid;
}

int32_t tile_grid_levels_per_bin(const tile_grid *grid) {
    return grid->levels_per_bin;
}

/* ---- Maps ---- */

static void count_tile(const tile_grid *grid, const uint16_t *bins, tile_span rows,
                       tile_span columns, int32_t *restrict counts) {
    memset(counts, 0, grid->bins * sizeof(int32_t));
    for (int64_t y = 0; y < rows.count; y++) {
        const uint16_t *row = bins + (rows.first + y) * grid->columns.size + columns.first;
        int32_t repeats = rows.repeats ? rows.repeats[y] : 1;
        if (columns.repeats) {
            for (int64_t x = 0; x < columns.count; x++)
                counts[row[x]] += repeats * columns.repeats[x];
        } else {
#pragma GCC unroll 4
            for (int64_t x = 0; x < columns.count; x++) counts[row[x]] += repeats;
        }
    }
}

/* Makes the lower maps the upper ones, and those of `tile_row` the lower. False if cancelled. */
static bool push_tile_row(const tile_grid *grid, const workspace *work, const uint16_t *bins,
                          int64_t tile_row, poller *poll) {
    tile_span rows = span_of(&grid->rows, tile_row);
    for (int64_t column = 0; column < grid->columns.tile_count; column++) {
        tile_span columns = span_of(&grid->columns, column);
        if (poll_after(poll, PIXEL_WORK * (rows.count * columns.count + grid->bins)) != OPH_OK)
            return false;
        count_tile(grid, bins, rows, columns, work->counts);
        grid->loops->clip(work->counts, grid->bins, grid->area, grid->count_limit);
        grid->loops->push_map(work->counts, grid->reachable_bins, grid->area,
                              work->pairs + column * grid->reachable_bins);
    }
    return true;
}

/* The same as pushing the lower row of tiles again. */
static void repeat_tile_row(const tile_grid *grid, const workspace *work) {
    uint32_t *pairs = work->pairs;
    for (int64_t i = 0, count = grid->columns.tile_count * grid->reachable_bins; i < count; i++)
        pairs[i] = (pairs[i] >> 16) * 0x10001U;
}

/* ---- Blending ---- */

static void look_up_row(const tile_grid *grid, const uint32_t *pairs, const uint16_t *bins,
                        uint32_t *restrict left, uint32_t *restrict right) {
    const tile_axis *axis = &grid->columns;
    for (int64_t gap = 0, x = 0; x < axis->size; gap++) {
        const uint32_t *left_pairs = pairs + nearest_tile(axis, gap - 1) * grid->reachable_bins;
        const uint32_t *right_pairs = pairs + nearest_tile(axis, gap) * grid->reachable_bins;
        int64_t end = clamp((gap + 1) * axis->tile_size - axis->tile_size / 2, 0, axis->size);
#pragma GCC unroll 4
        for (; x < end; x++) {
            left[x] = left_pairs[bins[x]];
            right[x] = right_pairs[bins[x]];
        }
    }
}

void tile_grid_map_rows(const tile_grid *grid, int64_t part, const uint16_t *bins, int64_t begin,
                        int64_t end, uint16_t *levels, poller *poll) {
    const workspace *work = &grid->workspaces[part];
    int64_t width = grid->columns.size;
    int64_t next_row = gap_of(&grid->rows, begin) - 1, lower_row = -1;
    for (int64_t y = begin; y < end && poll_after(poll, PIXEL_WORK * width) == OPH_OK; y++) {
        for (; next_row <= gap_of(&grid->rows, y); next_row++) {
            int64_t tile_row = nearest_tile(&grid->rows, next_row);
            if (tile_row == lower_row)
                repeat_tile_row(grid, work);
            else if (!push_tile_row(grid, work, bins, tile_row, poll))
                return;
            lower_row = tile_row;
        }
        look_up_row(grid, work->pairs, bins + y * width, work->left, work->right);
        blend_row row = {work->left, work->right, grid->right_weights, weight_of(&grid->rows, y)};
        grid->loops->blend(&row, width, levels + y * width);
    }
}
