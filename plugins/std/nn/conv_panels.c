/* float32 convolution as a product whose rows are the filters and whose columns are the positions.
 *
 * So the weights are read where they lie, and the results go straight to their planes. An item is a
 * block of positions. A slice of the channels at a time, it is unfolded into panels that stay in
 * the second-level cache, and every filter passes over them. */
#include "conv.h"
#include "panel.h"

enum {
    BLOCK_FLOATS = 1 << 16,
    USUAL_COLUMNS = 256,
    MOST_COLUMNS = 512,
    MOST_PANELS = MOST_COLUMNS / SIMD_NARROWEST_PANEL
};

/* The positions past the last whole vector, if they are so few, are done by dot products. */
enum { MOST_LEFTOVERS = 4 };

/* The moves that unfold a block, which a worker keeps in case they suit its next one. */
typedef struct block_moves {
    int64_t first, end; /* the block's positions */
    simd_move *moves;
    int64_t starts[MOST_PANELS + 2]; /* for each panel, for the leftovers, and for the end */
} block_moves;

typedef struct conv_job {
    const nn_convolution *convolution;
    const nn_volume *volume;
    const simd_level *level;
    bool is_pointwise; /* the image is its own unfolded form */
    int64_t leftovers, vector_positions;
    int64_t slice_channels;
    int64_t block_positions, block_count;
    int64_t part_filters, part_count; /* threads may share a block out by its filters */
    /* For each worker: */
    int64_t most_depth, panel_floats;
    float *panels;
    int64_t *offsets;
    block_moves *moves;
} conv_job;

/* ---- Taps ---- */

/* A box of taps. Those outside it read only padding, as most do if the dilation is large. */
typedef struct tap_box {
    nn_span along[NN_VOLUME_AXES];
    int64_t count;
} tap_box;

static tap_box taps_in_use(const nn_volume *volume, int64_t first, int64_t last) {
    tap_box box = {.count = 1};
    for (int i = NN_VOLUME_AXES - 1; i >= 0; i--) {
        const nn_axis *axis = &volume->axes[i];
        const bool wraps = first / axis->output != last / axis->output;
        const int64_t low = wraps ? 0 : first % axis->output;
        const int64_t high = wraps ? axis->output - 1 : last % axis->output;
        box.along[i] = nn_span_inside(nn_axis_place(axis, high, 0), axis->dilation, axis->kernel,
                                      axis->input + (high - low) * axis->stride);
        box.count *= box.along[i].end - box.along[i].begin;
        first /= axis->output;
        last /= axis->output;
    }
    return box;
}

static tap_box all_taps(const nn_volume *volume) {
    tap_box box = {.count = volume->tap_count};
    for (int i = 0; i < NN_VOLUME_AXES; i++) box.along[i].end = volume->axes[i].kernel;
    return box;
}

/* Where the weights of those taps lie in a slice of a filter. */
static void list_offsets(const conv_job *job, const tap_box *box, int64_t *offsets) {
    const nn_axis *axes = job->volume->axes;
    int64_t k = 0;
    for (int64_t layer = box->along[0].begin; layer < box->along[0].end; layer++)
        for (int64_t row = box->along[1].begin; row < box->along[1].end; row++)
            for (int64_t column = box->along[2].begin; column < box->along[2].end; column++)
                offsets[k++] = (layer * axes[1].kernel + row) * axes[2].kernel + column;
    for (; k < job->slice_channels * box->count; k++)
        offsets[k] = offsets[k - box->count] + job->volume->tap_count;
}

/* ---- Unfolding ---- */

/* Positions that lie in one line and in one vector. */
typedef struct run {
    int64_t position[NN_VOLUME_AXES];
    int64_t lane, count;
    uint32_t mask; /* of all its lanes */
    bool ends_vector;
} run;

