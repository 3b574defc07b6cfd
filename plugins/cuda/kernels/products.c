/* MatMul, Gemm and their gradients. */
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

/* ---- Batches of matrices ---- */

/* Dense matrices that follow each other. `rows` and `columns` are those after any transposition. */
typedef struct stack {
    matrix first;
    int64_t rows, columns;
    oph_tensor batch; /* only its shape counts */
} stack;

static stack stack_of(const oph_tensor *tensor, int32_t batch_rank, int64_t rows, int64_t columns) {
    return (stack){{.data = oph_f32(tensor), .stride = columns},
                   rows,
                   columns,
                   {.rank = batch_rank, .shape = tensor->shape}};
}

static stack transposed(stack matrices) {
    stack flipped = matrices;
    flipped.first.transposed = !matrices.first.transposed;
    flipped.rows = matrices.columns;
    flipped.columns = matrices.rows;
    return flipped;
}

/* A vector is one row. */
static stack matrices_in(const oph_tensor *tensor) {
    const int64_t *end = tensor->shape + tensor->rank;
    return tensor->rank > 1 ? stack_of(tensor, tensor->rank - 2, end[-2], end[-1])
                            : stack_of(tensor, 0, 1, end[-1]);
}

/* The three sides of y = alpha a b. */
typedef struct equation {
    stack a, b, y;
    float alpha;
} equation;

/* Where one matrix `b` serves the whole batch, the others become one tall matrix each. */
static equation equation_of(stack a, stack b, const oph_tensor *y, float alpha) {
    const int32_t batch_rank = (int32_t)most(a.batch.rank, b.batch.rank);
    equation sides = {a, b, stack_of(y, batch_rank, a.rows, b.columns), alpha};
    if (oph_count(&b.batch) != 1 || a.first.transposed) return sides;
    sides.a.rows = sides.y.rows = a.rows * oph_count(&a.batch);
    sides.a.batch.rank = sides.b.batch.rank = sides.y.batch.rank = 0;
    return sides;
}

static equation matmul_equation(const oph_call *call, const oph_tensor *y) {
    const stack b = matrices_in(oph_input(call, 1));
    const bool is_column = oph_input(call, 1)->rank == 1;
    return equation_of(matrices_in(oph_input(call, 0)), is_column ? transposed(b) : b, y, 1);
}

enum { ALPHA, BETA, TRANSPOSE_A, TRANSPOSE_B };

/* From version 29, A has any rank above zero. */
static equation gemm_equation(const oph_call *call, const oph_tensor *y) {
    stack a = matrices_in(oph_input(call, 0)), b = matrices_in(oph_input(call, 1));
    if (oph_int_attribute(call, TRANSPOSE_A) && oph_input(call, 0)->rank > 1) a = transposed(a);
    if (oph_int_attribute(call, TRANSPOSE_B)) b = transposed(b);
    return equation_of(a, b, y, oph_float_attribute(call, ALPHA));
}

/* Writes y, which is neither empty nor transposed. The innermost axis of its batch goes to one
 * product, and the others take one each. */
static oph_code solve(oph_call *call, const equation *sides, bool accumulates) {
    const stack *a = &sides->a, *b = &sides->b;
    const int64_t a_count = a->rows * a->columns, b_count = b->rows * b->columns;
    walk path = {0};
    walk_broadcast(&path, &sides->y.batch, &a->batch, &b->batch);
    matrix_product product = {.a = a->first,
                              .b = b->first,
                              .result_stride = b->columns,
                              .rows = a->rows,
                              .columns = b->columns,
                              .depth = a->columns,
                              .batch = path.rank ? path.sizes[0] : 1,
                              .alpha = sides->alpha,
                              .accumulates = accumulates};
    product.a.batch_step = path.steps[0].x * a_count;
    product.b.batch_step = path.steps[0].y * b_count;
    for (int64_t first = 0, count = walk_count(&path); first < count; first += product.batch) {
        const offsets at = walk_locate(&path, first);
        if (product.depth > 0) {
            product.a.data = a->first.data + at.x * a_count;
            product.b.data = b->first.data + at.y * b_count;
        }
        product.result = (float *)sides->y.first.data + at.result * a->rows * b->columns;
        TRY(multiply(call, &product));
    }
    return OPH_OK;
}

oph_code compute_matmul(oph_call *call) {
    const oph_tensor *y = oph_output(call, 0);
    if (oph_count(y) == 0) return OPH_OK;
    const equation sides = matmul_equation(call, y);
    return solve(call, &sides, false);
}

