/* The gradients of MatMul and Gemm. */
#include "products.h"

#include "ops.h"
#include "terms.h"

enum { A, B, C };
enum { ALPHA, BETA, TRANSPOSE_A, TRANSPOSE_B };

oph_code grad_pack(oph_call *call, nn_product *product) {
    const int64_t count = nn_packed_count(product->dtype, product->depth, product->columns);
    if (count == 0 || product->packed_b) return OPH_OK;
    float *packed = nn_scratch(call, OPH_FLOAT32, 1, count);
    if (!packed) return OPH_FAILED;
    nn_pack(product->b, product->depth, product->columns, packed);
    product->packed_b = packed;
    return OPH_OK;
}

oph_code grad_multiply(oph_call *call, nn_product product) {
    enum { LEAST_ROWS = 64, LEAST_DEPTH = 256 };
    if (!product.batch && product.rows >= LEAST_ROWS &&
        std_max(product.rows, product.depth) >= LEAST_DEPTH)
        STD_TRY(grad_pack(call, &product));
    return nn_multiply(call, &product);
}

/* A batch of matrices. The rows and columns are those that a product takes. */
typedef struct factor {
    nn_matrix matrix;
    int64_t rows, columns;
    int32_t batch_rank;
    const int64_t *batch_shape;
    const float *packed;
} factor;

static factor transposed(factor of) {
    of.matrix.transposed = !of.matrix.transposed;
    return (factor){of.matrix, of.columns, of.rows, of.batch_rank, of.batch_shape, NULL};
}

/* A vector is taken as a row, which is a column once transposed. */
static oph_code read_factor(oph_call *call, const oph_tensor *tensor, bool transpose,
                            factor *out_factor) {
    const int32_t rank = tensor->rank;
    factor read = {.rows = rank > 1 ? tensor->shape[rank - 2] : 1,
                   .columns = tensor->shape[rank - 1],
                   .batch_rank = rank > 2 ? rank - 2 : 0,
                   .batch_shape = tensor->shape};
    read.matrix.stride = read.columns;
    STD_TRY(nn_read(call, tensor, &read.matrix.data));
    *out_factor = transpose ? transposed(read) : read;
    return OPH_OK;
}

static oph_code find_starts(oph_call *call, const factor *whole, factor *of) {
    return nn_batch_starts(call, whole->batch_rank, whole->batch_shape, of->batch_rank,
                           of->batch_shape, of->rows * of->columns, &of->matrix.starts);
}

/* Sets `result`, which has the layout of `own`, to the products of `left` and `right` for each item
 * of the batch of `whole`, summed over the items that shared one matrix of `own`. */
static oph_code set_product(grad_work *work, const oph_tensor *result, const factor *own,
                            const factor *whole, const factor pair[2]) {
    if (!result || oph_count(result) == 0) return OPH_OK;
    const bool flips = own->matrix.transposed;
    factor left = flips ? transposed(pair[1]) : pair[0],
           right = flips ? transposed(pair[0]) : pair[1];
    std_shape each = {.rank = whole->batch_rank + 1}, summed = {.rank = own->batch_rank + 1};
    for (int32_t i = 0; i < whole->batch_rank; i++) each.dims[i] = whole->batch_shape[i];
    for (int32_t i = 0; i < own->batch_rank; i++) summed.dims[i] = own->batch_shape[i];
    each.dims[whole->batch_rank] = summed.dims[own->batch_rank] = own->rows * own->columns;

    const int64_t batch = std_product(whole->batch_shape, 0, whole->batch_rank);
    const oph_tensor *products = grad_view(work, result, &each);
    STD_TRY(work->code);
    const bool is_direct = oph_count(products) == oph_count(result) && result->dtype == work->dtype;
    if (!is_direct) products = grad_like(work, products);
    STD_TRY(work->code);
    if (batch > 1) {
        STD_TRY(find_starts(work->call, whole, &left));
        STD_TRY(find_starts(work->call, whole, &right));
    }
    STD_TRY(grad_multiply(work->call, (nn_product){.dtype = work->dtype,
                                                   .rows = batch > 0 ? left.rows : 0,
                                                   .columns = right.columns,
                                                   .depth = left.columns,
                                                   .a = left.matrix,
                                                   .b = right.matrix,
                                                   .packed_b = right.packed,
                                                   .c = products->data,
                                                   .c_stride = right.columns,
                                                   .batch = batch > 1 ? batch : 0}));
    if (!is_direct)
        grad_set(work, grad_view(work, result, &summed), NULL, (grad_terms){.g = products});
    return work->code;
}

static oph_code set_both(grad_work *work, const oph_tensor *gradient, bool transpose_a,
                         bool transpose_b) {
    oph_call *call = work->call;
    factor a, b;
    STD_TRY(work->code);
    STD_TRY(read_factor(call, oph_input(call, A), transpose_a, &a));
    STD_TRY(read_factor(call, oph_input(call, B), transpose_b, &b));
    factor y = {.matrix.stride = b.columns,
                .rows = a.rows,
                .columns = b.columns,
                .batch_rank = a.batch_rank > b.batch_rank ? a.batch_rank : b.batch_rank,
                .batch_shape = gradient->shape};
    STD_TRY(nn_read(call, gradient, &y.matrix.data));
    /* With one B for the whole batch, the batch is one tall product. */
    if (std_product(b.batch_shape, 0, b.batch_rank) == 1 && !transpose_a) {
        y.rows = a.rows *= std_product(a.batch_shape, 0, a.batch_rank);
        y.batch_rank = a.batch_rank = b.batch_rank = 0;
    }
    factor b_transposed = transposed(b);
    b_transposed.packed = call->prepared[B];
    STD_TRY(set_product(work, oph_output(call, A), &a, &y, (factor[]){y, b_transposed}));
    return set_product(work, oph_output(call, B), &b, &y, (factor[]){transposed(a), y});
}

oph_code grad_matmul(oph_call *call) {
    const oph_tensor *gradient = oph_input(call, 2);
    grad_work work = grad_start(call, gradient);
    return set_both(&work, gradient, false, oph_input(call, B)->rank == 1);
}

oph_code grad_gemm(oph_call *call) {
    const oph_tensor *gradient = oph_input(call, 3);
    const float alpha = oph_float_attribute(call, ALPHA), beta = oph_float_attribute(call, BETA);
    grad_work work = grad_start(call, gradient);
    if (oph_input(call, C)) {
        grad_set(&work, oph_output(call, C), beta == 1 ? NULL : &grad_rule_scaled,
                 (grad_terms){.g = gradient, .p = beta});
    }
    if (alpha != 1)
        gradient =
            grad_make(&work, gradient, &grad_rule_scaled, (grad_terms){.g = gradient, .p = alpha});
    return set_both(&work, gradient,
                    oph_int_attribute(call, TRANSPOSE_A) && oph_input(call, A)->rank > 1,
                    oph_int_attribute(call, TRANSPOSE_B));
}

/* A's gradient multiplies by B transposed, so that is the form to prepare. */
oph_code grad_matmul_prepare(oph_call *call, int64_t input, const oph_tensor *value) {
    return input == B ? nn_prepare_matrix(call, value, true) : OPH_OK;
}

oph_code grad_gemm_prepare(oph_call *call, int64_t input, const oph_tensor *value) {
    return input == B ? nn_prepare_matrix(call, value, !oph_int_attribute(call, TRANSPOSE_B))
                      : OPH_OK;
}