static int64_t list_runs(const conv_job *job, int64_t first, int64_t count, run *runs) {
    const nn_axis *axes = job->volume->axes;
    const int64_t line = first / axes[2].output, lanes = job->level->lanes;
    run next = {.position = {line / axes[1].output, line % axes[1].output, first % axes[2].output}};
    int64_t run_count = 0;
    while (count > 0) {
        next.count = std_min(std_min(count, lanes - next.lane), axes[2].output - next.position[2]);
        count -= next.count;
        next.ends_vector = count == 0 || next.lane + next.count == lanes;
        next.mask = simd_lane_mask(next.lane, next.lane + next.count, axes[2].stride);
        runs[run_count++] = next;
        next.lane = next.ends_vector ? 0 : next.lane + next.count;
        next.position[2] += next.count;
        for (int i = NN_COLUMNS; i > 0 && next.position[i] == axes[i].output; i--) {
            next.position[i] = 0;
            next.position[i - 1]++;
        }
    }
    return run_count;
}

/* The lanes of a run that a column of taps finds inside its row. */
static uint32_t mask_of_run(const nn_axis *columns, const run *of, int64_t tap) {
    const int64_t first = nn_axis_place(columns, of->position[NN_COLUMNS], tap);
    if (first >= 0 && first + (of->count - 1) * columns->stride < columns->input) return of->mask;
    const nn_span inside = nn_span_inside(first, columns->stride, of->count, columns->input);
    return simd_lane_mask(of->lane + inside.begin, of->lane + inside.end, columns->stride);
}

/* Bit i: run i reads inside the image, for this row of taps. */
static uint64_t runs_inside(const nn_axis *axes, const int64_t *tap, const run *runs,
                            int64_t count) {
    uint64_t inside = 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t layer = nn_axis_place(&axes[0], runs[i].position[0], tap[0]);
        const int64_t row = nn_axis_place(&axes[1], runs[i].position[1], tap[1]);
        inside |= (uint64_t)(layer >= 0 && layer < axes[0].input && row >= 0 && row < axes[1].input)
                  << i;
    }
    return inside;
}

/* The moves of a row of taps. Runs that follow each other in the image too, as in most
 * convolutions, make one move. */
static int64_t list_row_moves(const nn_axis *axes, const int64_t *tap, nn_span along,
                              const run *runs, int64_t run_count, uint64_t inside,
                              simd_move *restrict moves) {
    int64_t count = 0, source = 0;
    uint32_t mask = 0;
    for (int64_t column = along.begin; column < along.end; column++) {
        for (int64_t i = 0; i < run_count; i++) {
            const run *of = &runs[i];
            const uint32_t more = inside >> i & 1 ? mask_of_run(&axes[2], of, column) : 0;
            if (more) {
                const int64_t line =
                    nn_axis_place(&axes[0], of->position[0], tap[0]) * axes[1].input +
                    nn_axis_place(&axes[1], of->position[1], tap[1]);
                const int64_t own = line * axes[2].input +
                                    nn_axis_place(&axes[2], of->position[2] - of->lane, column);
                if (mask && own != source)
                    moves[count++] = (simd_move){source, mask, false}, mask = 0;
                source = own, mask |= more;
            }
            if (of->ends_vector) moves[count++] = (simd_move){source, mask, true}, mask = 0;
        }
    }
    return count;
}

/* Mostly a row of taps makes the moves of the row before, further down the image. */
static int64_t list_moves(const conv_job *job, const tap_box *box, int64_t first, int64_t count,
                          simd_move *moves) {
    const nn_axis *axes = job->volume->axes;
    run runs[SIMD_WIDEST_PANEL];
    const int64_t run_count = list_runs(job, first, count, runs);
    const int64_t row_step = axes[1].dilation * axes[2].input;
    int64_t tap[NN_COLUMNS], total = 0, row_count = 0;
    uint64_t before = 0;
    for (tap[0] = box->along[0].begin; tap[0] < box->along[0].end; tap[0]++) {
        for (tap[1] = box->along[1].begin; tap[1] < box->along[1].end;
             tap[1]++, total += row_count) {
            const uint64_t inside = runs_inside(axes, tap, runs, run_count);
            simd_move *row = moves + total;
            if (tap[1] == box->along[1].begin || inside != before) {
                row_count = list_row_moves(axes, tap, box->along[2], runs, run_count, inside, row);
            } else {
                for (int64_t i = 0; i < row_count; i++) {
                    row[i] = row[i - row_count];
                    row[i].source += row_step;
                }
            }
            before = inside;
        }
    }
    return total;
}

