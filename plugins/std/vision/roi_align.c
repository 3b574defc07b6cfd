/* RoiAlign. The samples of a region form a grid, so each axis has a table of its own. */
#include <inttypes.h>
#include <math.h>

#include "basic/elements.h"
#include "basic/symbols.h"
#include "ops.h"
#include "simd/reals.h"

enum { X, ROIS, BATCH_INDICES };
/* Version 10 has no COORDINATES, and so shifts nothing. */
enum { OUTPUT_HEIGHT, OUTPUT_WIDTH, SAMPLING_RATIO, SPATIAL_SCALE, MODE, COORDINATES };
enum { AVERAGE, MAXIMUM };
enum { UNSHIFTED, HALF_PIXEL };
static const char *const modes[] = {"avg", "max", NULL};
static const char *const coordinates[] = {"output_half_pixel", "half_pixel", NULL};

/* Along one axis of a region. It also bounds the work of a bin, within which nothing polls. */
enum { SAMPLE_LIMIT = 1 << 13 };

enum { CHANNEL_GROUP = 8 };

/* A place between two rows or columns, with the weight of each. */
typedef struct sample {
    int64_t offsets[2]; /* in a plane */
    double weights[2];
} sample;

static bool is_outside(const sample *self) {
    return self->offsets[0] < 0;
}

typedef struct align_job {
    oph_call *call;
    oph_dtype dtype; /* the working type */
    int32_t mode, coordinates;
    const void *x;
    const double *rois;
    void *y;
    int64_t plane_count, bin_count; /* of a channel of X, and of Y */
    int64_t table_length;
    sample *tables; /* two for each worker */
} align_job;

static oph_code read_choices(align_job *job) {
    STD_TRY(std_choose_attribute(job->call, MODE, modes, &job->mode));
    return std_choose_attribute(job->call, COORDINATES, coordinates, &job->coordinates);
}

oph_code vision_roi_align_infer(oph_call *call) {
    STD_TRY(std_check_attribute(call, OUTPUT_HEIGHT, 1, SAMPLE_LIMIT));
    STD_TRY(std_check_attribute(call, OUTPUT_WIDTH, 1, SAMPLE_LIMIT));
    STD_TRY(std_check_attribute(call, SAMPLING_RATIO, 0, SAMPLE_LIMIT));
    return read_choices(&(align_job){.call = call});
}

/* How a region is cut along an axis: 0 for rows, and 1 for columns. */
typedef struct cut {
    double start, bin_size;
    double bin_count, per_bin;
} cut;

static cut cut_of(const align_job *job, int64_t region, int32_t axis) {
    const double scale = oph_float_attribute(job->call, SPATIAL_SCALE);
    double ends[2];
    for (int64_t i = 0; i < 2; i++) {
        ends[i] = vision_rounded(job->dtype, job->rois[4 * region + 2 * i + 1 - axis] * scale);
        if (job->coordinates == HALF_PIXEL) ends[i] = vision_rounded(job->dtype, ends[i] - 0.5);
    }
    double size = vision_rounded(job->dtype, ends[1] - ends[0]);
    if (job->coordinates == UNSHIFTED && size < 1) size = 1;
    cut self = {.start = ends[0],
                .bin_count = (double)oph_int_attribute(job->call, OUTPUT_HEIGHT + axis),
                .per_bin = (double)oph_int_attribute(job->call, SAMPLING_RATIO)};
    self.bin_size = vision_rounded(job->dtype, size / self.bin_count);
    if (self.per_bin == 0) self.per_bin = fmax(ceil(self.bin_size), 0);
    return self;
}