oph_code compute_gemm(oph_call *call) {
    const oph_tensor *c = oph_input(call, 2), *y = oph_output(call, 0);
    if (oph_count(y) == 0) return OPH_OK;
    const equation sides = gemm_equation(call, y);
    const function scale = {FUNCTION_AFFINE, oph_float_attribute(call, BETA), 0};
    const bool accumulates = c && scale.alpha != 0;
    if (accumulates) TRY(map_tensors(call, scale, y, c, NULL));
    return solve(call, &sides, accumulates);
}

/* ---- Gradients ---- */

/* A factor's gradient is a product for each matrix of y, summed where the factor was broadcast.
 * `terms` and `sums` are [batch..., elements of a matrix]. */
typedef struct factor_gradient {
    equation sides;
    int64_t terms_shape[OPH_MAX_RANK], sums_shape[OPH_MAX_RANK];
    oph_tensor terms, sums;
    int64_t term_room; /* zero if the terms are the sums */
} factor_gradient;

static oph_tensor flattened(const oph_tensor *batch, int64_t elements, int64_t *out_shape) {
    for (int32_t axis = 0; axis < batch->rank; axis++) out_shape[axis] = batch->shape[axis];
    out_shape[batch->rank] = elements;
    return floats_at(NULL, batch->rank + 1, out_shape);
}

/* Of factor 0 or 1, where `forward` has the gradient of y in place of y. Returns the room needed.
 */
static int64_t plan_factor(const equation *forward, int factor, factor_gradient *out_plan) {
    const stack *own = factor ? &forward->b : &forward->a;
    const stack left = factor ? transposed(forward->a) : forward->y;
    const stack right = factor ? forward->y : transposed(forward->b);
    const int64_t elements = own->rows * own->columns;
    out_plan->sides = own->first.transposed ? (equation){transposed(right), transposed(left),
                                                         forward->y, forward->alpha}
                                            : (equation){left, right, forward->y, forward->alpha};
    out_plan->terms = flattened(&forward->y.batch, elements, out_plan->terms_shape);
    out_plan->sums = flattened(&own->batch, elements, out_plan->sums_shape);
    const bool is_summed = oph_count(&out_plan->terms) != oph_count(&out_plan->sums);
    out_plan->term_room = is_summed ? oph_count(&out_plan->terms) : 0;
    return is_summed ? out_plan->term_room + sum_room(&out_plan->sums, &out_plan->terms) : 0;
}

static oph_code set_factor(oph_call *call, factor_gradient *plan, float *result, float *room) {
    plan->sums.data = result;
    plan->sides.y.first.data = plan->terms.data = plan->term_room ? room : result;
    TRY(solve(call, &plan->sides, false));
    return plan->term_room ? sum_to(call, &plan->sums, &plan->terms, room + plan->term_room)
                           : OPH_OK;
}

/* Sets the gradients of both factors, and that of Gemm's C but for its beta. */
static oph_code set_gradients(oph_call *call, const equation *forward, const oph_tensor *c_grad) {
    const oph_tensor *y_grad = oph_input(call, call->input_count - 1);
    factor_gradient plans[2];
    bool is_product[2];
    int64_t needed = sum_room(c_grad, y_grad);
    for (int i = 0; i < 2; i++) {
        is_product[i] = oph_output(call, i) && oph_count(oph_output(call, i)) && oph_count(y_grad);
        if (is_product[i]) needed = most(needed, plan_factor(forward, i, &plans[i]));
    }
    float *room = scratch_floats(call, needed);
    if (!room) return OPH_FAILED;
    for (int i = 0; i < 2; i++) {
        TRY(is_product[i] ? set_factor(call, &plans[i], oph_f32(oph_output(call, i)), room)
                          : fill_zeros(call, oph_output(call, i)));
    }
    return sum_to(call, c_grad, y_grad, room);
}

oph_code compute_matmul_grad(oph_call *call) {
    const equation forward = matmul_equation(call, oph_input(call, 2));
    return set_gradients(call, &forward, NULL);
}

oph_code compute_gemm_grad(oph_call *call) {
    const equation forward = gemm_equation(call, oph_input(call, 3));
    const oph_tensor *c_grad = oph_output(call, 2);
    const function scale = {FUNCTION_AFFINE, oph_float_attribute(call, BETA), 0};
    TRY(set_gradients(call, &forward, c_grad));
    return c_grad && scale.alpha != 1 ? map_tensors(call, scale, c_grad, c_grad, NULL) : OPH_OK;
}
