/* MatMul and Gemm. */
#include "kernels.h"

oph_code multiply(oph_call *call, const matrix_product *product) {
    const int64_t batch = product->batch ? product->batch : 1;
    const int64_t count = batch * product->rows * product->columns;
    if (count == 0) return OPH_OK;
    if (product->depth == 0)
        return product->accumulates ? OPH_OK : fill_floats(call, product->result, count, 0);
    /* Read by columns, a row-major matrix is its own transpose, and (a b)' is b' a'. */
    const matrix *a = &product->a, *b = &product->b;
    const gemm swapped = {.arrays = {b->data, a->data, product->result},
                          .transpose_a = b->transposed,
                          .transpose_b = a->transposed,
                          .m = product->columns,
                          .n = product->rows,
                          .k = product->depth,
                          .lda = b->stride,
                          .ldb = a->stride,
                          .ldc = product->result_stride,
                          .batch = batch,
                          .stride_a = b->batch_step,
                          .stride_b = a->batch_step,
                          .stride_c = product->rows * product->result_stride,
                          .alpha = product->alpha,
                          .beta = product->accumulates ? 1 : 0};
    return backend_gemm(call, &swapped);
}

/* The axes before a factor's matrices. */
static oph_tensor batch_of(const oph_tensor *factor) {
    return (oph_tensor){.rank = factor->rank > 2 ? factor->rank - 2 : 0, .shape = factor->shape};
}

/* The innermost axis of the batch goes to one product, and the others take one each. */
static oph_code multiply_batches(oph_call *call, matrix_product product) {
    const oph_tensor a = batch_of(oph_input(call, 0)), b = batch_of(oph_input(call, 1));
    const oph_tensor result = {.rank = a.rank > b.rank ? a.rank : b.rank,
                               .shape = oph_output(call, 0)->shape};
    walk path = {0};
    walk_broadcast(&path, &result, &a, &b);
    const int64_t a_count = product.rows * product.depth, b_count = product.depth * product.columns;
    product.batch = path.rank ? path.sizes[0] : 1;
    product.a.batch_step = path.steps[0].x * a_count;
    product.b.batch_step = path.steps[0].y * b_count;
    for (int64_t first = 0, count = walk_count(&path); first < count; first += product.batch) {
        const offsets at = walk_locate(&path, first);
        matrix_product part = product;
        part.a.data += at.x * a_count;
        part.b.data += at.y * b_count;
        part.result += at.result * product.rows * product.columns;
        TRY(multiply(call, &part));
    }
    return OPH_OK;
}

oph_code compute_matmul(oph_call *call) {
    const oph_tensor *a = oph_input(call, 0), *b = oph_input(call, 1), *y = oph_output(call, 0);
    const int64_t depth = a->shape[a->rank - 1], columns = b->rank > 1 ? b->shape[b->rank - 1] : 1;
    if (oph_count(y) == 0 || depth == 0) return fill_floats(call, oph_f32(y), oph_count(y), 0);
    matrix_product product = {.a = {.data = oph_f32(a), .stride = depth},
                              .b = {.data = oph_f32(b), .stride = columns},
                              .result = oph_f32(y),
                              .result_stride = columns,
                              .rows = oph_count(y) / columns,
                              .columns = columns,
                              .depth = depth,
                              .alpha = 1};
    if (oph_count(b) == depth * columns) return multiply(call, &product);
    product.rows = a->rank > 1 ? a->shape[a->rank - 2] : 1;
    return multiply_batches(call, product);
}

/* From version 29, A has any rank above zero. */
oph_code compute_gemm(oph_call *call) {
    enum { ALPHA, BETA, TRANSPOSE_A, TRANSPOSE_B };
    const oph_tensor *a = oph_input(call, 0), *b = oph_input(call, 1), *c = oph_input(call, 2);
    const oph_tensor *y = oph_output(call, 0);
    if (oph_count(y) == 0) return OPH_OK;
    const function scale = {FUNCTION_AFFINE, oph_float_attribute(call, BETA), 0};
    matrix_product product = {
        .a = {.data = oph_f32(a),
              .stride = a->shape[a->rank - 1],
              .transposed = oph_int_attribute(call, TRANSPOSE_A) && a->rank > 1},
        .b = {.data = oph_f32(b),
              .stride = b->shape[1],
              .transposed = oph_int_attribute(call, TRANSPOSE_B)},
        .result = oph_f32(y),
        .rows = size_of_axes(y, 0, y->rank - 1),
        .alpha = oph_float_attribute(call, ALPHA),
        .accumulates = c && scale.alpha != 0};
    product.result_stride = product.columns = y->shape[y->rank - 1];
    product.depth = b->shape[product.b.transposed];
    if (product.a.transposed) {
        product.rows = y->shape[y->rank - 2];
        product.batch = size_of_axes(y, 0, y->rank - 2);
        product.a.batch_step = product.rows * product.depth;
    }
    if (product.accumulates) TRY(map_tensors(call, scale, y, c, NULL));
    return multiply(call, &product);
}
