/* Takes an image through the four passes of equalisation: read, bin, map and write.
 *
 * Each pass needs all of the one before, and is split between threads by rows. */
#include "equalize.h"

#include <math.h>

/* In pixels and histogram bins. Less than this is done before another thread has woken. */
enum { WORK_PER_THREAD = 1 << 17 };

/* The rows of one thread, and what it found in them. */
typedef struct {
    int64_t first_row, end_row;
    int64_t first_pixel, pixel_count;
    value_range range;
    bool valid;
} image_part;

typedef struct equalization equalization;
/* Does `count` pixels of a part, from `first` on. */
typedef void pixel_pass(const equalization *job, image_part *part, int64_t first, int64_t count);

struct equalization {
    const image_loops *loops;
    const oph_tensor *image, *output;
    pixel_type type;
    int channels;
    tile_grid *grid;
    uint16_t *values; /* the brightness of each pixel, and then its bin */
    uint16_t *levels; /* its equalised brightness */
    image_part *parts;
    int64_t part_count;
    pixel_pass *pass; /* the one that is running */
    stretch to_unit;  /* for the results of the pass before it */
};

static const value_range empty_range = {UINT16_MAX, 0};

/* ---- The passes ---- */

static void *pixel_at(const oph_tensor *image, int64_t pixel) {
    int64_t channels = image->rank == 3 ? image->shape[2] : 1;
    return oph_u8(image) + pixel * channels * oph_dtype_size(image->dtype);
}

static void read_pass(const equalization *job, image_part *part, int64_t first, int64_t count) {
    uint16_t *values = job->values + first;
    part->valid &=
        job->loops->read[job->type](pixel_at(job->image, first), job->channels, count, values);
    job->loops->widen_range(values, count, &part->range);
}

static void bin_pass(const equalization *job, image_part *part, int64_t first, int64_t count) {
    (void)part;
    job->loops->bin(job->values + first, count, job->to_unit, tile_grid_levels_per_bin(job->grid));
}

static void write_pass(const equalization *job, image_part *part, int64_t first, int64_t count) {
    (void)part;
    job->loops->write[job->type](pixel_at(job->image, first), job->channels, count,
                                 job->levels + first, job->to_unit, pixel_at(job->output, first));
}

static void pass_over_parts(void *context, int64_t begin, int64_t end, poller *poll) {
    enum { SLICE = POLL_WORK / PIXEL_WORK };
    const equalization *job = context;
    for (image_part *part = job->parts + begin; part < job->parts + end; part++) {
        for (int64_t done = 0; done < part->pixel_count; done += SLICE) {
            int64_t count = part->pixel_count - done < SLICE ? part->pixel_count - done : SLICE;
            job->pass(job, part, part->first_pixel + done, count);
            if (poll_after(poll, PIXEL_WORK * count) != OPH_OK) return;
        }
    }
}

static void map_parts(void *context, int64_t begin, int64_t end, poller *poll) {
    const equalization *job = context;
    for (int64_t i = begin; i < end; i++) {
        image_part *part = &job->parts[i];
        tile_grid_map_rows(job->grid, i, job->values, part->first_row, part->end_row, job->levels,
                           poll);
        if (poll->code != OPH_OK) return;
        part->range = empty_range;
        job->loops->widen_range(job->levels + part->first_pixel, part->pixel_count, &part->range);
    }
}

/* count_parts has made each part worth a thread. */
static oph_code run_parts(oph_call *call, equalization *job, polled_task task) {
    return polled_for(call, job->part_count, POLL_WORK, task, job);
}

static oph_code run_pass(oph_call *call, equalization *job, pixel_pass *pass) {
    job->pass = pass;
    return run_parts(call, job, pass_over_parts);
}

/* ---- Between the passes ---- */

/* The stretch that takes the range of the last pass to [0, 1]. A constant image has no range: its
 * value is cut off at `top`, and becomes that share of `top`. */
static stretch stretch_of(const equalization *job, int32_t top) {
    value_range range = empty_range;
    for (int64_t i = 0; i < job->part_count; i++) {
        value_range found = job->parts[i].range;
        if (found.low < range.low) range.low = found.low;
        if (found.high > range.high) range.high = found.high;
    }
    if (range.low < range.high) return (stretch){range.low, range.high - range.low};
    return (stretch){range.low > top ? range.low - top : 0, top};
}

