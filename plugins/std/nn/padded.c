/* Lays out padded planes, and the tables of offsets into them. */
#include "padded.h"

#include <string.h>

/* With ceil_mode, the last window may overhang the padding too. */
static int64_t padded_size(const nn_axis *axis) {
    const int64_t touched = (axis->output - 1) * axis->stride + nn_axis_reach(axis);
    return std_max(touched, axis->pad_before + axis->input);
}

bool nn_padded_suits(const nn_window *window, oph_dtype dtype) {
    if (dtype != OPH_FLOAT32 || !simd_level_in_use()->slide || window->input_count == 0)
        return false;
    double count = 1;
    for (int32_t i = 0; i < window->rank; i++) count *= (double)padded_size(&window->axes[i]);
    return count <= 4 * ((double)window->input_count + (double)window->output_count) + 4096;
}

/* The points of a grid, in row-major order. Axes are added from the last to the first. */
typedef struct grid {
    int64_t *offsets;
    int64_t count;
} grid;

static bool start_grid(oph_call *call, int64_t capacity, grid *points) {
    *points = (grid){nn_scratch(call, OPH_INT64, 1, capacity), 1};
    if (points->offsets) points->offsets[0] = 0;
    return points->offsets;
}

static void add_axis(grid *points, int64_t size, int64_t step) {
    for (int64_t i = 1; i < size; i++)
        for (int64_t j = 0; j < points->count; j++)
            points->offsets[i * points->count + j] = points->offsets[j] + i * step;
    points->count *= size;
}

oph_code nn_padded_create(oph_call *call, const nn_window *window, int64_t channels,
                          nn_padded *out_padded) {
    const nn_axis *last = &window->axes[window->rank - 1];
    grid rows, lines, taps;
    if (!start_grid(call, window->input_count / last->input, &rows) ||
        !start_grid(call, window->output_count / last->output, &lines) ||
        !start_grid(call, channels * window->tap_count, &taps))
        return OPH_FAILED;

    int64_t step = 1, corner = 0;
    for (int32_t i = window->rank - 1; i >= 0; i--) {
        const nn_axis *axis = &window->axes[i];
        if (axis != last) add_axis(&rows, axis->input, step);
        if (axis != last) add_axis(&lines, axis->output, axis->stride * step);
        add_axis(&taps, axis->kernel, axis->dilation * step);
        corner += axis->pad_before * step;
        step *= padded_size(axis);
    }
    add_axis(&taps, channels, step);
    for (int64_t i = 0; i < rows.count; i++) rows.offsets[i] += corner;
    *out_padded = (nn_padded){.window = window,
                              .count = step,
                              .row_starts = rows.offsets,
                              .line_starts = lines.offsets,
                              .line_count = lines.count,
                              .offsets = taps.offsets};
    return OPH_OK;
}

void nn_padded_copy(const nn_padded *padded, const float *plane, float *padded_plane) {
    const nn_window *window = padded->window;
    const int64_t width = window->axes[window->rank - 1].input;
    for (int64_t i = 0, rows = window->input_count / width; i < rows; i++)
        memcpy(padded_plane + padded->row_starts[i], plane + i * width,
               (size_t)width * sizeof(float));
}

simd_slide nn_padded_slide(const nn_padded *padded) {
    const nn_axis *last = &padded->window->axes[padded->window->rank - 1];
    return (simd_slide){.line_starts = padded->line_starts,
                        .line_count = padded->line_count,
                        .width = last->output,
                        .stride = last->stride,
                        .offsets = padded->offsets,
                        .tap_count = padded->window->tap_count};
}

/* A piece is some whole lines, or else a part of one line. */
static oph_code slide_in_pieces(poller *poll, const simd_slide *slide) {
    const int64_t positions =
        nn_divide_up(POLL_WORK, slide->tap_count * SIMD_WIDEST_PANEL) * SIMD_WIDEST_PANEL;
    const int64_t lines = std_max(positions / slide->width, 1);
    simd_slide piece = *slide;
    for (int64_t line = 0; line < slide->line_count; line += lines) {
        piece.line_starts = slide->line_starts + line;
        piece.line_count = std_min(lines, slide->line_count - line);
        for (int64_t first = 0; first < slide->width; first += positions) {
            piece.x = slide->x + first * slide->stride;
            piece.y = slide->y + line * slide->width + first;
            piece.width = std_min(positions, slide->width - first);
            simd_level_in_use()->slide(&piece);
            STD_TRY(poll_after(poll, piece.line_count * piece.width * piece.tap_count));
        }
    }
    return OPH_OK;
}

oph_code nn_slide(poller *poll, const simd_slide *slide) {
    const int64_t work = slide->line_count * slide->width * slide->tap_count;
    if (work > POLL_WORK) return slide_in_pieces(poll, slide);
    simd_level_in_use()->slide(slide);
    return poll_after(poll, work);
}