/* ---- One block ---- */

/* Panels of one width that lie side by side. */
typedef struct stretch {
    int64_t first, columns, count;
} stretch;

typedef struct block {
    int64_t plane;                 /* which group of which image */
    int64_t first, leftovers, end; /* positions: the leftovers follow the end */
    int64_t first_filter, end_filter;
    tap_box taps;
    int64_t panel_count, stretch_count;
    stretch stretches[4]; /* the wider panels, the narrower, one that is cut short, the leftovers */
} block;

/* Items run over the images and groups, then the blocks, then their parts. */
static void describe_block(const conv_job *job, int64_t index, block *out) {
    const int64_t number = index / job->part_count % job->block_count;
    out->plane = index / job->part_count / job->block_count;
    out->first = number * job->block_positions;
    out->end = std_min(out->first + job->block_positions, job->vector_positions);
    out->leftovers = number + 1 == job->block_count ? job->leftovers : 0;
    out->first_filter = index % job->part_count * job->part_filters;
    out->end_filter = std_min(out->first_filter + job->part_filters, job->convolution->filters);
    out->taps = out->leftovers || job->is_pointwise
                    ? all_taps(job->volume)
                    : taps_in_use(job->volume, out->first, out->end - 1);

    /* The panels are of about one width, since a narrow one is slow. */
    const int64_t lanes = job->level->lanes, vectors = nn_divide_up(out->end - out->first, lanes);
    out->panel_count = nn_divide_up(vectors * lanes, job->level->panel_columns);
    out->stretch_count = 0;
    int64_t first = out->first;
    for (int64_t i = 0; i < out->panel_count; i++) {
        const int64_t width = vectors / out->panel_count + (i < vectors % out->panel_count);
        const int64_t columns = std_min(width * lanes, out->end - first);
        if (i > 0 && out->stretches[out->stretch_count - 1].columns == columns)
            out->stretches[out->stretch_count - 1].count++;
        else
            out->stretches[out->stretch_count++] = (stretch){first, columns, 1};
        first += columns;
    }
    if (out->leftovers) out->stretches[out->stretch_count++] = (stretch){first, out->leftovers, 1};
}

/* Whether positions from `first` to `end` read no padding above or below the image. */
static bool is_between_paddings(const nn_volume *volume, int64_t first, int64_t end) {
    const nn_axis *rows = &volume->axes[NN_ROWS];
    const int64_t width = volume->axes[NN_COLUMNS].output;
    return nn_axis_is_unit(&volume->axes[NN_LAYERS]) &&
           nn_axis_place(rows, first / width, 0) >= 0 &&
           nn_axis_place(rows, (end - 1) / width, rows->kernel - 1) < rows->input;
}

/* Makes `kept` the moves of a block, and returns what to add to their sources. They are so already
 * if it is the same block of another plane, or one that lies whole rows further down. */
static int64_t update_moves(const conv_job *job, const block *of, block_moves *kept) {
    const nn_volume *volume = job->volume;
    const nn_axis *columns = &volume->axes[NN_COLUMNS];
    const int64_t distance = of->first - kept->first, end = of->end + of->leftovers;
    if (end - kept->end == distance && distance % columns->output == 0 &&
        (distance == 0 || (!of->leftovers && kept->end <= job->vector_positions &&
                           is_between_paddings(volume, of->first, end) &&
                           is_between_paddings(volume, kept->first, kept->end))))
        return distance / columns->output * volume->axes[NN_ROWS].stride * columns->input;

    kept->first = of->first;
    kept->end = end;
    int64_t *start = kept->starts;
    for (const stretch *panels = of->stretches; panels < of->stretches + of->stretch_count;
         panels++) {
        const bool is_unfolded = !job->is_pointwise || panels->first == of->end;
        for (int64_t i = 0; i < panels->count; i++, start++) {
            start[1] = start[0];
            if (is_unfolded)
                start[1] += list_moves(job, &of->taps, panels->first + i * panels->columns,
                                       panels->columns, kept->moves + start[0]);
        }
    }
    return 0;
}

