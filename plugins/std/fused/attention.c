/* Attention, a block of queries at a time, so that its scores never leave the caches. Everything
 * broadcasts as in MatMul and Add. */
#include <math.h>
#include <string.h>

#include "basic/symbols.h"
#include "nn/panel.h"
#include "ops.h"
#include "simd/reals.h"

enum { Q, K, V, MASK, OPERAND_COUNT };
enum { SCALE, KEY_SCALE, DIVISOR, TRANSPOSED, ZEROED };

/* Which rows get weights of zero, in place of NaN. */
enum { ZEROED_NONE, ZEROED_HIDDEN, ZEROED_ALL };

/* ---- Shapes ---- */

static oph_dim from_end(const oph_type *type, int32_t place) {
    return type->dims[type->rank - place];
}

static oph_code check_depth(oph_call *call, const char *names, oph_dim a, oph_dim b) {
    if (!std_dims_differ(a, b)) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT, "%s cannot be multiplied: their inner sizes are %s",
                    names, oph_shape_text(call, 2, (oph_dim[]){a, b}));
}

/* Broadcasts all but the last two axes with those of `type`. */
static oph_code broadcast_batch(oph_call *call, std_shape *shape, const oph_type *type) {
    oph_dim dims[OPH_MAX_RANK];
    for (int32_t i = 0; i < type->rank; i++) dims[i] = i < type->rank - 2 ? type->dims[i] : 1;
    return std_broadcast(call, shape, type->rank, dims);
}

oph_code fused_attention_infer(oph_call *call) {
    const oph_type *q = oph_input_type(call, Q), *k = oph_input_type(call, K);
    const oph_type *v = oph_input_type(call, V), *mask = oph_input_type(call, MASK);
    STD_TRY(std_check_attribute(call, TRANSPOSED, 0, 1));
    STD_TRY(std_check_attribute(call, ZEROED, ZEROED_NONE, ZEROED_ALL));
    const int32_t transposed = (int32_t)oph_int_attribute(call, TRANSPOSED);
    if (q->rank < 0 || k->rank < 0 || v->rank < 0) return OPH_OK;
    if (mask && mask->rank < 0) return OPH_OK;
    STD_TRY(check_depth(call, "Q and K", from_end(q, 1), from_end(k, 2 - transposed)));
    std_shape shape = {2, {from_end(q, 2), from_end(k, 1 + transposed)}};
    STD_TRY(broadcast_batch(call, &shape, q));
    STD_TRY(broadcast_batch(call, &shape, k));
    if (mask) STD_TRY(std_broadcast(call, &shape, mask->rank, mask->dims));
    STD_TRY(check_depth(call, "the weights and V", shape.dims[shape.rank - 1], from_end(v, 2)));
    STD_TRY(broadcast_batch(call, &shape, v));
    shape.dims[shape.rank - 1] = from_end(v, 1);
    return oph_set_output_shape(call, 0, shape.rank, shape.dims);
}

/* ---- Operands ---- */

/* A batch of matrices. A mask of a lower rank has one row, or one column. */
typedef struct matrices {
    const float *data;
    const int64_t *starts;
    int64_t rows, columns;
    bool transposed; /* each is stored by columns */
} matrices;

typedef struct attention {
    const simd_level *level;
    matrices q, k, v, mask;
    float *y;
    int64_t batch, rows, keys;
    float scale;
    int64_t zeroed;

    /* For the work in blocks. */
    int64_t block_rows, blocks; /* in one item of the batch */
    int64_t score_stride;
    const int64_t *offsets;
    struct workspace *workspaces; /* by worker */
} attention;

