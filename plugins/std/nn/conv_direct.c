/* float32 convolution straight from a padded copy of each image.
 *
 * With packed weights it is a product whose rows are the positions: the kernel gathers each window
 * by its offsets, and its vectors run over the filters. */
#include <string.h>

#include "conv.h"
#include "padded.h"
#include "panel.h"

typedef struct image_job {
    oph_call *call;
    const nn_convolution *convolution;
    const simd_level *level;
    nn_padded padded;
    const float *x;      /* the image */
    float *copy;         /* where it is padded, or NULL if it can be read as it is */
    const float *planes; /* the one of those two that the kernels read */
    float *y;
    int64_t block_rows, block_count, panel_count;
    float *results; /* for each worker, a block of [positions, filters] */
} image_job;

static void pad_planes(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const image_job *job = context;
    for (int64_t i = begin; i < end; i++) {
        float *plane = job->copy + i * job->padded.count;
        memset(plane, 0, (size_t)job->padded.count * sizeof(float));
        nn_padded_copy(&job->padded, job->x + i * job->convolution->window.input_count, plane);
    }
}

static const float *planes_of_group(const image_job *job, int64_t group) {
    return job->planes + group * job->convolution->channels * job->padded.count;
}

static void point_at_windows(const image_job *job, int64_t group, int64_t first, nn_block *block) {
    const nn_window *window = &job->convolution->window;
    const nn_axis *last = &window->axes[window->rank - 1];
    const float *planes = planes_of_group(job, group);
    const int64_t *line_start = job->padded.line_starts + first / last->output;
    block->row_count = std_min(job->block_rows, window->output_count - first);
    for (int64_t i = 0, along = first % last->output; i < block->row_count; i++) {
        block->rows[i] = planes + *line_start + along * last->stride;
        if (++along == last->output) {
            along = 0;
            line_start++;
        }
    }
}

/* Items run over the groups, then the panels of filters, then the blocks of positions. */
static void multiply_blocks(void *context, int64_t begin, int64_t end, poller *poll) {
    const image_job *job = context;
    const nn_convolution *convolution = job->convolution;
    const int64_t width = job->level->panel_columns, positions = convolution->window.output_count;
    const int64_t group_floats =
        nn_packed_count(OPH_FLOAT32, convolution->depth, convolution->filters);
    nn_block block = {.offsets = job->padded.offsets,
                      .depth = convolution->depth,
                      .packed_end = convolution->packed + convolution->groups * group_floats,
                      .c = job->results + poll->worker * job->block_rows * width,
                      .c_stride = width};
    for (int64_t index = begin; index < end; index++) {
        const int64_t first = index % job->block_count * job->block_rows;
        const int64_t column = index / job->block_count % job->panel_count * width;
        const int64_t group = index / job->block_count / job->panel_count;
        const int64_t filter = group * convolution->filters + column;
        point_at_windows(job, group, first, &block);
        block.columns = std_min(width, convolution->filters - column);
        block.panel = convolution->packed + group * group_floats + column * block.depth;
        if (convolution->bias) block.start = (const float *)convolution->bias + filter;
        if (nn_multiply_block(poll, &block) != OPH_OK) return;
        job->level->transpose(block.c, width, block.row_count, block.columns,
                              job->y + filter * positions + first, positions);
    }
}

static void slide_filters(void *context, int64_t begin, int64_t end, poller *poll) {
    const image_job *job = context;
    const nn_convolution *convolution = job->convolution;
    const int64_t positions = convolution->window.output_count;
    simd_slide slide = nn_padded_slide(&job->padded);
    slide.tap_count = convolution->depth;
    for (int64_t filter = begin; filter < end; filter++) {
        slide.x = planes_of_group(job, filter / convolution->filters);
        slide.weights = (const float *)convolution->weights + filter * convolution->depth;
        slide.start = convolution->bias ? ((const float *)convolution->bias)[filter] : 0;
        slide.y = job->y + filter * positions;
        if (nn_slide(poll, &slide) != OPH_OK) return;
    }
}

static oph_code allocate(image_job *job) {
    const nn_convolution *convolution = job->convolution;
    oph_call *call = job->call;
    STD_TRY(nn_padded_create(call, &convolution->window, convolution->channels, &job->padded));
    if (convolution->packed) {
        const int64_t width = job->level->panel_columns,
                      positions = convolution->window.output_count;
        job->panel_count = nn_divide_up(convolution->filters, width);
        job->block_rows = nn_block_rows(call, positions, convolution->groups * job->panel_count);
        job->block_count = nn_divide_up(positions, job->block_rows);
        job->results = nn_scratch(call, OPH_FLOAT32, call->thread_count, job->block_rows * width);
        if (!job->results) return OPH_FAILED;
        if (job->padded.count == convolution->window.input_count) return OPH_OK;
    }
    const int64_t count = convolution->groups * convolution->channels * job->padded.count;
    job->copy = nn_scratch(call, OPH_FLOAT32, 1, count + SIMD_SLIDE_SLACK);
    if (!job->copy) return OPH_FAILED;
    memset(job->copy + count, 0, SIMD_SLIDE_SLACK * sizeof(float));
    return OPH_OK;
}

oph_code nn_convolve_directly(oph_call *call, const nn_convolution *convolution) {
    image_job job = {call, convolution, .level = simd_level_in_use()};
    STD_TRY(allocate(&job));
    const int64_t channels = convolution->groups * convolution->channels;
    const int64_t filters = convolution->groups * convolution->filters;
    const int64_t positions = convolution->window.output_count;
    poller poll = {.call = call};
    for (int64_t image = 0; image < convolution->batch; image++) {
        job.x = (const float *)convolution->x + image * channels * convolution->window.input_count;
        job.y = (float *)convolution->y + image * filters * positions;
        job.planes = job.copy ? job.copy : job.x;
        if (job.copy) STD_TRY(polled_for(call, channels, 8 * job.padded.count, pad_planes, &job));
        if (convolution->packed) {
            const int64_t count = convolution->groups * job.panel_count * job.block_count;
            const int64_t products = job.block_rows * convolution->depth * job.level->panel_columns;
            STD_TRY(nn_for_blocks(call, count, products, multiply_blocks, &job));
        } else {
            STD_TRY(
                polled_for(call, filters, 4 * positions * convolution->depth, slide_filters, &job));
        }
        STD_TRY(poll_after(&poll,
                           channels * job.padded.count + filters * positions * convolution->depth));
    }
    return OPH_OK;
}