/* Some channels of a block's image, and the worker's room for them. */
typedef struct slice {
    const float *x;
    int64_t channel, channel_count, depth;
    float *panels, *leftovers;
    block_moves *moves;
    int64_t shift; /* of the moves' sources */
} slice;

static void unfold(const conv_job *job, const slice *part, int64_t index, float *panel) {
    const int64_t *start = part->moves->starts + index;
    job->level->unfold(&(simd_unfolding){part->x + part->shift, part->channel_count,
                                         job->volume->input_count, part->moves->moves + start[0],
                                         start[1] - start[0], job->volume->axes[NN_COLUMNS].stride,
                                         panel});
}

static void unfold_slice(const conv_job *job, const block *of, const slice *part) {
    if (of->leftovers) {
        unfold(job, part, of->panel_count, part->panels);
        job->level->transpose(part->panels, job->level->lanes, part->depth, of->leftovers,
                              part->leftovers, part->depth);
    }
    if (job->is_pointwise) return;
    int64_t index = 0;
    for (const stretch *panels = of->stretches; index < of->panel_count; panels++) {
        for (int64_t i = 0; i < panels->count; i++) {
            const int64_t first = panels->first + i * panels->columns;
            unfold(job, part, index++, part->panels + (first - of->first) * part->depth);
        }
    }
}

/* Runs a tile's filters, from `filter` of all the groups, over every panel. The first filters of a
 * block pack the panels of a pointwise image. */
static void multiply_filters(const conv_job *job, const block *of, const slice *part,
                             simd_tile *tile, int64_t filter, int64_t result, bool packs) {
    const nn_convolution *convolution = job->convolution;
    const bool is_last = part->channel + part->channel_count == convolution->channels;
    for (const stretch *panels = of->stretches; panels < of->stretches + of->stretch_count;
         panels++) {
        tile->c = (float *)convolution->y + result + panels->first;
        tile->start = part->channel > 0 ? tile->c : NULL;
        if (is_last)
            tile->epilogue =
                simd_epilogue_at(convolution->epilogue, filter, result + panels->first);
        tile->columns = panels->columns;
        tile->repeats = panels->count - 1;
        if (panels->first == of->end) {
            tile->b = part->leftovers;
            tile->b_stride = part->depth;
            job->level->dot(tile);
            return;
        }
        tile->panel = part->panels + (panels->first - of->first) * part->depth;
        tile->b = packs ? part->x + panels->first : tile->panel;
        tile->b_stride = packs ? job->volume->input_count : 0;
        job->level->multiply(tile);
    }
}

/* Of many filters, each tile fetches the weights of the next. Few stay in the cache, and the image
 * is what comes from afar. */
static bool streams_weights(const conv_job *job) {
    return job->block_count == 1 ||
           job->convolution->filters * job->convolution->depth > BLOCK_FLOATS / 2;
}

/* The element of a plane that is nearest to where a position's first or last tap reads. */
static int64_t corner_of_window(const nn_volume *volume, int64_t position, bool is_last) {
    int64_t element = 0, step = 1;
    for (int i = NN_VOLUME_AXES - 1; i >= 0; i--) {
        const nn_axis *axis = &volume->axes[i];
        const int64_t place =
            nn_axis_place(axis, position % axis->output, is_last ? axis->kernel - 1 : 0);
        element += step * std_max(std_min(place, axis->input - 1), 0);
        step *= axis->input;
        position /= axis->output;
    }
    return element;
}

/* What the next block reads of the slice's channels, unless that is too scattered. */
static simd_fetch fetch_image(const conv_job *job, const block *of, const slice *part,
                              int64_t steps) {
    if (of->end == job->vector_positions) return (simd_fetch){0};
    const int64_t end = std_min(of->end + job->block_positions, job->volume->output_count);
    const int64_t first = corner_of_window(job->volume, of->end, false);
    const int64_t count = corner_of_window(job->volume, end - 1, true) + 1 - first;
    if (count <= 0 || count > 2 * BLOCK_FLOATS / part->channel_count) return (simd_fetch){0};
    const int64_t tiles = nn_divide_up(of->end_filter - of->first_filter, SIMD_TILE_ROWS);
    return nn_fetch(part->x + first, part->channel_count, count, job->volume->input_count,
                    tiles * steps);
}

