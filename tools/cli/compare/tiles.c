/* Reading two files tile by tile. */
#include "tiles.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A tile of files in one order stays in the cache. Otherwise it is about a square of the second
 * size, and at worst four times that. */
enum { CACHED_BYTES = 256 << 10, SQUARE_BYTES = 4 << 20 };

static int64_t product(const tiles *walk, const int64_t *sizes) {
    int64_t count = 1;
    for (int32_t i = 0; i < walk->rank; i++) count *= sizes[i];
    return count;
}

static void sort_axes(tile_source *source, int32_t rank) {
    for (int32_t axis = 0; axis < rank; axis++) {
        int32_t at = axis;
        for (; at > 0 && source->strides[source->axes[at - 1]] >= source->strides[axis]; at--)
            source->axes[at] = source->axes[at - 1];
        source->axes[at] = axis;
    }
}

static bool orders_agree(const tiles *walk) {
    for (int32_t i = 0; i < walk->rank; i++)
        if (walk->shape[i] > 1 && walk->sources[0].strides[i] != walk->sources[1].strides[i])
            return false;
    return true;
}

/* Widens the tile until a source gives at least `wanted` elements in a row. */
static void widen(tiles *walk, const tile_source *source, int64_t wanted) {
    for (int32_t i = 0; i < walk->rank && wanted > 1; i++) {
        int32_t axis = source->axes[i];
        int64_t size = wanted < walk->shape[axis] ? wanted : walk->shape[axis];
        if (size > walk->full_size[axis]) walk->full_size[axis] = size;
        wanted = (wanted + size - 1) / size;
    }
}

bool tiles_open(tiles *walk, oph_npy *const files[2], const int32_t *axes, problem *why) {
    const oph_tensor *first = oph_npy_describe(files[0])->layout;
    *walk = (tiles){.rank = first->rank, .shape = first->shape};
    int64_t bytes = 1;
    for (int side = 0; side < 2; side++) {
        const oph_npy_info *info = oph_npy_describe(files[side]);
        walk->sides[side] = (element_run){info->layout->dtype, info->element_bytes, NULL};
        if (info->element_bytes > bytes) bytes = info->element_bytes;
        walk->sources[side].file = files[side];
        for (int32_t i = 0; i < walk->rank; i++)
            walk->sources[side].strides[i] = info->layout->strides[side && axes ? axes[i] : i];
        sort_axes(&walk->sources[side], walk->rank);
    }
    bool agree = orders_agree(walk);
    int64_t row =
        agree ? CACHED_BYTES / bytes : (int64_t)sqrt((double)SQUARE_BYTES / (double)bytes);
    for (int32_t i = 0; i < walk->rank; i++) walk->full_size[i] = 1;
    for (int side = 0; side < 2; side++) widen(walk, &walk->sources[side], row);

    size_t count = (size_t)product(walk, walk->full_size);
    for (int side = 0; side < 2; side++) walk->sides[side].data = calloc(count, (size_t)bytes);
    if (!agree) walk->unordered = calloc(count, (size_t)bytes);
    return (walk->sides[0].data && walk->sides[1].data && (agree || walk->unordered)) ||
           problem_set(why, "out of memory");
}

void tiles_close(tiles *walk) {
    free(walk->sides[0].data);
    free(walk->sides[1].data);
    free(walk->unordered);
}

/* Where an element of the tile lies by `strides`, if elements are counted along `axes`. */
static int64_t offset_of(const tiles *walk, const int32_t *axes, const int64_t *strides,
                         int64_t element) {
    int64_t offset = 0;
    for (int32_t i = 0; i < walk->rank; i++) {
        offset += element % walk->size[axes[i]] * strides[axes[i]];
        element /= walk->size[axes[i]];
    }
    return offset;
}

static bool read_side(const tiles *walk, int side, char *to, problem *why) {
    const tile_source *source = &walk->sources[side];
    int64_t corner = 0;
    for (int32_t i = 0; i < walk->rank; i++) corner += walk->origin[i] * source->strides[i];
    int64_t row = 1;
    for (int32_t i = 0; i < walk->rank; i++) {
        row *= walk->size[source->axes[i]];
        if (walk->size[source->axes[i]] < walk->shape[source->axes[i]]) break;
    }
    for (int64_t done = 0; done < walk->count; done += row) {
        int64_t first = corner + offset_of(walk, source->axes, source->strides, done);
        if (!succeeded(oph_npy_read(source->file, first, row, to + done * walk->sides[side].bytes),
                       why))
            return false;
    }
    return true;
}

static inline void gather(char *to, const char *from, int64_t count, int64_t stride,
                          int64_t bytes) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * bytes, from + i * stride * bytes, (size_t)bytes);
}

static void reorder(const tiles *walk) {
    int64_t strides[OPH_MAX_RANK] = {0};
    for (int64_t i = 0, stride = 1; i < walk->rank;
         stride *= walk->size[walk->sources[1].axes[i++]])
        strides[walk->sources[1].axes[i]] = stride;
    const int32_t *axes = walk->sources[0].axes;
    int32_t fastest = 0;
    while (fastest < walk->rank - 1 && walk->size[axes[fastest]] == 1) fastest++;
    int64_t row = walk->size[axes[fastest]];
    int64_t bytes = walk->sides[1].bytes;
    for (int64_t done = 0; done < walk->count; done += row) {
        char *to = walk->sides[1].data + done * bytes;
        const char *from = walk->unordered + offset_of(walk, axes, strides, done) * bytes;
        if (bytes == sizeof(float)) /* the usual size needs no call */
            gather(to, from, row, strides[axes[fastest]], sizeof(float));
        else
            gather(to, from, row, strides[axes[fastest]], bytes);
    }
}

bool tiles_read(tiles *walk, problem *why) {
    for (int32_t i = 0; i < walk->rank; i++) {
        int64_t left = walk->shape[i] - walk->origin[i];
        walk->size[i] = left < walk->full_size[i] ? left : walk->full_size[i];
    }
    walk->count = product(walk, walk->size);
    if (!read_side(walk, 0, walk->sides[0].data, why) ||
        !read_side(walk, 1, walk->unordered ? walk->unordered : walk->sides[1].data, why))
        return false;
    if (walk->unordered) reorder(walk);
    return true;
}

bool tiles_advance(tiles *walk) {
    for (int32_t i = 0; i < walk->rank; i++) {
        int32_t axis = walk->sources[0].axes[i];
        walk->origin[axis] += walk->full_size[axis];
        if (walk->origin[axis] < walk->shape[axis]) return true;
        walk->origin[axis] = 0;
    }
    return false;
}

void tiles_locate(const tiles *walk, int64_t element, int64_t index[OPH_MAX_RANK]) {
    for (int32_t i = 0; i < walk->rank; i++) {
        int32_t axis = walk->sources[0].axes[i];
        index[axis] = walk->origin[axis] + element % walk->size[axis];
        element /= walk->size[axis];
    }
}