static oph_code read_matrices(oph_call *call, int64_t input, matrices *out) {
    const oph_tensor *tensor = oph_input(call, input), *y = oph_output(call, 0);
    if (!tensor) return OPH_OK;
    const int32_t rank = tensor->rank;
    *out = (matrices){.data = oph_f32(tensor),
                      .rows = rank > 1 ? tensor->shape[rank - 2] : 1,
                      .columns = rank > 0 ? tensor->shape[rank - 1] : 1};
    return nn_batch_starts(call, y->rank - 2, y->shape, rank > 2 ? rank - 2 : 0, tensor->shape,
                           out->rows * out->columns, &out->starts);
}

static const float *row_of(matrices batch, int64_t item, int64_t row) {
    return batch.data + (batch.starts ? batch.starts[item] : 0) +
           (batch.rows > 1 ? row * batch.columns : 0);
}

static nn_matrix matrix_of(matrices batch, int64_t item) {
    return (nn_matrix){.data = row_of(batch, item, 0),
                       .stride = batch.transposed ? batch.rows : batch.columns,
                       .transposed = batch.transposed};
}

static void scale_queries(const attention *job, int64_t item, int64_t first, int64_t count,
                          float *queries) {
    for (int64_t i = 0; i < count; i++)
        reals_standardize(job->level, OPH_FLOAT32, row_of(job->q, item, first + i),
                          queries + i * job->q.columns, job->q.columns, 0, job->scale, 0);
}

static bool is_zeroed(const attention *job, bool is_hidden, bool is_nan) {
    return is_hidden ? job->zeroed != ZEROED_NONE : is_nan && job->zeroed == ZEROED_ALL;
}

/* ---- Whole matrices: for any shapes, and for a level with no kernels ---- */

static void weigh_plainly(const attention *job, int64_t item, int64_t row, float *scores) {
    const float *mask = job->mask.data ? row_of(job->mask, item, row) : NULL;
    for (int64_t j = job->keys; mask && j-- > 0;)
        scores[j] = scores[job->k.columns > 1 ? j : 0] + mask[job->mask.columns > 1 ? j : 0];
    bool is_hidden = true;
    for (int64_t j = 0; is_hidden && j < job->keys; j++) is_hidden = scores[j] == -INFINITY;
    reals_softmax(job->level, OPH_FLOAT32, scores, scores, job->keys, false);
    if (is_zeroed(job, is_hidden, isnan(scores[0])))
        memset(scores, 0, (size_t)job->keys * sizeof *scores);
}

static oph_code attend_plainly(oph_call *call, const attention *job) {
    const int64_t depth = job->q.columns, width = job->v.columns;
    float *queries = nn_scratch(call, OPH_FLOAT32, job->rows, depth);
    float *scores = nn_scratch(call, OPH_FLOAT32, job->rows, job->keys);
    if (!queries || !scores) return OPH_FAILED;
    poller poll = {.call = call};
    for (int64_t item = 0; item < job->batch; item++) {
        if (depth) scale_queries(job, item, 0, job->rows, queries);
        STD_TRY(nn_multiply(call, &(nn_product){OPH_FLOAT32, job->rows, job->k.columns, depth,
                                                .a = {.data = queries, .stride = depth},
                                                .b = matrix_of(job->k, item), .c = scores,
                                                .c_stride = job->keys}));
        for (int64_t row = 0; row < job->rows; row++) {
            weigh_plainly(job, item, row, scores + row * job->keys);
            STD_TRY(poll_after(&poll, STD_INDEXED_WORK + job->keys * (16 + depth + width)));
        }
        STD_TRY(nn_multiply(call, &(nn_product){OPH_FLOAT32, job->rows, width, job->keys,
                                                .a = {.data = scores, .stride = job->keys},
                                                .b = matrix_of(job->v, item),
                                                .c = job->y + item * job->rows * width,
                                                .c_stride = width}));
    }
    return OPH_OK;
}

/* ---- Blocks ---- */

/* A panel's slice stays in the first cache while a block's tiles pass over it, and the block's
 * scores in the second. */
enum { MOST_BLOCK_ROWS = 8 * SIMD_TILE_ROWS, MOST_BLOCK_SCORES = 1 << 16, SLICE_DEPTH = 96 };