/* Returns the samples per bin. Up to a pixel outside the image, a sample takes the edge's value. */
static int64_t fill_table(const align_job *job, int64_t region, int32_t axis, sample *table) {
    const int64_t *sizes = oph_input(job->call, X)->shape + 2;
    const int64_t last = sizes[axis] - 1, stride = axis == 0 ? sizes[1] : 1;
    const cut along = cut_of(job, region, axis);
    const int64_t count = (int64_t)(along.bin_count * along.per_bin);
    for (int64_t i = 0; i < count; i++) {
        double place = along.start + ((double)i + 0.5) * along.bin_size / along.per_bin;
        place = vision_rounded(job->dtype, place);
        table[i] = (sample){{-1, -1}, {0, 0}};
        if (place < -1 || place > (double)sizes[axis] || last < 0) continue;
        place = fmin(fmax(place, 0), (double)last);
        const int64_t low = (int64_t)place;
        const double share = place - (double)low;
        table[i] = (sample){{low * stride, std_min(low + 1, last) * stride}, {1 - share, share}};
    }
    return (int64_t)along.per_bin;
}

/* The samples of one bin. */
typedef struct bin {
    const sample *rows, *columns;
    int64_t row_count, column_count;
} bin;

/* In ONNX the maximum is over the weighted corners of each sample, not over their sums. */
static double largest_in(oph_dtype dtype, const void *plane, bin at) {
    double largest = -INFINITY;
    for (const sample *r = at.rows; r < at.rows + at.row_count; r++) {
        for (const sample *c = at.columns; c < at.columns + at.column_count; c++) {
            for (int i = 0; i < 4; i++) {
                const int64_t place = r->offsets[i / 2] + c->offsets[i % 2];
                const double weight = r->weights[i / 2] * c->weights[i % 2];
                const double corner =
                    is_outside(r) || is_outside(c) ? 0 : weight * real_get(dtype, plane, place);
                largest = STD_LARGER_OR_NAN(largest, corner);
            }
        }
    }
    return at.row_count * at.column_count > 0 ? largest : 0;
}

