/* MatMul and Gemm. */
#include <inttypes.h>

#include "ops.h"
#include "product.h"
#include "simd/reals.h"

enum { A, B, C };
enum { ALPHA, BETA, TRANSPOSE_A, TRANSPOSE_B };

static oph_code check_not_scalar(oph_call *call, const char *name, const oph_type *type) {
    if (type->rank != 0) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "\"%s\" is a scalar, but must have an axis; use Mul to scale a tensor", name);
}

static oph_code check_depths(oph_call *call, const oph_type *a, oph_dim a_depth, const oph_type *b,
                             oph_dim b_depth) {
    if (!std_dims_differ(a_depth, b_depth)) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "\"A\" has shape %s and \"B\" has %s: their inner dimensions, %" PRId64
                    " and %" PRId64 ", must be equal",
                    oph_shape_text(call, a->rank, a->dims), oph_shape_text(call, b->rank, b->dims),
                    a_depth, b_depth);
}

/* Fills in the data of a product of the inputs A and B. */
static oph_code take_operands(oph_call *call, nn_product *product) {
    product->dtype = nn_working_dtype(oph_input(call, A)->dtype);
    product->packed_b = call->prepared[B];
    product->c_stride = product->columns;
    STD_TRY(nn_read(call, oph_input(call, A), &product->a.data));
    if (!product->packed_b) STD_TRY(nn_read(call, oph_input(call, B), &product->b.data));
    return nn_draft(call, oph_output(call, 0), &product->c);
}

/* ---- MatMul ---- */

static int32_t batch_rank(int32_t rank) {
    return rank > 2 ? rank - 2 : 0;
}