static oph_code multiply_slice(poller *poll, const conv_job *job, const block *of,
                               const slice *part, const int64_t *offsets) {
    const nn_convolution *convolution = job->convolution;
    const int64_t taps = job->volume->tap_count, positions = job->volume->output_count;
    const int64_t steps = std_max(of->panel_count * part->depth, 1);
    const bool fetches_weights = streams_weights(job);
    simd_fetch ahead = fetches_weights ? (simd_fetch){0} : fetch_image(job, of, part, steps);
    simd_tile tile = {.a_stride = convolution->depth,
                      .offsets = offsets,
                      .adjacent = of->taps.count == taps,
                      .depth = part->depth,
                      .ahead = &ahead,
                      .across = true,
                      .start_stride = positions,
                      .c_stride = positions};
    const int64_t group_start = of->plane % convolution->groups * convolution->filters;
    for (int64_t filter = of->first_filter; filter < of->end_filter; filter += tile.row_count) {
        const int64_t result = (of->plane * convolution->filters + filter) * positions;
        tile.row_count = nn_tile_rows(of->end_filter - filter);
        tile.a = (const float *)convolution->weights + (group_start + filter) * tile.a_stride +
                 part->channel * taps;

        const int64_t next_rows = std_min(of->end_filter - filter - tile.row_count, SIMD_TILE_ROWS);
        if (fetches_weights && next_rows > 0) {
            ahead = nn_fetch(tile.a + tile.row_count * tile.a_stride, next_rows,
                             part->channel_count * taps, tile.a_stride, steps);
        }
        multiply_filters(job, of, part, &tile, group_start + filter, result,
                         job->is_pointwise && filter == of->first_filter);
        STD_TRY(poll_after(poll, (part->depth + 8) * (job->block_positions + 1) * 3));
    }
    return OPH_OK;
}

static void convolve_blocks(void *context, int64_t begin, int64_t end, poller *poll) {
    const conv_job *job = context;
    const int64_t channels = job->convolution->channels;
    int64_t *offsets = job->offsets + poll->worker * job->most_depth;
    slice part = {.leftovers = job->panels + poll->worker * job->panel_floats,
                  .moves = job->moves + poll->worker};
    part.panels = part.leftovers + nn_round_up(job->leftovers * job->most_depth, SIMD_WIDEST_PANEL);
    for (int64_t index = begin; index < end; index++) {
        block of;
        describe_block(job, index, &of);
        list_offsets(job, &of.taps, offsets);
        part.shift = update_moves(job, &of, part.moves);
        for (part.channel = 0; part.channel < channels; part.channel += job->slice_channels) {
            part.x = (const float *)job->convolution->x +
                     (of.plane * channels + part.channel) * job->volume->input_count;
            part.channel_count = std_min(job->slice_channels, channels - part.channel);
            part.depth = part.channel_count * of.taps.count;
            unfold_slice(job, &of, &part);
            if (multiply_slice(poll, job, &of, &part, offsets) != OPH_OK) return;
        }
    }
}

/* ---- The whole ---- */

/* These decide how sums are rounded, so they must not depend on the threads. */
static void choose_slices(conv_job *job) {
    const nn_volume *volume = job->volume;
    const int64_t positions = volume->output_count, lanes = job->level->lanes;
    const int64_t taps = std_max(taps_in_use(volume, 0, positions - 1).count, 1);
    const int64_t deepest =
        BLOCK_FLOATS / std_min(nn_round_up(positions, SIMD_WIDEST_PANEL), USUAL_COLUMNS);
    const int64_t channels = job->convolution->channels;
    job->slice_channels =
        nn_part_size(channels, nn_divide_up(channels, std_max(deepest / taps, 1)), 1);
    job->most_depth = job->slice_channels * taps;

    /* A dot product ends with a sum over its lanes, which takes about eight steps' time. */
    const int64_t left = positions % lanes;
    if (left <= MOST_LEFTOVERS && taps == volume->tap_count &&
        left * (2 * job->most_depth / lanes + 8) < job->most_depth)
        job->leftovers = left;
    job->vector_positions = positions - job->leftovers;
}

