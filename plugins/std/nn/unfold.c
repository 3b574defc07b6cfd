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

oph_code nn_window_fold(poller *poll, const nn_window *window, oph_dtype dtype, nn_columns from,
                        void *image) {
    const std_binary_loop add = std_binary_add.loops[std_loop_kind_of(dtype)];
    const int64_t stride = window->axes[window->rank - 1].stride;
    for (int64_t tap = 0; tap < window->tap_count; tap++) {
        for (int64_t done = 0; done < from.count;) {
            const tap_run run = run_from(window, tap, from.first + done, from.count - done);
            const int64_t count = run.inside.end - run.inside.begin;
            const int64_t start = tap * from.tap_stride + done + run.inside.begin;
            for (int64_t channel = 0; count > 0 && channel < from.channels; channel++) {
                const void *row = nn_at(dtype, from.data, channel * from.channel_stride + start);
                void *sums = nn_at(dtype, image, channel * window->input_count + run.source);
                if (stride == 1) add((std_operand){sums, 1}, (std_operand){row, 1}, sums, count);
                for (int64_t i = 0; stride != 1 && i < count; i++) {
                    real_set(dtype, sums, i * stride,
                             real_get(dtype, sums, i * stride) + real_get(dtype, row, i));
                }
            }
            done += run.length;
            STD_TRY(poll_after(poll, run_work(run, from.channels)));
        }
    }
    return OPH_OK;
}
