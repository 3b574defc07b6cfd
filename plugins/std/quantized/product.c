/* Packs 8-bit factors, and shares the blocks of their products between threads. */
#include "product.h"

#include <inttypes.h>

#include "basic/elements.h"
#include "nn/operand.h"
#include "simd/level.h"

oph_code quant_check_vector(oph_call *call, const char *name, int64_t input, oph_dim size) {
    const oph_type *type = oph_input_type(call, input);
    if (!type || type->rank < 1) return OPH_OK;
    if (type->rank == 1 && (type->dims[0] == 1 || !std_dims_differ(type->dims[0], size)))
        return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT, "\"%s\" has shape %s, but must be a scalar%s%s",
                    name, oph_shape_text(call, type->rank, type->dims),
                    size == 1 ? "" : " or have the shape ",
                    size == 1 ? "" : oph_shape_text(call, 1, &size));
}

/* ---- Zero points and scales ---- */

quant_factor quant_factor_of(oph_dtype dtype, const oph_tensor *zeros) {
    return (quant_factor){.zeros = zeros ? zeros->data : std_zero(dtype),
                          .zero_step = zeros && oph_count(zeros) != 1,
                          .flip = quant_flip_of(dtype)};
}

/* Where one factor has a single scale, the other's become a * b / c, in ONNX Runtime's order. */
oph_code quant_set_scales(oph_call *call, const oph_tensor *a_scales, const oph_tensor *b_scales,
                          const oph_tensor *c_scale, quant_product *product) {
    static const float one = 1;
    const bool is_b_single = oph_count(b_scales) == 1;
    const oph_tensor *many = is_b_single ? a_scales : b_scales;
    const oph_tensor *other = is_b_single ? b_scales : a_scales;
    const bool merges = oph_count(other) == 1;
    const int64_t count = oph_count(many);
    float *scales = std_scratch(call, count, sizeof *scales);
    const float *others = std_elements_as(call, other, OPH_FLOAT32);
    if (!scales || !others) return OPH_OUT_OF_MEMORY;
    std_convert(many->dtype, many->data, OPH_FLOAT32, scales, count);
    const float factor = merges ? *others : 1, divisor = (float)std_first_double(c_scale);
    for (int64_t i = 0; i < count; i++) scales[i] = scales[i] * factor / divisor;
    (is_b_single ? &product->a : &product->b)->scales = scales;
    (is_b_single ? &product->b : &product->a)->scales = merges ? &one : others;
    product->a.scale_step = oph_count(a_scales) != 1;
    product->b.scale_step = !is_b_single;
    return OPH_OK;
}

/* ---- Packing ---- */

int64_t quant_row_bytes(int64_t depth) {
    return 4 * (1 + nn_divide_up(depth, quant_level_in_use()->group));
}

int64_t quant_matrix_bytes(int64_t depth, int64_t columns) {
    const quant_level *level = quant_level_in_use();
    return nn_divide_up(columns, level->lanes) * level->lanes *
           (4 + nn_divide_up(depth, level->group) * level->group);
}

typedef struct rows_job {
    const oph_tensor *a;
    int64_t depth;
    char *packed;
} rows_job;

static void pack_some_rows(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const rows_job *job = context;
    const uint8_t *from = job->depth ? oph_u8(job->a) + begin * job->depth : std_zero(OPH_UINT8);
    quant_level_in_use()->pack_rows(from, quant_flip_of(job->a->dtype), end - begin, job->depth,
                                    job->packed + begin * quant_row_bytes(job->depth));
}

oph_code quant_pack_rows(oph_call *call, const oph_tensor *a, int64_t rows, int64_t depth,
                         const void **out_packed) {
    rows_job job = {a, depth, std_scratch(call, rows, quant_row_bytes(depth))};
    if (!job.packed) return OPH_OUT_OF_MEMORY;
    *out_packed = job.packed;
    return polled_for(call, rows, STD_INDEXED_WORK + depth, pack_some_rows, &job);
}

oph_code quant_prepare_rows(oph_call *call, const oph_tensor *a) {
    if (a->rank < 1 || oph_count(a) == 0) return OPH_OK;
    const int64_t rows = a->shape[0], depth = oph_count(a) / rows;
    rows_job job = {a, depth,
                    oph_allocate_prepared(call, (uint64_t)(rows * quant_row_bytes(depth)))};
    if (!job.packed) return OPH_OUT_OF_MEMORY;
    pack_some_rows(&job, 0, rows, NULL);
    return OPH_OK;
}

const int64_t *quant_even_offsets(oph_call *call, int64_t depth, int64_t stride) {
    int64_t *offsets = std_scratch(call, depth, sizeof *offsets);
    for (int64_t k = 0; offsets && k < depth; k++) offsets[k] = k * stride;
    return offsets;
}

quant_matrix quant_matrix_of(const oph_tensor *tensor, const int64_t *offsets) {
    const uint8_t *data = oph_count(tensor) ? tensor->data : std_zero(tensor->dtype);
    return (quant_matrix){data, data + oph_count(tensor), offsets, quant_flip_of(tensor->dtype)};
}