typedef struct workspace {
    float *queries, *scores;
    float *packed_k, *packed_v;  /* NULL for so few queries that packing does not pay */
    const void *held_k, *held_v; /* what is packed there */
} workspace;

/* c = a b, for the rows, the `a` and the `c` of `tile`. */
static void multiply(const attention *job, simd_tile tile, int64_t rows, matrices shape,
                     nn_matrix b, const float *packed) {
    const simd_level *level = job->level;
    const int64_t depth = shape.rows;
    const int64_t slice = nn_part_size(depth, nn_divide_up(depth, SLICE_DEPTH), 4);
    const nn_steps steps = nn_steps_of(b);
    tile.offsets = job->offsets;
    tile.adjacent = true;
    for (int64_t column = 0; column < shape.columns; column += level->panel_columns) {
        for (int64_t k = 0; k < depth; k += slice) {
            simd_tile part = tile;
            part.depth = std_min(slice, depth - k);
            part.columns = std_min(level->panel_columns, shape.columns - column);
            part.a += k;
            part.b = packed ? packed + column * depth + k * nn_panel_width(level, part.columns)
                            : (const float *)b.data + k * steps.row + column * steps.column;
            part.b_stride = packed ? 0 : b.stride;
            part.c += column;
            part.start = k ? part.c : NULL;
            part.start_stride = part.c_stride;
            if (k + part.depth < depth) part.epilogue = (simd_epilogue){0};
            nn_multiply_rows(!packed && b.transposed ? level->dot : level->multiply, &part, rows);
        }
    }
}

static void pack_unless_held(matrices shape, nn_matrix matrix, float *packed, const void **held) {
    if (!packed || *held == matrix.data) return;
    nn_pack(matrix, shape.rows, shape.columns, packed);
    *held = matrix.data;
}

static float mask_scores(const attention *job, int64_t item, int64_t row, float *scores) {
    return job->level->mask(scores, job->mask.data ? row_of(job->mask, item, row) : NULL,
                            job->keys);
}

/* The weights are left undivided by their sums, which then scale the far fewer results. */
static void attend_block(const attention *job, workspace *space, int64_t item, int64_t first) {
    const int64_t rows = std_min(job->block_rows, job->rows - first);
    const nn_matrix k = matrix_of(job->k, item), v = matrix_of(job->v, item);
    pack_unless_held(job->k, k, space->packed_k, &space->held_k);
    pack_unless_held(job->v, v, space->packed_v, &space->held_v);
    scale_queries(job, item, first, rows, space->queries);
    multiply(job,
             (simd_tile){.a = space->queries,
                         .a_stride = job->q.columns,
                         .c = space->scores,
                         .c_stride = job->score_stride},
             rows, job->k, k, space->packed_k);
    float factors[MOST_BLOCK_ROWS];
    /* Each row is masked a turn ahead, so that its weights need not wait for its largest score. */
    float next = mask_scores(job, item, first, space->scores);
    for (int64_t i = 0; i < rows; i++) {
        float *scores = space->scores + i * job->score_stride;
        const float largest = next;
        if (i + 1 < rows) next = mask_scores(job, item, first + i + 1, scores + job->score_stride);
        const float sum = job->level->weigh(scores, job->keys, largest);
        factors[i] = 1 / sum;
        if (!is_zeroed(job, sum == 0, isnan(sum))) continue;
        memset(scores, 0, (size_t)job->keys * sizeof *scores);
        factors[i] = 1;
    }
    multiply(job,
             (simd_tile){.a = space->scores,
                         .a_stride = job->score_stride,
                         .epilogue = {.scale = factors},
                         .c = job->y + (item * job->rows + first) * job->v.columns,
                         .c_stride = job->v.columns},
             rows, job->v, v, space->packed_v);
}

