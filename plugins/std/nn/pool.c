/* MaxPool and AveragePool. */
#include "pool.h"

#include <math.h>
#include <string.h>

#include "ops.h"
#include "simd/reals.h"
#include "slide.h"

oph_code nn_pool_window(oph_call *call, int32_t rank, const oph_dim *dims, nn_window *out_window) {
    const nn_window_options options = {.dilations = call->attribute_count > NN_POOL_DILATIONS
                                                        ? call->attributes[NN_POOL_DILATIONS]
                                                        : NULL,
                                       .ceil_mode = oph_int_attribute(call, NN_CEIL_MODE)};
    return nn_window_read(call, rank, dims, options, out_window);
}

static double taps_counted(const nn_axis *axis, int64_t along, bool counts_padding) {
    const int64_t start = along * axis->stride;
    const nn_span counted =
        counts_padding
            ? nn_span_inside(start, axis->dilation, axis->kernel,
                             axis->pad_before + axis->input + axis->pad_after)
            : nn_span_inside(start - axis->pad_before, axis->dilation, axis->kernel, axis->input);
    return (double)std_max(counted.end - counted.begin, 1);
}

static double divisor_at(const nn_window *window, int64_t position, bool counts_padding) {
    double divisor = 1;
    for (int32_t i = window->rank - 1; i >= 0; i--) {
        const nn_axis *axis = &window->axes[i];
        divisor *= taps_counted(axis, position % axis->output, counts_padding);
        position /= axis->output;
    }
    return divisor;
}

/* From the last axis on, each repeats the list so far for each of its positions. */
oph_code nn_pool_divisors(oph_call *call, const nn_window *window, bool counts_padding,
                          oph_dtype dtype, void *divisors) {
    if (window->output_count == 0) return OPH_OK;
    poller poll = {.call = call};
    int64_t count = 1;
    real_set(dtype, divisors, 0, 1);
    for (int32_t i = window->rank - 1; i >= 0; i--) {
        for (int64_t along = window->axes[i].output - 1; along >= 0; along--) {
            STD_TRY(poll_after(&poll, STD_INDEXED_WORK + 4 * count));
            const double taps = taps_counted(&window->axes[i], along, counts_padding);
            for (int64_t j = 0; j < count; j++)
                real_set(dtype, divisors, along * count + j, taps * real_get(dtype, divisors, j));
        }
        count *= window->axes[i].output;
    }
    return OPH_OK;
}

oph_code nn_pool_infer(oph_call *call) {
    const oph_type *x = oph_input_type(call, 0);
    const int64_t spatial_rank = call->attributes[NN_KERNEL_SHAPE]->count;
    if (spatial_rank == 0) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"kernel_shape\" is empty, but needs a size for each spatial axis");
    }
    nn_window window;
    if (x->rank != OPH_RANK_UNKNOWN) STD_TRY(nn_pool_window(call, x->rank, x->dims, &window));
    for (int64_t output = 0; output < call->output_count; output++) {
        STD_TRY(x->rank == OPH_RANK_UNKNOWN
                    ? std_set_output_rank(call, output, spatial_rank + 2)
                    : nn_window_set_output(call, output, &window, x->dims[0], x->dims[1]));
    }
    return OPH_OK;
}

typedef struct pool_job {
    nn_window window;
    oph_dtype dtype; /* the working type */
    bool averages, counts_padding, column_major;
    const void *x;
    void *y;
    int64_t *indices;
} pool_job;

/* ---- The plain path, for any type and window ---- */

/* The taps of one position that lie inside the input: a box, from the element at `corner`. */
typedef struct box {
    int64_t sizes[OPH_MAX_RANK], steps[OPH_MAX_RANK];
    int64_t corner, count;
} box;

