/* GridSample. The taps of a point, which are the pixels that it reads and their weights, are found
 * once for a block of points, and then serve every channel. */
#include <math.h>

#include "basic/elements.h"
#include "ops.h"

enum { X, GRID };
enum { MODE, PADDING_MODE, ALIGN_CORNERS };
enum { ZEROS, BORDER, REFLECTION };

/* Each mode has two names, since version 20 renamed them; and this many taps along an axis. */
static const char *const modes[] = {"nearest", "linear", "cubic", "bilinear", "bicubic", NULL};
static const int32_t mode_widths[] = {1, 2, 4, 2, 4};
static const char *const paddings[] = {"zeros", "border", "reflection", NULL};

/* A cubic point has 4 to the power of the spatial rank taps. */
enum { SPATIAL_RANK_LIMIT = 5, BLOCK_TAPS = 1 << 2 * SPATIAL_RANK_LIMIT };

typedef struct tap {
    int64_t source;
    double weight;
} tap;

typedef struct sampling {
    int32_t width, padding;
    bool aligns_corners;
    int32_t rank;         /* spatial */
    const int64_t *sizes; /* of the image's spatial axes */
    oph_dtype dtype;      /* the working type */
    oph_dtype grid_dtype;
    const double *grid;
    const void *x;
    void *y;
    int64_t channels, plane_count, point_count; /* of one image */
    int64_t tap_count;                          /* the most that a point has */
} sampling;

static oph_code read_attributes(oph_call *call, sampling *self) {
    int32_t mode;
    STD_TRY(std_choose_attribute(call, MODE, modes, &mode));
    self->width = mode_widths[mode];
    self->aligns_corners = oph_int_attribute(call, ALIGN_CORNERS);
    return std_choose_attribute(call, PADDING_MODE, paddings, &self->padding);
}

oph_code vision_grid_sample_infer(oph_call *call) {
    const oph_type *x = oph_input_type(call, X), *grid = oph_input_type(call, GRID);
    sampling self;
    STD_TRY(read_attributes(call, &self));
    if (self.width > 1 && x->dtype == OPH_STRING)
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"X\" is string, so \"mode\" must be \"nearest\"");
    if (x->rank == OPH_RANK_UNKNOWN || grid->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    if (x->rank < 3 || x->rank > 2 + SPATIAL_RANK_LIMIT || grid->rank != x->rank ||
        std_dims_differ(grid->dims[grid->rank - 1], x->rank - 2)) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"X\" has shape %s and \"grid\" %s, but they need from 1 to %d spatial "
                        "axes alike, and a coordinate for each",
                        oph_shape_text(call, x->rank, x->dims),
                        oph_shape_text(call, grid->rank, grid->dims), SPATIAL_RANK_LIMIT);
    }
    oph_dim dims[OPH_MAX_RANK] = {std_dim_merge(x->dims[0], grid->dims[0]), x->dims[1]};
    for (int32_t i = 2; i < x->rank; i++) dims[i] = grid->dims[i - 1];
    return std_set_output_shape(call, 0, x->rank, dims);
}

/* ---- Taps ---- */

/* In pixels, and held to where whole numbers are exact. */
static double place_of(const sampling *self, double coordinate, int64_t size) {
    const double span = (double)(self->aligns_corners ? size - 1 : size);
    double place = vision_rounded(self->grid_dtype, coordinate + 1) * span;
    place = vision_rounded(self->grid_dtype, place);
    if (!self->aligns_corners) place = vision_rounded(self->grid_dtype, place - 1);
    return fmin(fmax(place / 2, -0x1p50), 0x1p50);
}

/* The pixel that stands for `index`, or -1 for a zero. */
static int64_t padded_index(const sampling *self, int64_t index, int64_t size) {
    if (index >= 0 && index < size) return index;
    if (self->padding == ZEROS) return -1;
    if (self->padding == BORDER || size == 1) return index < 0 ? 0 : size - 1;
    /* The mirror stands on the edge pixels' centres, or on their outer sides. */
    const int64_t period = 2 * (self->aligns_corners ? size - 1 : size);
    index = (index % period + period) % period;
    return index < size ? index : period - index - !self->aligns_corners;
}

/* The triangle, or Keys' cubic with a coefficient of -3/4. */
static double weight_at(int32_t width, double distance) {
    if (width < 4) return width == 1 ? 1 : 1 - distance;
    if (distance <= 1) return (1.25 * distance - 2.25) * distance * distance + 1;
    return -0.75 * (((distance - 5) * distance + 8) * distance - 4);
}

static int64_t find_axis_taps(const sampling *self, double coordinate, int64_t size, tap *taps) {
    if (isnan(coordinate)) return 0;
    const double place = place_of(self, coordinate, size);
    const double first = self->width == 1 ? nearbyint(place) : floor(place) + 1 - self->width / 2.0;
    int64_t count = 0;
    for (int32_t i = 0; i < self->width; i++) {
        taps[count].source = padded_index(self, (int64_t)first + i, size);
        taps[count].weight = weight_at(self->width, fabs(first + i - place));
        count += taps[count].source >= 0;
    }
    return count;
}