/* Takes the means of `count` planes, which are `step` apart. They share the work on the tables, and
 * their sums do not wait for one another. */
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define DEFINE_MEANS(name, T)                                                                      \
    static void name(const T *planes, int64_t step, int64_t count, bin at, T *y, int64_t y_step) { \
        T sums[CHANNEL_GROUP] = {0};                                                               \
        for (const sample *r = at.rows; r < at.rows + at.row_count; r++) {                         \
            for (const sample *c = at.columns; c < at.columns + at.column_count; c++) {            \
                if (is_outside(r) || is_outside(c)) continue;                                      \
                const T *above = planes + r->offsets[0], *below = planes + r->offsets[1];          \
                const int64_t left = c->offsets[0], right = c->offsets[1];                         \
                T weights[4];                                                                      \
                for (int i = 0; i < 4; i++)                                                        \
                    weights[i] = (T)(r->weights[i / 2] * c->weights[i % 2]);                       \
                for (int64_t i = 0; i < count; i++, above += step, below += step) {                \
                    sums[i] += (weights[0] * above[left] + weights[1] * above[right]) +            \
                               (weights[2] * below[left] + weights[3] * below[right]);             \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
        const T share = 1 / (T)std_max(at.row_count * at.column_count, 1);                         \
        for (int64_t i = 0; i < count; i++) y[i * y_step] = sums[i] * share;                       \
    }
// NOLINTEND(bugprone-macro-parentheses)
DEFINE_MEANS(mean_floats, float)
DEFINE_MEANS(mean_doubles, double)

static void pool_bin(const align_job *job, const void *planes, int64_t count, bin at, void *y) {
    const int64_t step = job->plane_count, y_step = job->bin_count;
    if (job->mode == MAXIMUM) {
        for (int64_t i = 0; i < count; i++) {
            const void *plane = std_at(planes, i * step, oph_dtype_size(job->dtype));
            real_set(job->dtype, y, i * y_step, largest_in(job->dtype, plane, at));
        }
    } else if (job->dtype == OPH_FLOAT32) {
        mean_floats(planes, step, count, at, y, y_step);
    } else {
        mean_doubles(planes, step, count, at, y, y_step);
    }
}

static oph_code align_region(const align_job *job, int64_t region, poller *poll) {
    const int64_t *out = oph_output(job->call, 0)->shape, size = oph_dtype_size(job->dtype);
    const int64_t image = oph_i64(oph_input(job->call, BATCH_INDICES))[region];
    sample *rows = job->tables + 2 * poll->worker * job->table_length;
    sample *columns = rows + job->table_length;
    bin at = {.row_count = fill_table(job, region, 0, rows),
              .column_count = fill_table(job, region, 1, columns)};
    for (int64_t channel = 0; channel < out[1]; channel += CHANNEL_GROUP) {
        const int64_t count = std_min(CHANNEL_GROUP, out[1] - channel);
        const void *planes = std_at(job->x, (image * out[1] + channel) * job->plane_count, size);
        char *y = std_at(job->y, (region * out[1] + channel) * job->bin_count, size);
        for (int64_t row = 0; row < out[2]; row++) {
            for (int64_t column = 0; column < out[3]; column++, y += size) {
                STD_TRY(poll_after(poll, 8 * count * (1 + at.row_count * at.column_count)));
                at.rows = rows + row * at.row_count;
                at.columns = columns + column * at.column_count;
                pool_bin(job, planes, count, at, y);
            }
        }
    }
    return OPH_OK;
}

static void align_part(void *context, int64_t begin, int64_t end, poller *poll) {
    for (int64_t region = begin; region < end; region++)
        if (align_region(context, region, poll) != OPH_OK) return;
}

/* Also finds `table_length`. */
static oph_code check_regions(oph_call *call, align_job *job) {
    const oph_tensor *indices = oph_input(call, BATCH_INDICES);
    const int64_t image_count = oph_input(call, X)->shape[0];
    for (int64_t region = 0; region < indices->shape[0]; region++) {
        const int64_t image = oph_i64(indices)[region];
        if (image < 0 || image >= image_count) {
            return oph_fail(call, OPH_OUT_OF_RANGE,
                            "\"batch_indices\" holds %" PRId64 ", but \"X\" has %" PRId64 " images",
                            image, image_count);
        }
        for (int32_t axis = 0; axis < 2; axis++) {
            const cut along = cut_of(job, region, axis);
            const double count = along.bin_count * along.per_bin;
            if (!isfinite(along.bin_size) || !isfinite(along.start) || count > SAMPLE_LIMIT) {
                return oph_fail(call, OPH_INVALID_ARGUMENT,
                                "region %" PRId64 " of \"rois\" must be finite, and take at most "
                                "%d samples along an axis",
                                region, SAMPLE_LIMIT);
            }
            job->table_length = std_max(job->table_length, (int64_t)count);
        }
    }
    return OPH_OK;
}

oph_code vision_roi_align(oph_call *call) {
    const oph_tensor *x = oph_input(call, X), *y = oph_output(call, 0);
    if (oph_count(y) == 0) return OPH_OK;
    align_job job = {.call = call,
                     .dtype = std_working_dtype(x->dtype),
                     .plane_count = x->shape[2] * x->shape[3],
                     .bin_count = y->shape[2] * y->shape[3]};
    job.x = std_elements_as(call, x, job.dtype);
    job.rois = std_elements_as(call, oph_input(call, ROIS), OPH_FLOAT64);
    job.y = std_draft_as(call, y, job.dtype);
    if (!job.x || !job.rois || !job.y) return OPH_OUT_OF_MEMORY;
    STD_TRY(read_choices(&job));
    STD_TRY(check_regions(call, &job));
    job.tables = std_scratch(call, 2 * job.table_length * call->thread_count, sizeof(sample));
    if (!job.tables) return OPH_OUT_OF_MEMORY;
    const int64_t work = 64 * (oph_count(y) / y->shape[0] + job.table_length);
    STD_TRY(polled_for(call, y->shape[0], work, align_part, &job));
    return std_commit(call, job.dtype, job.y, y);
}