static void find_box(const pool_job *job, int64_t position, box *taps) {
    taps->corner = 0;
    taps->count = job->window.input_count != 0;
    int64_t step = taps->count;
    for (int32_t i = job->window.rank - 1; i >= 0; i--) {
        const nn_axis *axis = &job->window.axes[i];
        const int64_t first = position % axis->output * axis->stride - axis->pad_before;
        const nn_span inside = nn_span_inside(first, axis->dilation, axis->kernel, axis->input);
        const int64_t counted = taps->sizes[i] = inside.end - inside.begin;
        taps->steps[i] = counted > 1 ? axis->dilation * step : 0;
        taps->count *= counted;
        if (counted) taps->corner += (first + inside.begin * axis->dilation) * step;
        step *= axis->input;
        position /= axis->output;
    }
}

/* Moves `place` to the next tap of the box, and returns that tap's offset. */
static int64_t next_tap(const box *taps, int32_t rank, int64_t *place, int64_t offset) {
    for (int32_t i = rank - 1; i >= 0; i--) {
        if (++place[i] < taps->sizes[i]) return offset + taps->steps[i];
        offset -= (place[i] - 1) * taps->steps[i];
        place[i] = 0;
    }
    return offset;
}

static double element_of(const pool_job *job, int64_t index) {
    switch (job->dtype) {
    case OPH_INT8: return ((const int8_t *)job->x)[index];
    case OPH_UINT8: return ((const uint8_t *)job->x)[index];
    default: return real_get(job->dtype, job->x, index);
    }
}

static void set_result(const pool_job *job, int64_t index, double value) {
    switch (job->dtype) {
    case OPH_INT8: ((int8_t *)job->y)[index] = (int8_t)fmax(value, INT8_MIN); break;
    case OPH_UINT8: ((uint8_t *)job->y)[index] = (uint8_t)fmax(value, 0); break;
    default: real_set(job->dtype, job->y, index, value); break;
    }
}

/* The index that ONNX gives to the element at `offset` of a plane. */
static int64_t index_of(const pool_job *job, int64_t plane, int64_t offset) {
    const nn_window *window = &job->window;
    int64_t index = offset;
    if (job->column_major) {
        index = 0;
        for (int32_t i = window->rank - 1; i >= 0; i--) {
            index = index * window->axes[i].input + offset % window->axes[i].input;
            offset /= window->axes[i].input;
        }
    }
    return plane * window->input_count + index;
}

static void pool_box(const pool_job *job, const box *taps, int64_t plane, int64_t position) {
    int64_t place[OPH_MAX_RANK];
    memset(place, 0, (size_t)job->window.rank * sizeof *place);
    double sum = 0, largest = -INFINITY;
    int64_t offset = taps->corner, winner = offset;
    for (int64_t i = 0; i < taps->count; i++) {
        const double value = element_of(job, plane * job->window.input_count + offset);
        sum += value;
        if (value > largest || (isnan(value) && !isnan(largest))) {
            largest = value;
            winner = offset;
        }
        offset = next_tap(taps, job->window.rank, place, offset);
    }
    const int64_t index = plane * job->window.output_count + position;
    if (job->averages) sum /= divisor_at(&job->window, position, job->counts_padding);
    set_result(job, index, job->averages ? sum : largest);
    if (job->indices) job->indices[index] = taps->count ? index_of(job, plane, winner) : -1;
}

static void pool_plainly(void *context, int64_t begin, int64_t end, poller *poll) {
    const pool_job *job = context;
    for (int64_t plane = begin; plane < end; plane++) {
        for (int64_t position = 0; position < job->window.output_count; position++) {
            box taps;
            find_box(job, position, &taps);
            pool_box(job, &taps, plane, position);
            if (poll_after(poll, STD_INDEXED_WORK + 8 * taps.count) != OPH_OK) return;
        }
    }
}

/* ---- The vector path ---- */

