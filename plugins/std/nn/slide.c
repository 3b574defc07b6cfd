/* Cuts planes into the few rows at a time that the level's `slide` or `stencil` takes. Nothing is
 * copied: the kernels leave out the padding by masks. */
#include "slide.h"

#include <math.h>

#include "basic/binary_loops.h"

enum { MOST_PASSES = 256 };

/* Small planes go together, in groups that stay in the first-level cache. Large ones may come from
 * memory. */
enum { GROUP_FLOATS = 2048, LEAST_FETCHED_FLOATS = 1 << 13 };

bool nn_slide_suits(const nn_volume *volume) {
    return volume->axes[NN_LAYERS].kernel * volume->axes[NN_ROWS].kernel <= MOST_PASSES;
}

static const simd_level *level_of_slide(const nn_volume *volume) {
    const simd_level *level = simd_level_in_use();
    const bool is_narrow =
        level->narrower && volume->axes[NN_COLUMNS].output <= level->narrower->lanes;
    return is_narrow ? level->narrower : level;
}

static bool can_share_rows(const nn_volume *volume) {
    const nn_axis *rows = &volume->axes[NN_ROWS];
    return rows->stride == rows[1].stride && (rows->stride == 1 || rows->dilation == 1);
}

/* With few lanes come few registers, and a slide is then quicker for the filter that does most with
 * each row. */
bool nn_stencil_suits(const nn_volume *volume, bool weighs) {
    enum { MOST_COLUMNS = 4096, FEW_LANES = 8 };
    const nn_axis *rows = &volume->axes[NN_ROWS], *columns = rows + 1;
    return nn_axis_is_unit(&volume->axes[NN_LAYERS]) && can_share_rows(volume) &&
           rows->kernel == columns->kernel && columns->output <= MOST_COLUMNS &&
           simd_stencil_takes(columns->kernel, columns->stride, columns->dilation) &&
           (!weighs || level_of_slide(volume)->lanes > FEW_LANES || columns->kernel == 3 ||
            columns->stride == 2);
}

typedef struct slide_job {
    const nn_sliding *sliding;
    const simd_level *level;
    simd_slide slide; /* what all pieces have in common */
    /* Between the rows of the input that a pass reads, and the rows of the output in a piece. Rows
     * that lie a dilation apart make an undilated problem of their own. */
    int64_t input_step, output_step;
    bool finishes; /* the epilogue has steps that the kernel lacks before its activation */
    bool is_stencil;
} slide_job;

/* The passes for the rows of a slide that begins at this layer and row of the output. */
static int64_t list_passes(const slide_job *job, const simd_slide *slide, int64_t layer,
                           int64_t row, simd_pass *passes) {
    const nn_axis *layers = &job->sliding->volume->axes[NN_LAYERS], *rows = layers + 1;
    const int64_t row_count =
        (slide->row_count - 1) * (slide->height > 1 ? slide->stride : 1) + slide->height;
    int64_t count = 0;
    for (int64_t i = 0; i < layers->kernel; i++) {
        const int64_t source_layer = nn_axis_place(layers, layer, i);
        if (source_layer < 0 || source_layer >= layers->input) continue;
        for (int64_t h = 0; h < rows->kernel; h += slide->height) {
            const int64_t first = nn_axis_place(rows, row, h);
            const nn_span inside = nn_span_inside(first, job->input_step, row_count, rows->input);
            if (inside.begin == inside.end) continue;
            passes[count++] = (simd_pass){(source_layer * rows->input + first) * slide->x_width,
                                          (i * rows->kernel + h) * slide->taps,
                                          simd_lane_mask(inside.begin, inside.end, 1)};
        }
    }
    return count;
}

/* Long rows go in pieces, for the polls. */
static oph_code slide_rows(poller *poll, const slide_job *job, simd_slide *slide) {
    enum { PIECE_COLUMNS = 1024 };
    const nn_volume *volume = job->sliding->volume;
    const nn_axis *columns = &volume->axes[NN_COLUMNS];
    const int64_t column_work = slide->plane_count * slide->row_count * volume->tap_count;
    for (int64_t first = 0; first < columns->output; first += PIECE_COLUMNS) {
        if (first > 0) slide->y += PIECE_COLUMNS;
        slide->y_width = std_min(columns->output - first, PIECE_COLUMNS);
        slide->pad = columns->pad_before - first * columns->stride;
        job->level->slide(slide);
        STD_TRY(poll_after(poll, STD_INDEXED_WORK + column_work * slide->y_width));
    }
    return OPH_OK;
}