static void choose_blocks(const oph_call *call, conv_job *job) {
    enum { MANY_BLOCKS = 8 };
    const nn_convolution *convolution = job->convolution;
    const int64_t positions = std_max(job->vector_positions, 1), filters = convolution->filters;
    const int64_t panel_columns = job->level->panel_columns;
    const int64_t widest =
        std_min(MOST_COLUMNS, nn_round_up(BLOCK_FLOATS / job->most_depth, SIMD_WIDEST_PANEL));
    const int64_t wanted =
        nn_divide_up(nn_items_wanted(call), convolution->batch * convolution->groups);
    int64_t blocks = nn_divide_up(positions, widest);
    if (positions > 2 * filters) blocks = std_max(blocks, wanted);
    job->block_positions = nn_part_size(positions, blocks, panel_columns);
    /* Blocks of whole rows can share their moves. */
    const int64_t width = job->volume->axes[NN_COLUMNS].output;
    int64_t unit = width;
    while (unit % job->level->lanes) unit *= 2;
    if (blocks >= MANY_BLOCKS && !job->is_pointwise && unit <= job->block_positions)
        job->block_positions -= job->block_positions % unit;
    job->block_count = nn_divide_up(positions, job->block_positions);

    /* Each part unfolds the block again. */
    const int64_t parts = std_min(nn_divide_up(wanted, job->block_count), call->thread_count);
    job->part_filters = nn_part_size(filters, std_min(parts, filters / (2 * SIMD_TILE_ROWS)), 2);
    job->part_count = nn_divide_up(filters, job->part_filters);
}

static block_moves *room_for_moves(oph_call *call, const conv_job *job) {
    const int64_t panel_columns = job->level->panel_columns;
    const int64_t runs = panel_columns / job->level->lanes +
                         panel_columns / job->volume->axes[NN_COLUMNS].output + 1;
    const int64_t panels = nn_divide_up(job->block_positions, panel_columns) + 1;
    const int64_t count = panels * runs * (job->most_depth / job->slice_channels);
    block_moves *kept = nn_scratch(call, OPH_UINT8, call->thread_count, sizeof *kept);
    simd_move *moves =
        nn_scratch(call, OPH_UINT8, call->thread_count, count * (int64_t)sizeof *moves);
    if (!kept || !moves) return NULL;
    for (int64_t i = 0; i < call->thread_count; i++)
        kept[i] = (block_moves){.moves = moves + i * count};
    return kept;
}

oph_code nn_convolve_by_panels(oph_call *call, const nn_convolution *convolution,
                               const nn_volume *volume) {
    const nn_axis *columns = &volume->axes[NN_COLUMNS];
    conv_job job = {convolution, volume, simd_level_in_use(),
                    .is_pointwise = nn_axis_is_identity(columns) && volume->tap_count == 1 &&
                                    columns->input == volume->input_count &&
                                    columns->output == volume->output_count};
    choose_slices(&job);
    choose_blocks(call, &job);

    job.panel_floats =
        nn_round_up(job.most_depth * (job.leftovers + job.block_positions), SIMD_WIDEST_PANEL) +
        SIMD_WIDEST_PANEL;
    job.panels = nn_scratch(call, OPH_FLOAT32, call->thread_count, job.panel_floats);
    job.offsets = nn_scratch(call, OPH_INT64, call->thread_count, job.most_depth);
    job.moves = room_for_moves(call, &job);
    if (!job.panels || !job.offsets || !job.moves) return OPH_FAILED;
    return nn_for_blocks(
        call, convolution->batch * convolution->groups * job.block_count * job.part_count,
        job.block_positions * job.part_filters * (convolution->depth + 8), convolve_blocks, &job);
}