/* A large window is quicker taken along the rows first, and then across them. */
static oph_code slide_along_rows(oph_call *call, nn_volume *volume, nn_sliding *sliding) {
    nn_axis *columns = &volume->axes[NN_COLUMNS];
    const int64_t height = volume->tap_count / columns->kernel,
                  rows = volume->input_count / columns->input;
    if (volume->tap_count <= 2 * (height + columns->kernel) || columns->output > columns->input ||
        nn_stencil_suits(volume, sliding->weights))
        return OPH_OK;
    const nn_volume along = {{nn_identity_axis(1), nn_identity_axis(rows), *columns},
                             volume->input_count,
                             rows * columns->output,
                             columns->kernel};
    float *sums = nn_scratch(call, OPH_FLOAT32, sliding->plane_count, along.output_count);
    if (!sums) return OPH_FAILED;
    STD_TRY(nn_slide(call, &(nn_sliding){&along, sliding->x, sums, sliding->plane_count,
                                         .weights = sliding->weights}));
    sliding->x = sums;
    *columns = nn_identity_axis(columns->output);
    volume->input_count = along.output_count;
    volume->tap_count = height;
    return OPH_OK;
}

static oph_code pool_by_sliding(oph_call *call, const pool_job *job, nn_volume *volume,
                                int64_t planes) {
    const nn_window *window = &job->window;
    nn_sliding sliding = {volume, job->x, job->y, .plane_count = planes};
    if (job->averages) {
        float *ones = nn_scratch(call, OPH_FLOAT32, 1, window->tap_count + window->output_count);
        if (!ones) return OPH_FAILED;
        for (int64_t i = 0; i < window->tap_count; i++) ones[i] = 1;
        float *divisors = ones + window->tap_count;
        STD_TRY(nn_pool_divisors(call, window, job->counts_padding, OPH_FLOAT32, divisors));
        sliding.weights = ones;
        sliding.divisors = divisors;
    }
    STD_TRY(slide_along_rows(call, volume, &sliding));
    return nn_slide(call, &sliding);
}

/* ---- The ops ---- */

static bool covers_each_plane(const nn_window *window) {
    for (int32_t i = 0; i < window->rank; i++) {
        const nn_axis *axis = &window->axes[i];
        if (axis->kernel != axis->input || axis->dilation != 1 || axis->pad_before ||
            axis->output != 1)
            return false;
    }
    return true;
}

static oph_code pool(oph_call *call, pool_job *job) {
    const oph_tensor *x = oph_input(call, 0), *y = oph_output(call, 0);
    if (oph_count(y) == 0) return OPH_OK;
    job->dtype = nn_working_dtype(x->dtype);
    STD_TRY(nn_pool_window(call, x->rank, x->shape, &job->window));
    if (job->averages && covers_each_plane(&job->window)) return nn_global_average_pool(call);
    STD_TRY(nn_read(call, x, &job->x));
    STD_TRY(nn_draft(call, y, &job->y));

    /* The vector path sums in float32, whose rounding would build up over a large window. */
    enum { MOST_SUMMED_TAPS = 4096 };
    const bool suits = job->averages ? job->window.tap_count <= MOST_SUMMED_TAPS : !job->indices;
    const int64_t planes = x->shape[0] * x->shape[1];
    nn_volume volume;
    if (suits && job->dtype == OPH_FLOAT32 && nn_volume_of(&job->window, &volume) &&
        nn_slide_suits(&volume)) {
        STD_TRY(pool_by_sliding(call, job, &volume, planes));
    } else {
        const int64_t cost = 64 * (job->window.input_count + job->window.output_count);
        STD_TRY(polled_for(call, planes, cost, pool_plainly, job));
    }
    nn_commit(y, job->y);
    return OPH_OK;
}

oph_code nn_max_pool(oph_call *call) {
    const oph_tensor *indices = oph_output(call, 1);
    pool_job job = {.column_major = oph_int_attribute(call, NN_STORAGE_ORDER),
                    .indices = indices ? oph_i64(indices) : NULL};
    return pool(call, &job);
}

oph_code nn_average_pool(oph_call *call) {
    pool_job job = {.averages = true,
                    .counts_padding = oph_int_attribute(call, NN_COUNT_INCLUDE_PAD)};
    return pool(call, &job);
}