static void attend_blocks(void *context, int64_t begin, int64_t end, poller *poll) {
    const attention *job = context;
    for (int64_t i = begin; i < end; i++)
        attend_block(job, &job->workspaces[poll->worker], i / job->blocks,
                     i % job->blocks * job->block_rows);
}

static float *room_to_pack(oph_call *call, const attention *job, matrices shape) {
    return nn_scratch(call, OPH_FLOAT32, shape.rows, nn_panel_width(job->level, shape.columns));
}

static oph_code make_workspace(oph_call *call, const attention *job, workspace *space) {
    *space =
        (workspace){.queries = nn_scratch(call, OPH_FLOAT32, job->block_rows, job->q.columns),
                    .scores = nn_scratch(call, OPH_FLOAT32, job->block_rows, job->score_stride)};
    if (!space->queries || !space->scores) return OPH_FAILED;
    if (job->rows <= SIMD_TILE_ROWS) return OPH_OK;
    space->packed_k = room_to_pack(call, job, job->k);
    space->packed_v = room_to_pack(call, job, job->v);
    return space->packed_k && space->packed_v ? OPH_OK : OPH_FAILED;
}

static oph_code attend_in_blocks(oph_call *call, attention *job) {
    enum { LINE = SIMD_LINE_BYTES / sizeof(float) };
    const int64_t most_rows =
        std_min(MOST_BLOCK_ROWS,
                std_max(MOST_BLOCK_SCORES / job->keys / SIMD_TILE_ROWS, 2) * SIMD_TILE_ROWS);
    job->block_rows = nn_part_size(job->rows, nn_divide_up(job->rows, most_rows), SIMD_TILE_ROWS);
    job->blocks = nn_divide_up(job->rows, job->block_rows);
    /* An odd number of lines, so that the rows of a tile fall in different sets of the cache. */
    job->score_stride = (nn_divide_up(job->keys, LINE) | 1) * LINE;
    int64_t offsets[SLICE_DEPTH];
    for (int64_t k = 0; k < SLICE_DEPTH; k++) offsets[k] = k;
    job->offsets = offsets;
    job->workspaces = oph_scratch(call, (uint64_t)call->thread_count * sizeof(workspace));
    if (!job->workspaces) return OPH_FAILED;
    for (int64_t i = 0; i < call->thread_count; i++)
        STD_TRY(make_workspace(call, job, &job->workspaces[i]));
    return nn_for_blocks(call, job->batch * job->blocks,
                         job->block_rows * job->keys * (job->q.columns + job->v.columns + 32),
                         attend_blocks, job);
}

oph_code fused_attention(oph_call *call) {
    const oph_tensor *y = oph_output(call, 0);
    if (oph_count(y) == 0) return OPH_OK;
    attention job = {.level = simd_level_in_use(),
                     .y = oph_f32(y),
                     .batch = std_product(y->shape, 0, y->rank - 2),
                     .rows = y->shape[y->rank - 2],
                     .scale = oph_float_attribute(call, SCALE) *
                              oph_float_attribute(call, KEY_SCALE) /
                              oph_float_attribute(call, DIVISOR),
                     .zeroed = oph_int_attribute(call, ZEROED)};
    matrices *const operands[OPERAND_COUNT] = {&job.q, &job.k, &job.v, &job.mask};
    for (int i = 0; i < OPERAND_COUNT; i++) STD_TRY(read_matrices(call, i, operands[i]));
    if (oph_int_attribute(call, TRANSPOSED))
        job.k = (matrices){job.k.data, job.k.starts, job.k.columns, job.k.rows, true};
    job.keys = job.v.rows;
    if (job.keys == 0) {
        memset(job.y, 0, (size_t)oph_bytes(y));
        return OPH_OK;
    }
    const bool is_usual = job.q.columns > 0 && job.k.columns == job.keys &&
                          (!job.mask.data || job.mask.columns == job.keys);
    return is_usual && job.level->weigh ? attend_in_blocks(call, &job) : attend_plainly(call, &job);
}