/* A signal has one row, whose sums would each wait for the one before. So where it reads no
 * padding, neighbouring vectors go as the rows of a slide. */
static oph_code slide_signal(poller *poll, const slide_job *job, simd_slide slide, float *y) {
    const nn_axis *columns = &job->sliding->volume->axes[NN_COLUMNS];
    const int64_t lanes = job->level->lanes;
    const nn_span inner = nn_span_inside(-columns->pad_before, columns->stride, columns->output,
                                         columns->input - nn_axis_reach(columns) + 1);
    simd_pass pass = {0};
    slide.passes = &pass;
    slide.pass_count = 1;
    slide.x_row_stride = lanes * columns->stride;
    slide.y_row_stride = lanes;
    for (int64_t first = 0; first < columns->output; first += slide.row_count * lanes) {
        const int64_t vectors = first < inner.begin ? 0 : (inner.end - first) / lanes;
        slide.row_count = std_min(std_max(vectors, 1), SIMD_SLIDE_ROWS);
        pass.rows = simd_lane_mask(0, slide.row_count, 1);
        slide.y = y + first;
        slide.y_width = std_min(lanes, columns->output - first);
        slide.pad = columns->pad_before - first * columns->stride;
        job->level->slide(&slide);
        STD_TRY(poll_after(poll, slide.plane_count * slide.row_count * lanes * slide.taps));
    }
    return OPH_OK;
}

static oph_code slide_layer(poller *poll, const slide_job *job, simd_slide *slide, int64_t layer,
                            float *planes) {
    const nn_axis *rows = &job->sliding->volume->axes[NN_ROWS];
    const int64_t height = rows->output, width = rows[1].output, step = job->output_step;
    simd_pass passes[MOST_PASSES];
    slide->passes = passes;
    for (int64_t phase = 0; phase < std_min(step, height); phase++) {
        for (int64_t row = phase; row < height; row += SIMD_SLIDE_ROWS * step) {
            slide->row_count = nn_span_inside(row, step, SIMD_SLIDE_ROWS, height).end;
            slide->pass_count = list_passes(job, slide, layer, row, passes);
            slide->fetches = job->slide.fetches && slide->pass_count > 0;
            slide->y = planes + (layer * height + row) * width;
            STD_TRY(slide_rows(poll, job, slide));
        }
    }
    slide->passes = NULL;
    return OPH_OK;
}

/* A band of rows stays in the first-level cache while its strips are walked. */
static oph_code apply_stencil(poller *poll, const slide_job *job, const simd_slide *slide,
                              float *planes) {
    enum { BAND_FLOATS = 4096, LEAST_ROWS = 16 };
    const nn_axis *rows = &job->sliding->volume->axes[NN_ROWS], *columns = rows + 1;
    const int64_t step = job->output_step;
    const int64_t most = std_max(BAND_FLOATS / columns->input, LEAST_ROWS) / rows->stride;
    simd_stencil stencil = {.x_width = slide->x_width,
                            .x_row_stride = slide->x_row_stride,
                            .x_plane_stride = slide->x_plane_stride,
                            .y_width = columns->output,
                            .y_row_stride = slide->y_row_stride,
                            .y_plane_stride = slide->y_plane_stride,
                            .plane_count = slide->plane_count,
                            .size = slide->taps,
                            .stride = slide->stride,
                            .dilation = slide->dilation,
                            .pad = columns->pad_before,
                            .weights = slide->weights,
                            .weights_plane_stride = slide->weights_plane_stride,
                            .bias = slide->bias,
                            .low = slide->low,
                            .high = slide->high};
    const int64_t last = slide->plane_count - 1;
    for (int64_t band = 0; band < rows->output; band += most * step) {
        const int64_t end = std_min(band + most * step, rows->output);
        stencil.next_x = slide->x + last * slide->x_plane_stride +
                         std_min(end * rows->stride, rows->input) * columns->input;
        stencil.next_y = planes + last * slide->y_plane_stride + end * columns->output;
        for (int64_t row = band; row < std_min(band + step, end); row++) {
            stencil.row_count = nn_divide_up(end - row, step);
            const int64_t first = nn_axis_place(rows, row, 0);
            const int64_t reach = (stencil.row_count - 1) * rows->stride + rows->kernel;
            const nn_span inside = nn_span_inside(first, step, reach, rows->input);
            stencil.x = slide->x + first * columns->input;
            stencil.y = planes + row * columns->output;
            stencil.first_inside = inside.begin;
            stencil.end_inside = inside.end;
            job->level->stencil(&stencil);
            const int64_t results = slide->plane_count * stencil.row_count * columns->output;
            STD_TRY(poll_after(poll, STD_INDEXED_WORK + results * rows->kernel * rows->kernel));
        }
    }
    return OPH_OK;
}