oph_code quant_prepare_matrix(oph_call *call, const oph_tensor *b) {
    const quant_level *level = quant_level_in_use();
    if (b->rank != 2 || b->shape[0] == 0 || 2 * b->shape[1] < level->lanes) return OPH_OK;
    const int64_t depth = b->shape[0], columns = b->shape[1];
    const quant_matrix matrix = quant_matrix_of(b, quant_even_offsets(call, depth, columns));
    char *packed = oph_allocate_prepared(call, (uint64_t)quant_matrix_bytes(depth, columns));
    if (!matrix.offsets || !packed) return OPH_OUT_OF_MEMORY;
    for (int64_t first = 0; first < columns; first += level->panel_columns)
        level->pack_panel(&matrix, depth, first, std_min(level->panel_columns, columns - first),
                          packed + quant_matrix_bytes(depth, first));
    return OPH_OK;
}

/* ---- Multiplying ---- */

/* Its blocks are numbered by item, then by rows, and then by panel. */
typedef struct product_job {
    const quant_level *level;
    const quant_batch *batch;
    int64_t block_rows, row_blocks, panel_count;
    int64_t panel_bytes;  /* of a whole panel */
    int64_t packed_bytes; /* of all panels */
} product_job;

static void multiply_block(const product_job *job, const quant_product *product, int64_t row_block,
                           int64_t panel, int64_t worker) {
    const int64_t width = job->level->panel_columns;
    quant_block block = {.first_row = row_block * job->block_rows, .first_column = panel * width};
    block.row_count = std_min(job->block_rows, product->rows - block.first_row);
    block.column_count = std_min(width, product->columns - block.first_column);
    if (product->b.packed) {
        block.panel = (const char *)product->b.packed + panel * job->panel_bytes;
        block.ahead_bytes =
            std_min(job->panel_bytes, job->packed_bytes - (panel + 1) * job->panel_bytes);
    } else {
        void *room = (char *)job->batch->panels + worker * job->panel_bytes;
        job->level->pack_panel(&product->unpacked_b, product->depth, block.first_column,
                               block.column_count, room);
        block.panel = room;
    }
    job->level->multiply(product, &block);
    if (product->activation.kind == SIMD_IDENTITY) return;
    float *c = (float *)product->c + block.first_row * product->c_stride + block.first_column;
    simd_level_in_use()->finish(&(simd_epilogue){.activation = product->activation}, c,
                                product->c_stride, block.row_count, block.column_count, c,
                                product->c_stride);
}

static void multiply_blocks(void *context, int64_t begin, int64_t end, poller *poll) {
    const product_job *job = context;
    const quant_batch *batch = job->batch;
    int64_t panel = begin % job->panel_count,
            row_block = begin / job->panel_count % job->row_blocks;
    for (int64_t item = begin / job->panel_count / job->row_blocks; begin < end; item++) {
        quant_product product = batch->first;
        if (batch->select) batch->select(batch->context, item, &product);
        for (; begin < end && row_block < job->row_blocks; row_block++, panel = 0)
            for (; begin < end && panel < job->panel_count; panel++, begin++)
                multiply_block(job, &product, row_block, panel, poll->worker);
        row_block = 0;
    }
}

/* As many as stay in the second cache, but few enough to give each thread some blocks. */
static int64_t rows_of_a_block(const quant_product *product, int64_t panels, int64_t threads) {
    enum { BLOCK_BYTES = 256 << 10, MOST_ROWS = 1024 };
    const int64_t most =
        std_min(MOST_ROWS, std_max(BLOCK_BYTES / quant_row_bytes(product->depth), QUANT_TILE_ROWS));
    const int64_t blocks = std_max(nn_divide_up(product->rows, most),
                                   threads > 1 ? nn_divide_up(2 * threads, panels) : 1);
    return nn_divide_up(nn_divide_up(product->rows, blocks), QUANT_TILE_ROWS) * QUANT_TILE_ROWS;
}

oph_code quant_multiply(oph_call *call, quant_batch *batch) {
    enum { PRODUCTS_PER_WORK = 8 };
    const quant_level *level = quant_level_in_use();
    const quant_product *product = &batch->first;
    product_job job = {level, batch,
                       .panel_count = nn_divide_up(product->columns, level->panel_columns),
                       .panel_bytes = quant_matrix_bytes(product->depth, level->panel_columns),
                       .packed_bytes = quant_matrix_bytes(product->depth, product->columns)};
    job.block_rows = rows_of_a_block(product, batch->count * job.panel_count, call->thread_count);
    job.row_blocks = nn_divide_up(product->rows, job.block_rows);
    if (!product->b.packed && !batch->panels &&
        !(batch->panels = std_scratch(call, call->thread_count, job.panel_bytes)))
        return OPH_OUT_OF_MEMORY;
    const int64_t work =
        job.block_rows * level->panel_columns * (1 + product->depth / PRODUCTS_PER_WORK);
    return polled_for(call, batch->count * job.row_blocks * job.panel_count, work, multiply_blocks,
                      &job);
}
