/* Measuring the distance between two files. */
#include "measure.h"

#include "tiles.h"

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static void heat_up(heat_map *heat, const tiles *walk, const int64_t *index, gaps found) {
    int64_t row = 0, rows = 1, column = 0, columns = 1;
    for (int32_t i = 0; i < walk->rank; i++) {
        row = row * columns + column;
        rows *= columns;
        column = index[i];
        columns = walk->shape[i];
    }
    struct heat_cell *cell =
        &heat->cells[row * heat->rows / rows][column * heat->columns / columns];
    if (is_worse(found, (gaps){cell->differs, cell->worst}))
        *cell = (struct heat_cell){(float)found.worst, found.differing != 0};
}

/* Goes through a run that has something to tell, element by element. */
static void examine(const tiles *walk, int64_t first, int64_t count, const tolerance *allowed,
                    measurement *result) {
    for (int64_t i = first; i < first + count; i++) {
        gaps found = gaps_between(walk->sides, i, 1, allowed);
        if (!is_worse(found, (gaps){0})) continue;
        int64_t index[OPH_MAX_RANK] = {0};
        tiles_locate(walk, i, index);
        if (result->heat) heat_up(result->heat, walk, index, found);
        if (found.differing) result->first_step = least(result->first_step, index[0]);
        if (is_worse(found, result->found)) {
            result->found.worst = found.worst;
            for (int32_t axis = 0; axis < walk->rank; axis++)
                result->worst_index[axis] = index[axis];
        }
        result->found.differing += found.differing;
    }
}

/* Only the worst run of a tile can hold a new worst element. */
static void measure_tile(const tiles *walk, const tolerance *allowed, measurement *result) {
    int64_t differing = result->found.differing;
    gaps worst = result->found;
    int64_t worst_run = -1;
    for (int64_t first = 0; first < walk->count; first += LONGEST_RUN) {
        int64_t count = least(LONGEST_RUN, walk->count - first);
        gaps found = gaps_between(walk->sides, first, count, allowed);
        differing += found.differing;
        if (is_worse(found, worst)) worst = found, worst_run = first;
        if (result->heat
                ? is_worse(found, (gaps){0})
                : result->wants_step && found.differing && walk->origin[0] < result->first_step)
            examine(walk, first, count, allowed, result);
    }
    if (worst_run >= 0)
        examine(walk, worst_run, least(LONGEST_RUN, walk->count - worst_run), allowed, result);
    result->found.differing = differing;
}

bool measure(oph_npy *const files[2], const tolerance *allowed, measurement *result, problem *why) {
    const oph_tensor *layout = oph_npy_describe(files[0])->layout;
    result->count = oph_count(layout);
    result->first_step = INT64_MAX;
    if (!result->count) return true;
    if (result->heat) {
        int64_t columns = layout->rank ? layout->shape[layout->rank - 1] : 1;
        result->heat->columns = (int)least(columns, HEAT_COLUMNS);
        result->heat->rows = (int)least(result->count / columns, HEAT_ROWS);
    }
    tiles walk;
    bool read = tiles_open(&walk, files, NULL, why);
    while (read && (read = tiles_read(&walk, why))) {
        measure_tile(&walk, allowed, result);
        if (!tiles_advance(&walk)) break;
    }
    tiles_close(&walk);
    return read;
}

/* ---- Transposes ---- */

typedef struct transpose_search {
    oph_npy *const *files;
    const tolerance *allowed;
    int32_t *axes;
    int tries_left;
    bool is_found;
} transpose_search;

static bool try_axes(transpose_search *search, problem *why) {
    tiles walk;
    bool read = tiles_open(&walk, search->files, search->axes, why);
    bool is_close = true;
    while (read && (read = tiles_read(&walk, why))) {
        for (int64_t first = 0; is_close && first < walk.count; first += LONGEST_RUN)
            is_close = !gaps_between(walk.sides, first, least(LONGEST_RUN, walk.count - first),
                                     search->allowed)
                            .differing;
        if (!is_close || !tiles_advance(&walk)) break;
    }
    tiles_close(&walk);
    search->is_found = read && is_close;
    return read;
}

/* Chooses a partner for each axis from `axis` on, among those that are not in the set `taken`. */
static bool pair_axes(transpose_search *search, int32_t axis, uint64_t taken, problem *why) {
    const oph_tensor *ours = oph_npy_describe(search->files[0])->layout;
    const oph_tensor *theirs = oph_npy_describe(search->files[1])->layout;
    if (axis == ours->rank) {
        bool moves = false;
        for (int32_t i = 0; i < axis; i++) moves |= search->axes[i] != i;
        search->tries_left--;
        return !moves || try_axes(search, why);
    }
    bool has_partner = false;
    for (int32_t i = 0; i < ours->rank && search->tries_left && !search->is_found; i++) {
        if (taken >> i & 1 || theirs->shape[i] != ours->shape[axis]) continue;
        has_partner = true;
        search->axes[axis] = i;
        if (!pair_axes(search, axis + 1, taken | UINT64_C(1) << i, why)) return false;
        if (ours->shape[axis] == 1) break; /* any other would do the same */
    }
    if (!has_partner) search->tries_left = 0; /* the shapes are not of the same sizes */
    return true;
}

bool find_transpose(oph_npy *const files[2], const tolerance *allowed, int32_t axes[OPH_MAX_RANK],
                    bool *out_found, problem *why) {
    enum { ORDERS_OF_FOUR_AXES = 24 };
    const oph_tensor *ours = oph_npy_describe(files[0])->layout;
    transpose_search search = {files, allowed, axes, ORDERS_OF_FOUR_AXES, false};
    bool is_possible = oph_count(ours) && ours->rank == oph_npy_describe(files[1])->layout->rank;
    bool read = !is_possible || pair_axes(&search, 0, 0, why);
    *out_found = search.is_found;
    return read;
}
