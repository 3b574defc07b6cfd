/* Convolution with a large dilation, as in the pyramids of segmentation networks. Most taps of a
 * position then read padding. So the output is cut into rectangles whose positions all use the same
 * taps, and each is a convolution of its own, which leaves out the others. */
#include "conv.h"

enum { LEAST_DILATION = 4, MOST_TAPS = 5, LEAST_WEIGHTS = 1 << 14 };

/* The first position after `position` at which a tap enters or leaves the image. */
static int64_t next_cut(const nn_axis *axis, int64_t position) {
    int64_t cut = axis->output;
    for (int64_t tap = 0; axis->dilation >= LEAST_DILATION && tap < axis->kernel; tap++) {
        const nn_span inside =
            nn_span_inside(nn_axis_place(axis, 0, tap), axis->stride, axis->output, axis->input);
        if (inside.begin > position) cut = std_min(cut, inside.begin);
        if (inside.end > position) cut = std_min(cut, inside.end);
    }
    return cut;
}

static double share_inside(const nn_axis *axis) {
    int64_t count = 0;
    for (int64_t tap = 0; tap < axis->kernel; tap++) {
        const nn_span inside =
            nn_span_inside(nn_axis_place(axis, 0, tap), axis->stride, axis->output, axis->input);
        count += inside.end - inside.begin;
    }
    return (double)count / (double)axis->kernel / (double)axis->output;
}

/* Panels skip the rows of taps that they can, so only cuts between columns are a reason. */
bool nn_regions_suit(const nn_convolution *convolution, const nn_volume *volume) {
    const nn_axis *rows = &volume->axes[NN_ROWS], *columns = &volume->axes[NN_COLUMNS];
    return volume->axes[NN_LAYERS].output == 1 &&
           std_max(rows->kernel, columns->kernel) <= MOST_TAPS &&
           convolution->filters * convolution->depth >= LEAST_WEIGHTS &&
           next_cut(columns, 0) < columns->output &&
           share_inside(rows) * share_inside(columns) < 0.85;
}

static void crop(nn_axis *axis, int64_t first) {
    axis->output = next_cut(axis, first) - first;
    axis->pad_before -= first * axis->stride;
}

/* Moves a region's sums, from `corner` on, to their places in each plane. */
static oph_code place_region(poller *poll, const nn_convolution *convolution, int64_t width,
                             const nn_volume *region, const float *sums, int64_t corner) {
    const int64_t filters = convolution->groups * convolution->filters;
    const int64_t positions = convolution->window.output_count;
    const int64_t columns = region->axes[NN_COLUMNS].output;
    for (int64_t image = 0; image < convolution->batch; image++) {
        for (int64_t row = 0; row < region->axes[NN_ROWS].output; row++) {
            const int64_t result = image * filters * positions + corner + row * width;
            const simd_epilogue epilogue = simd_epilogue_at(convolution->epilogue, 0, result);
            simd_level_in_use()->finish(
                &epilogue, sums + image * filters * region->output_count + row * columns,
                region->output_count, filters, columns, (float *)convolution->y + result,
                positions);
            STD_TRY(poll_after(poll, filters * (STD_INDEXED_WORK + 4 * columns)));
        }
    }
    return OPH_OK;
}

oph_code nn_convolve_by_regions(oph_call *call, const nn_convolution *convolution,
                                const nn_volume *volume) {
    const nn_axis *rows = &volume->axes[NN_ROWS], *columns = &volume->axes[NN_COLUMNS];
    nn_convolution part = *convolution;
    part.epilogue = (simd_epilogue){0};
    part.y = nn_scratch(call, OPH_FLOAT32, part.batch * part.groups * part.filters,
                        volume->output_count);
    if (!part.y) return OPH_FAILED;
    poller poll = {.call = call};
    for (int64_t row = 0; row < rows->output; row = next_cut(rows, row)) {
        for (int64_t column = 0; column < columns->output; column = next_cut(columns, column)) {
            nn_volume region = *volume;
            crop(&region.axes[NN_ROWS], row);
            crop(&region.axes[NN_COLUMNS], column);
            region.output_count = region.axes[NN_ROWS].output * region.axes[NN_COLUMNS].output;
            STD_TRY(nn_convolve_by_panels(call, &part, &region));
            STD_TRY(place_region(&poll, convolution, columns->output, &region, part.y,
                                 row * columns->output + column));
        }
    }
    return OPH_OK;
}
