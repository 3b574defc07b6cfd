/* Unfolds images by a window into the columns of a matrix, and folds such columns back. */
#include <string.h>

#include "basic/binary_loops.h"
#include "simd/reals.h"
#include "window.h"

/* What one tap reads at `length` positions of one line. Those of `inside` read the plane, from
 * `source` on and the last axis's stride apart; the others read padding. */
typedef struct tap_run {
    int64_t length;
    nn_span inside;
    int64_t source;
} tap_run;

/* The run from `position` to the end of its line, or of `most` positions if that is shorter. */
static tap_run run_from(const nn_window *window, int64_t tap, int64_t position, int64_t most) {
    tap_run run = {0};
    int64_t step = 1;
    for (int32_t i = window->rank - 1; i >= 0; i--) {
        const nn_axis *axis = &window->axes[i];
        const int64_t along = position % axis->output;
        int64_t place =
            along * axis->stride + tap % axis->kernel * axis->dilation - axis->pad_before;
        if (i == window->rank - 1) {
            run.length = std_min(most, axis->output - along);
            run.inside = nn_span_inside(place, axis->stride, run.length, axis->input);
            place += run.inside.begin * axis->stride;
        }
        if (place < 0 || place >= axis->input) return (tap_run){.length = run.length};
        run.source += place * step;
        step *= axis->input;
        position /= axis->output;
        tap /= axis->kernel;
    }
    return run;
}

static int64_t run_work(tap_run run, int64_t channels) {
    return channels * (STD_INDEXED_WORK + 4 * run.length);
}

static void copy_run(oph_dtype dtype, tap_run run, int64_t stride, const void *plane, void *row) {
    const int64_t size = oph_dtype_size(dtype), count = run.inside.end - run.inside.begin;
    const void *from = nn_at(dtype, plane, run.source);
    void *to = nn_at(dtype, row, run.inside.begin);
    if (count < run.length) memset(row, 0, (size_t)(run.length * size));
    std_pack(to, from, stride, count, size);
}

oph_code nn_window_unfold(poller *poll, const nn_window *window, oph_dtype dtype, const void *image,
                          int64_t channels, int64_t first, int64_t count, void *columns) {
    const int64_t stride = window->axes[window->rank - 1].stride;
    for (int64_t tap = 0; tap < window->tap_count; tap++) {
        for (int64_t done = 0; done < count;) {
            const tap_run run = run_from(window, tap, first + done, count - done);
            for (int64_t channel = 0; channel < channels; channel++) {
                const int64_t row = channel * window->tap_count + tap;
                copy_run(dtype, run, stride, nn_at(dtype, image, channel * window->input_count),
                         nn_at(dtype, columns, row * count + done));
            }
            done += run.length;
            STD_TRY(poll_after(poll, run_work(run, channels)));
        }
    }
    return OPH_OK;
}

static void add_run(oph_dtype dtype, const void *row, nn_span span, int64_t stride, void *plane,
                    int64_t origin) {
    const int64_t count = span.end - span.begin;
    if (count <= 0) return;
    void *sums = nn_at(dtype, plane, origin + span.begin * stride);
    row = nn_at(dtype, row, span.begin);
    if (stride == 1) {
        std_binary_add.loops[std_loop_kind_of(dtype)]((std_operand){sums, 1}, (std_operand){row, 1},
                                                      sums, count);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        real_set(dtype, sums, i * stride,
                 real_get(dtype, sums, i * stride) + real_get(dtype, row, i));
}

/* Where in the plane a run's first position would read. */
static int64_t origin_of(tap_run run, int64_t stride) {
    return run.source - run.inside.begin * stride;
}

/* With a stride of 2, two neighbouring taps feed alternate elements. Taken together they fill whole
 * vectors. */
static void add_pair_of_runs(const float *const rows[2], const tap_run runs[2], float *plane) {
    const int64_t begin = std_max(runs[0].inside.begin, runs[1].inside.begin);
    const int64_t end = std_max(begin, std_min(runs[0].inside.end, runs[1].inside.end));
    for (int i = 0; i < 2; i++) {
        const nn_span inside = runs[i].inside;
        const int64_t origin = origin_of(runs[i], 2);
        add_run(OPH_FLOAT32, rows[i], (nn_span){inside.begin, std_min(begin, inside.end)}, 2, plane,
                origin);
        add_run(OPH_FLOAT32, rows[i], (nn_span){end, inside.end}, 2, plane, origin);
    }
    if (begin == end) return;
    const float *restrict even = rows[0] + begin, *restrict odd = rows[1] + begin;
    float *restrict sums = plane + (origin_of(runs[0], 2) + 2 * begin);
    for (int64_t i = 0; i < end - begin; i++) {
        sums[2 * i] += even[i];
        sums[2 * i + 1] += odd[i];
    }
}

oph_code nn_window_fold(poller *poll, const nn_window *window, oph_dtype dtype, nn_columns from,
                        void *image) {
    const nn_axis *last = &window->axes[window->rank - 1];
    const bool may_pair = dtype == OPH_FLOAT32 && last->stride == 2 && last->dilation == 1;
    for (int64_t tap = 0, taps; tap < window->tap_count; tap += taps) {
        taps = may_pair && (tap + 1) % last->kernel ? 2 : 1;
        for (int64_t done = 0; done < from.count;) {
            tap_run runs[2] = {run_from(window, tap, from.first + done, from.count - done)};
            if (taps == 2)
                runs[1] = run_from(window, tap + 1, from.first + done, from.count - done);
            for (int64_t channel = 0; channel < from.channels; channel++) {
                const void *row = nn_at(
                    dtype, from.data, channel * from.channel_stride + tap * from.tap_stride + done);
                void *plane = nn_at(dtype, image, channel * window->input_count);
                if (taps == 2)
                    add_pair_of_runs((const float *[]){row, (const float *)row + from.tap_stride},
                                     runs, plane);
                else
                    add_run(dtype, row, runs[0].inside, last->stride, plane,
                            origin_of(runs[0], last->stride));
            }
            done += runs[0].length;
            STD_TRY(poll_after(poll, taps * run_work(runs[0], from.channels)));
        }
    }
    return OPH_OK;
}