/* Names the first channel that is out of range, at or after a pixel. There must be one. */
static oph_code fail_on_invalid_pixel(oph_call *call, const equalization *job, int64_t pixel) {
    const oph_tensor *image = job->image;
    for (int64_t i = pixel * job->channels;; i++) {
        double value = job->type == PIXEL_FLOAT32 ? oph_f32(image)[i] : oph_f64(image)[i];
        bool is_alpha = i % job->channels == 3;
        if (is_alpha || fabs(value) <= 1) continue;
        long long row = i / job->channels / image->shape[1];
        long long column = i / job->channels % image->shape[1];
        if (isnan(value))
            return oph_fail(call, OPH_INVALID_ARGUMENT,
                            "\"image\" has NaN at row %lld, column %lld; replace it with a number "
                            "in [-1, 1]",
                            row, column);
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"image\" has %.*g at row %lld, column %lld, but a float image must lie "
                        "in [-1, 1]; scale it, as with image / 255 (not //), or pass it as uint8",
                        job->type == PIXEL_FLOAT32 ? 9 : 17, value, row, column);
    }
}

/* ---- The whole ---- */

static pixel_type pixel_type_of(oph_dtype dtype) {
    switch (dtype) {
    case OPH_UINT8: return PIXEL_UINT8;
    case OPH_UINT16: return PIXEL_UINT16;
    case OPH_FLOAT32: return PIXEL_FLOAT32;
    default: return PIXEL_FLOAT64;
    }
}

/* Each part makes the maps of all the tiles that it touches, so it gets at least a row of them. */
static int64_t count_parts(const oph_call *call, const tile_settings *settings, int64_t height,
                           int64_t width) {
    int64_t tile_rows = height / settings->tile_height;
    int64_t work = height * width + tile_rows * (width / settings->tile_width) * settings->bins;
    int64_t count = work / WORK_PER_THREAD;
    if (count > tile_rows) count = tile_rows;
    if (count > call->thread_count) count = call->thread_count;
    return count > 1 ? count : 1;
}

static bool lay_out(oph_call *call, equalization *job, const tile_settings *settings) {
    int64_t height = job->image->shape[0], width = job->image->shape[1];
    int64_t count = job->part_count = count_parts(call, settings, height, width);
    job->grid = tile_grid_create(call, job->loops, settings, height, width, count);
    job->values = oph_scratch(call, height * width * sizeof(uint16_t));
    job->levels = oph_scratch(call, height * width * sizeof(uint16_t));
    job->parts = oph_scratch(call, count * sizeof(image_part));
    if (!job->grid || !job->values || !job->levels || !job->parts) return false;
    for (int64_t i = 0; i < count; i++) {
        int64_t first = height * i / count, end = height * (i + 1) / count;
        job->parts[i] = (image_part){.first_row = first,
                                     .end_row = end,
                                     .first_pixel = first * width,
                                     .pixel_count = (end - first) * width,
                                     .range = empty_range,
                                     .valid = true};
    }
    return true;
}

oph_code equalize_image(oph_call *call, const image_loops *loops, const tile_settings *settings) {
    const oph_tensor *image = oph_input(call, 0);
    equalization job = {
        .loops = loops,
        .image = image,
        .output = oph_output(call, 0),
        .type = pixel_type_of(image->dtype),
        .channels = image->rank == 3 ? (int)image->shape[2] : 1,
    };
    if (!lay_out(call, &job, settings)) return OPH_FAILED;

    oph_code code = run_pass(call, &job, read_pass);
    if (code != OPH_OK) return code;
    for (int64_t i = 0; i < job.part_count; i++)
        if (!job.parts[i].valid) return fail_on_invalid_pixel(call, &job, job.parts[i].first_pixel);

    job.to_unit = stretch_of(&job, TOP_LEVEL);
    code = run_pass(call, &job, bin_pass);
    if (code == OPH_OK) code = run_parts(call, &job, map_parts);
    if (code != OPH_OK) return code;

    job.to_unit = stretch_of(&job, 1);
    return run_pass(call, &job, write_pass);
}