oph_code nn_matmul_infer_of(oph_call *call, const oph_type *a, const oph_type *b) {
    STD_TRY(check_not_scalar(call, "A", a));
    STD_TRY(check_not_scalar(call, "B", b));
    if (a->rank == OPH_RANK_UNKNOWN || b->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    STD_TRY(check_depths(call, a, a->dims[a->rank - 1], b, b->dims[batch_rank(b->rank)]));

    std_shape shape = {0};
    STD_TRY(std_broadcast(call, &shape, batch_rank(a->rank), a->dims));
    STD_TRY(std_broadcast(call, &shape, batch_rank(b->rank), b->dims));
    if (a->rank > 1) shape.dims[shape.rank++] = a->dims[a->rank - 2];
    if (b->rank > 1) shape.dims[shape.rank++] = b->dims[b->rank - 1];
    return std_set_output_shape(call, 0, shape.rank, shape.dims);
}

oph_code nn_matmul_infer(oph_call *call) {
    return nn_matmul_infer_of(call, oph_input_type(call, A), oph_input_type(call, B));
}

oph_code nn_matmul_prepare(oph_call *call, int64_t input, const oph_tensor *value) {
    return input == B ? nn_prepare_matrix(call, value, false) : OPH_OK;
}

/* Where the matrix of `operand` begins for each product in the output's first `rank` axes. */
static oph_code find_starts(oph_call *call, const oph_tensor *operand, int32_t rank,
                            nn_matrix *matrix) {
    const int32_t own_rank = batch_rank(operand->rank);
    return nn_batch_starts(call, rank, oph_output(call, 0)->shape, own_rank, operand->shape,
                           std_product(operand->shape, own_rank, operand->rank), &matrix->starts);
}

oph_code nn_matmul(oph_call *call) {
    const oph_tensor *a = oph_input(call, A), *b = oph_input(call, B), *y = oph_output(call, 0);
    if (oph_count(y) == 0) return OPH_OK;
    nn_product product = {.depth = a->shape[a->rank - 1],
                          .columns = b->rank > 1 ? b->shape[b->rank - 1] : 1};
    product.a.stride = product.depth;
    product.b.stride = product.columns;
    if (std_product(b->shape, 0, batch_rank(b->rank)) == 1) {
        product.rows = std_product(a->shape, 0, a->rank - 1);
    } else {
        const int32_t rank = batch_rank(a->rank > b->rank ? a->rank : b->rank);
        product.rows = a->rank > 1 ? a->shape[a->rank - 2] : 1;
        product.batch = std_product(y->shape, 0, rank);
        STD_TRY(find_starts(call, a, rank, &product.a));
        STD_TRY(find_starts(call, b, rank, &product.b));
    }
    STD_TRY(take_operands(call, &product));
    STD_TRY(nn_multiply(call, &product));
    nn_commit(y, product.c);
    return OPH_OK;
}

/* ---- Gemm ---- */

/* From version 29, A has any rank above zero. */
oph_code nn_gemm_infer(oph_call *call) {
    const oph_type *a = oph_input_type(call, A), *b = oph_input_type(call, B);
    STD_TRY(check_not_scalar(call, "A", a));
    if (a->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    std_shape shape = {.rank = a->rank};
    for (int32_t i = 0; i < a->rank; i++) shape.dims[i] = a->dims[i];
    oph_dim *last = &shape.dims[a->rank - 1], depth = *last;
    if (oph_int_attribute(call, TRANSPOSE_A) && a->rank > 1) {
        depth = last[-1];
        last[-1] = *last;
    }
    *last = OPH_DIM_UNKNOWN;
    if (b->rank == 2) {
        const bool transposed = oph_int_attribute(call, TRANSPOSE_B);
        STD_TRY(check_depths(call, a, depth, b, b->dims[transposed]));
        *last = b->dims[!transposed];
    }
    STD_TRY(std_check_broadcast(call, "C", oph_input_type(call, C), shape.rank, shape.dims));
    return std_set_output_shape(call, 0, shape.rank, shape.dims);
}

oph_code nn_gemm_prepare(oph_call *call, int64_t input, const oph_tensor *value) {
    return input == B ? nn_prepare_matrix(call, value, oph_int_attribute(call, TRANSPOSE_B))
                      : OPH_OK;
}

/* y = alpha * y + beta * c along one row. `c` is NULL, or moves by `c_step`, which is 0 or 1. */
typedef struct scaled_row {
    oph_dtype dtype;
    void *y;
    const void *c;
    int64_t count, c_step;
    double alpha, beta;
} scaled_row;

static void scale_reals(scaled_row row) {
    for (int64_t j = 0; j < row.count; j++) {
        const double added = row.c ? row.beta * real_get(row.dtype, row.c, j * row.c_step) : 0;
        real_set(row.dtype, row.y, j, row.alpha * real_get(row.dtype, row.y, j) + added);
    }
}

/* Unscaled sums are exact, and wrap. Scaled ones go through float64, are cut towards zero, and
 * stop at the ends of the type; NaN gives the lower end. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DEFINE_INTEGER_SCALING(name, type, least, most)                                            \
    static void name(scaled_row row) {                                                             \
        type *y = row.y;                                                                           \
        for (int64_t j = 0; j < row.count; j++) {                                                  \
            const type c = row.c ? ((const type *)row.c)[j * row.c_step] : 0;                      \
            const double sum = row.alpha * (double)y[j] + row.beta * (double)c;                    \
            if (row.alpha == 1 && row.beta == 1)                                                   \
                y[j] = (type)((uint64_t)y[j] + (uint64_t)c);                                       \
            else                                                                                   \
                y[j] = sum >= (double)most ? most : sum > (double)least ? (type)sum : least;       \
        }                                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
DEFINE_INTEGER_SCALING(scale_int32, int32_t, INT32_MIN, INT32_MAX)
DEFINE_INTEGER_SCALING(scale_int64, int64_t, INT64_MIN, INT64_MAX)
DEFINE_INTEGER_SCALING(scale_uint32, uint32_t, 0, UINT32_MAX)
DEFINE_INTEGER_SCALING(scale_uint64, uint64_t, 0, UINT64_MAX)

static oph_code scale_result(oph_call *call, const nn_product *product, const void *c_data) {
    const oph_tensor *c = oph_input(call, C), *y = oph_output(call, 0);
    scaled_row row = {.dtype = product->dtype,
                      .count = product->columns,
                      .c_step = c_data && c->rank > 0 && c->shape[c->rank - 1] != 1,
                      .alpha = oph_float_attribute(call, ALPHA),
                      .beta = c_data ? oph_float_attribute(call, BETA) : 1};
    poller poll = {.call = call};
    for (int64_t first = 0, count = oph_count(y); first < count; first += row.count) {
        STD_TRY(poll_after(&poll, STD_INDEXED_WORK + 8 * row.count));
        row.y = nn_at(row.dtype, product->c, first);
        if (c_data) {
            const int64_t source = nn_broadcast_source(first, y->rank, y->shape, c->rank, c->shape);
            row.c = nn_at(row.dtype, c_data, source);
        }
        switch (row.dtype) {
        case OPH_INT32: scale_int32(row); break;
        case OPH_INT64: scale_int64(row); break;
        case OPH_UINT32: scale_uint32(row); break;
        case OPH_UINT64: scale_uint64(row); break;
        default: scale_reals(row); break;
        }
    }
    return OPH_OK;
}

/* Whether C is one row that the product itself can start from. */
static bool is_bias(oph_call *call, const nn_product *product) {
    const oph_tensor *c = oph_input(call, C);
    return (product->dtype == OPH_FLOAT32 || product->dtype == OPH_FLOAT64) &&
           oph_float_attribute(call, ALPHA) == 1 && oph_float_attribute(call, BETA) == 1 &&
           c->rank > 0 && c->shape[c->rank - 1] == product->columns &&
           oph_count(c) == product->columns;
}

oph_code nn_gemm(oph_call *call) {
    const oph_tensor *a = oph_input(call, A), *b = oph_input(call, B), *y = oph_output(call, 0);
    if (oph_count(y) == 0) return OPH_OK;
    nn_product product = {
        .a = {.stride = a->shape[a->rank - 1],
              .transposed = oph_int_attribute(call, TRANSPOSE_A) && a->rank > 1},
        .b = {.stride = b->shape[1], .transposed = oph_int_attribute(call, TRANSPOSE_B)},
        .rows = std_product(y->shape, 0, y->rank - 1),
        .columns = y->shape[y->rank - 1],
    };
    product.depth = b->shape[product.b.transposed];
    if (product.a.transposed && a->rank > 2) {
        product.rows = y->shape[y->rank - 2];
        product.batch = std_product(y->shape, 0, y->rank - 2);
        STD_TRY(find_starts(call, a, y->rank - 2, &product.a));
    }
    STD_TRY(take_operands(call, &product));

    const void *c = NULL;
    if (oph_float_attribute(call, BETA) != 0) STD_TRY(nn_read(call, oph_input(call, C), &c));
    if (c && is_bias(call, &product)) product.bias = c;
    STD_TRY(nn_multiply(call, &product));
    if (!product.bias && (c || oph_float_attribute(call, ALPHA) != 1))
        STD_TRY(scale_result(call, &product, c));
    nn_commit(y, product.c);
    return OPH_OK;
}