/* A point lists its coordinates from the last axis to the first. Returns the number of taps. */
static int64_t find_taps(const sampling *self, const double *point, tap *taps) {
    int64_t count = self->plane_count > 0;
    taps[0] = (tap){0, 1};
    for (int32_t axis = 0; axis < self->rank && count > 0; axis++) {
        tap along[4];
        const int64_t size = self->sizes[axis];
        const int64_t width = find_axis_taps(self, point[self->rank - 1 - axis], size, along);
        for (int64_t i = count - 1; i >= 0; i--) {
            const tap outer = taps[i];
            for (int64_t j = 0; j < width; j++) {
                taps[i * width + j] =
                    (tap){outer.source * size + along[j].source, outer.weight * along[j].weight};
            }
        }
        count *= width;
    }
    return count;
}

/* ---- Sampling ---- */

/* The taps of point i end at `ends[i]`, where those of the next begin. */
typedef struct block {
    int64_t count;
    int32_t ends[BLOCK_TAPS];
    tap taps[BLOCK_TAPS];
} block;

static void copy_nearest(const sampling *self, const block *points, const void *x, void *y) {
    const int64_t size = oph_dtype_size(self->dtype);
    const void *zero = std_zero(self->dtype);
    for (int64_t i = 0, next = 0; i < points->count; i++) {
        std_move(std_at(y, i, size),
                 next < points->ends[i] ? std_at(x, points->taps[next++].source, size) : zero,
                 size);
    }
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define DEFINE_MIXING(name, T)                                                                     \
    static void name(const block *points, const T *x, T *y) {                                      \
        for (int64_t i = 0, next = 0; i < points->count; i++) {                                    \
            double sum = 0;                                                                        \
            for (; next < points->ends[i]; next++)                                                 \
                sum += points->taps[next].weight * x[points->taps[next].source];                   \
            y[i] = (T)sum;                                                                         \
        }                                                                                          \
    }
// NOLINTEND(bugprone-macro-parentheses)
DEFINE_MIXING(mix_floats, float)
DEFINE_MIXING(mix_doubles, double)

/* Items are the points of all images. */
static void sample_part(void *context, int64_t begin, int64_t end, poller *poll) {
    const sampling *self = context;
    const int64_t size = oph_dtype_size(self->dtype);
    block points;
    for (; begin < end; begin += points.count) {
        const int64_t image = begin / self->point_count, first = begin % self->point_count;
        points.count =
            std_min(std_min(end - begin, self->point_count - first), BLOCK_TAPS / self->tap_count);
        for (int64_t i = 0, used = 0; i < points.count; i++) {
            used += find_taps(self, self->grid + (begin + i) * self->rank, points.taps + used);
            points.ends[i] = (int32_t)used;
        }
        for (int64_t plane = image * self->channels; plane < (image + 1) * self->channels;
             plane++) {
            if (poll_after(poll, 4 * points.count * self->tap_count) != OPH_OK) return;
            const void *x = std_at(self->x, plane * self->plane_count, size);
            void *y = std_at(self->y, plane * self->point_count + first, size);
            if (self->width == 1)
                copy_nearest(self, &points, x, y);
            else if (self->dtype == OPH_FLOAT32)
                mix_floats(&points, x, y);
            else
                mix_doubles(&points, x, y);
        }
    }
}

oph_code vision_grid_sample(oph_call *call) {
    const oph_tensor *x = oph_input(call, X), *grid = oph_input(call, GRID);
    const oph_tensor *y = oph_output(call, 0);
    if (oph_count(y) == 0) return OPH_OK;
    sampling self = {.rank = x->rank - 2,
                     .sizes = x->shape + 2,
                     .grid_dtype = grid->dtype,
                     .channels = x->shape[1],
                     .plane_count = std_product(x->shape, 2, x->rank),
                     .point_count = std_product(y->shape, 2, y->rank),
                     .tap_count = 1};
    STD_TRY(read_attributes(call, &self));
    for (int32_t i = 0; i < self.rank; i++) self.tap_count *= self.width;
    self.dtype = self.width == 1          ? x->dtype
                 : std_is_float(x->dtype) ? std_working_dtype(x->dtype)
                                          : OPH_FLOAT64;
    self.x = std_elements_as(call, x, self.dtype);
    self.grid = std_elements_as(call, grid, OPH_FLOAT64);
    self.y = std_draft_as(call, y, self.dtype);
    if (!self.x || !self.grid || !self.y) return OPH_OUT_OF_MEMORY;
    const int64_t work =
        self.tap_count * (STD_INDEXED_WORK + 4 * std_min(self.channels, POLL_WORK));
    STD_TRY(polled_for_groups(call, x->shape[0] * self.point_count, work,
                              BLOCK_TAPS / self.tap_count, sample_part, &self));
    return std_commit(call, self.dtype, self.y, y);
}