/* The planes are of one image. */
static oph_code slide_group(poller *poll, const slide_job *job, int64_t first, int64_t count) {
    const nn_sliding *sliding = job->sliding;
    const int64_t channel = sliding->channels ? first % sliding->channels : 0;
    const int64_t positions = sliding->volume->output_count;
    const simd_epilogue epilogue = simd_epilogue_at(sliding->epilogue, channel, first * positions);
    float *y = sliding->y + first * positions;
    simd_slide slide = job->slide;
    slide.x += first * slide.x_plane_stride;

    slide.plane_count = count;
    if (slide.weights) slide.weights += channel * slide.weights_plane_stride;
    if (!job->finishes) slide.bias = epilogue.shift;
    const nn_axis *axes = sliding->volume->axes;
    if (nn_axis_is_unit(&axes[NN_LAYERS]) && nn_axis_is_unit(&axes[NN_ROWS])) {
        STD_TRY(slide_signal(poll, job, slide, y));
    } else if (job->is_stencil) {
        STD_TRY(apply_stencil(poll, job, &slide, y));
    } else {
        for (int64_t layer = 0; layer < axes[NN_LAYERS].output; layer++)
            STD_TRY(slide_layer(poll, job, &slide, layer, y));
    }

    const simd_level *level = simd_level_in_use();
    if (job->finishes) {
        level->finish(&epilogue, y, positions, count, positions, y, positions);
    } else if (epilogue.activation.kind > SIMD_CLAMP) {
        const simd_epilogue activation = {.activation = epilogue.activation};
        level->finish(&activation, y, 0, 1, count * positions, y, 0);
    }
    for (int64_t i = 0; sliding->divisors && i < count; i++) {
        float *plane = y + i * positions;
        std_binary_div.loops[std_loop_kind_of(OPH_FLOAT32)](
            (std_operand){plane, 1}, (std_operand){sliding->divisors, 1}, plane, positions);
    }
    return OPH_OK;
}

static void slide_planes(void *context, int64_t begin, int64_t end, poller *poll) {
    const slide_job *job = context;
    const int64_t channels = job->sliding->channels;
    const int64_t most =
        nn_divide_up(GROUP_FLOATS, std_max(job->slide.x_plane_stride, job->slide.y_plane_stride));
    while (begin < end) {
        int64_t count = std_min(most, end - begin);
        if (channels) count = std_min(count, channels - begin % channels);
        if (slide_group(poll, job, begin, count) != OPH_OK) return;
        begin += count;
    }
}

oph_code nn_slide(oph_call *call, const nn_sliding *sliding) {
    const nn_volume *volume = sliding->volume;
    const nn_axis *rows = &volume->axes[NN_ROWS], *columns = &volume->axes[NN_COLUMNS];
    const simd_activation activation = sliding->epilogue.activation;
    const bool is_stencil = nn_stencil_suits(volume, sliding->weights);
    const bool shares_rows =
        is_stencil ||
        (can_share_rows(volume) && simd_slide_takes(rows->kernel, rows->stride, sliding->weights));
    slide_job job = {sliding,
                     is_stencil ? simd_level_in_use() : level_of_slide(volume),
                     .input_step = shares_rows ? rows->dilation : rows->stride,
                     .output_step = shares_rows ? rows->dilation : 1,
                     .finishes = sliding->epilogue.scale || sliding->epilogue.addend,
                     .is_stencil = is_stencil};
    const bool clamps = !job.finishes && activation.kind == SIMD_CLAMP;
    job.slide =
        (simd_slide){.x = sliding->x,
                     .x_width = columns->input,
                     .x_row_stride = job.input_step * columns->input,
                     .x_plane_stride = volume->input_count,

                     .y_row_stride = job.output_step * columns->output,
                     .y_plane_stride = volume->output_count,
                     .height = shares_rows ? rows->kernel : 1,
                     .taps = columns->kernel,
                     .stride = columns->stride,
                     .dilation = columns->dilation,
                     .fetches = job.input_step == 1 && volume->input_count >= LEAST_FETCHED_FLOATS,
                     .weights = sliding->weights,
                     .weights_plane_stride = sliding->channels ? volume->tap_count : 0,
                     .low = clamps ? activation.alpha : -INFINITY,
                     .high = clamps ? activation.beta : INFINITY};
    const int64_t work = 4 * volume->input_count + volume->output_count * (4 + volume->tap_count);
    return polled_for(call, sliding->plane_count, work, slide_planes, &job);
}
