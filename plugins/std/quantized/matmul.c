/* MatMulInteger, QLinearMatMul, and MatMulInteger fused with the scaling of its result. */
#include "basic/elements.h"
#include "nn/epilogue.h"
#include "nn/product.h"
#include "ops.h"
#include "product.h"

/* The inputs of MatMulInteger and _ScaledMatMulInteger, and those of QLinearMatMul. */
enum { A, B, A_ZERO, B_ZERO, SCALE, SCALES, BIAS };
enum { Q_A, Q_A_SCALE, Q_A_ZERO, Q_B, Q_B_SCALE, Q_B_ZERO, Q_Y_SCALE, Q_Y_ZERO };

/* The first attribute of _ScaledMatMulInteger. */
enum { ACTIVATION };

/* Which axis of a factor, counted from the end, has its lines. */
enum { COLUMNS = 1, ROWS = 2 };

/* ---- Shapes ---- */

/* Scales or zero points: one, a vector with one for each line, or the factor's shape with a depth
 * of 1. */
static oph_code check_lines(oph_call *call, const char *name, int64_t input, const oph_type *factor,
                            int32_t lines) {
    const oph_type *type = oph_input_type(call, input);
    if (!type || factor->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    if (factor->rank < 2 || type->rank < 2)
        return quant_check_vector(call, name, input,
                                  factor->rank < 2 ? 1 : factor->dims[factor->rank - lines]);
    oph_dim dims[OPH_MAX_RANK];
    for (int32_t i = 0; i < factor->rank; i++) dims[i] = factor->dims[i];
    dims[factor->rank - (lines == ROWS ? COLUMNS : ROWS)] = 1;
    return std_check_broadcast(call, name, type, factor->rank, dims);
}

oph_code quant_matmul_integer_infer(oph_call *call) {
    const oph_type *a = oph_input_type(call, A), *b = oph_input_type(call, B);
    STD_TRY(nn_matmul_infer_of(call, a, b));
    STD_TRY(check_lines(call, "a_zero_point", A_ZERO, a, ROWS));
    return check_lines(call, "b_zero_point", B_ZERO, b, COLUMNS);
}

oph_code quant_scaled_matmul_infer(oph_call *call) {
    if (!oph_input_type(call, SCALE) == !oph_input_type(call, SCALES))
        return oph_fail(call, OPH_INVALID_ARGUMENT, "it needs either \"scale\" or \"scales\"");
    STD_TRY(nn_activation_read(call, ACTIVATION, &(simd_activation){0}));
    return quant_matmul_integer_infer(call);
}

oph_code quant_qlinear_matmul_infer(oph_call *call) {
    const oph_type *a = oph_input_type(call, Q_A), *b = oph_input_type(call, Q_B);
    STD_TRY(nn_matmul_infer_of(call, a, b));
    STD_TRY(check_lines(call, "a_scale", Q_A_SCALE, a, ROWS));
    STD_TRY(check_lines(call, "a_zero_point", Q_A_ZERO, a, ROWS));
    STD_TRY(check_lines(call, "b_scale", Q_B_SCALE, b, COLUMNS));
    STD_TRY(check_lines(call, "b_zero_point", Q_B_ZERO, b, COLUMNS));
    STD_TRY(quant_check_vector(call, "y_scale", Q_Y_SCALE, 1));
    return quant_check_vector(call, "y_zero_point", Q_Y_ZERO, 1);
}

/* ---- What dynamic quantization makes of a linear layer ---- */

#define SUMS "p = MatMulInteger(A, B, a_zero_point, b_zero_point)  f = Cast<to = 1>(p)  "
#define BIASED(y, factor) SUMS NN_MUL_NODE("m", "f", factor) NN_ADD_NODE(y, "m", "bias")
#define SCALED_BY(factor)                                                                          \
    NN_ACTIVATIONS(NN_ACTIVATED, "t", BIASED("t", factor))                                         \
    BIASED("Y", factor), SUMS NN_MUL_NODE("Y", "f", factor)
const char *const quant_scaled_matmul_spellings[] = {SCALED_BY("scale"), SCALED_BY("scales"), NULL};

oph_code quant_scaled_matmul_define(oph_call *call, const char **out_definition) {
    const char *const steps[] = {SUMS,
                                 oph_input_type(call, SCALES) ? NN_MUL_NODE("m", "f", "scales")
                                                              : NN_MUL_NODE("m", "f", "scale"),
                                 oph_input_type(call, BIAS) ? NN_ADD_NODE("sum", "m", "bias")
                                                            : "sum = Identity(m) "};
    return nn_epilogue_define(call, ACTIVATION, steps, sizeof steps / sizeof *steps,
                              out_definition);
}

/* ---- Kernels ---- */

oph_code quant_matmul_integer_prepare(oph_call *call, int64_t input, const oph_tensor *value) {
    return input == B ? quant_prepare_matrix(call, value) : OPH_OK;
}

oph_code quant_qlinear_matmul_prepare(oph_call *call, int64_t input, const oph_tensor *value) {
    return input == Q_B ? quant_prepare_matrix(call, value) : OPH_OK;
}

/* A factor's tensors. All but the first may be NULL. */
typedef struct side {
    const oph_tensor *bytes, *zeros, *scales;
} side;

typedef struct matmul {
    side a, b;
    int32_t batch_rank;
    const int64_t *batch_shape;
} matmul;

static int32_t batch_rank_of(const oph_tensor *tensor) {
    return tensor->rank > 2 ? tensor->rank - 2 : 0;
}

/* How many elements of the tensor one product of the batch uses. */
static int64_t matrix_size(const oph_tensor *tensor) {
    return std_product(tensor->shape, batch_rank_of(tensor), tensor->rank);
}

/* Which of the tensor's matrices is broadcast to an item of the batch. */
static int64_t matrix_of(const matmul *self, const oph_tensor *tensor, int64_t item) {
    return nn_broadcast_source(item, self->batch_rank, self->batch_shape, batch_rank_of(tensor),
                               tensor->shape);
}

static int64_t start_of(const matmul *self, const oph_tensor *tensor, int64_t item) {
    return tensor ? matrix_of(self, tensor, item) * matrix_size(tensor) : 0;
}

static void select_lines(const matmul *self, const side *from, int64_t item, quant_factor *factor) {
    quant_factor_skip(factor, start_of(self, from->zeros, item),
                      start_of(self, from->scales, item));
    if (from->zeros) factor->zero_step = matrix_size(from->zeros) != 1;
    if (from->scales) factor->scale_step = matrix_size(from->scales) != 1;
}

static void select_item(const void *context, int64_t item, quant_product *product) {
    const matmul *self = context;
    select_lines(self, &self->a, item, &product->a);
    select_lines(self, &self->b, item, &product->b);
    product->a.packed =
        std_at(product->a.packed, matrix_of(self, self->a.bytes, item) * product->rows,
               quant_row_bytes(product->depth));
    product->unpacked_b.data += start_of(self, self->b.bytes, item);
    product->c = nn_at(product->dtype, product->c, item * product->rows * product->columns);
}

static bool is_single(const oph_tensor *tensor) {
    return !tensor || oph_count(tensor) == 1;
}

/* `product` has the factors' zeros and scales, the packed `b` if any, and how to finish. */
static oph_code multiply(oph_call *call, side a, side b, quant_product product) {
    const oph_tensor *y = oph_output(call, 0), *left = a.bytes, *right = b.bytes;
    if (oph_count(y) == 0) return OPH_OK;
    const int64_t all_rows = std_product(left->shape, 0, left->rank - 1);
    product.depth = left->shape[left->rank - 1];
    product.columns = product.c_stride = right->rank > 1 ? right->shape[right->rank - 1] : 1;
    product.dtype = y->dtype;
    product.c = y->data;
    STD_TRY(quant_pack_rows(call, left, all_rows, product.depth, &product.a.packed));
    product.unpacked_b = quant_matrix_of(right, NULL);
    if (!product.b.packed &&
        !(product.unpacked_b.offsets = quant_even_offsets(call, product.depth, product.columns)))
        return OPH_OUT_OF_MEMORY;

    const matmul self = {a, b, batch_rank_of(left->rank > right->rank ? left : right), y->shape};
    quant_batch batch = {product, 1, .context = &self};
    if (right->rank <= 2 && is_single(a.zeros) && is_single(a.scales)) {
        batch.first.rows = all_rows;
    } else {
        batch.first.rows = left->rank > 1 ? left->shape[left->rank - 2] : 1;
        batch.count = std_product(y->shape, 0, self.batch_rank);
        batch.select = select_item;
    }
    return quant_multiply(call, &batch);
}

static quant_product product_of(side a, side b, const void *packed_b) {
    quant_product product = {.a = quant_factor_of(a.bytes->dtype, a.zeros),
                             .b = quant_factor_of(b.bytes->dtype, b.zeros)};
    product.b.packed = packed_b;
    return product;
}

oph_code quant_matmul_integer(oph_call *call) {
    const bool is_scaled = call->input_count > SCALE;
    const side a = {oph_input(call, A), oph_input(call, A_ZERO), NULL};
    const side b = {oph_input(call, B), oph_input(call, B_ZERO), NULL};
    quant_product product = product_of(a, b, call->prepared[B]);
    if (is_scaled) {
        const oph_tensor *bias = oph_input(call, BIAS);
        product.b.scale_step = oph_input(call, SCALES) != NULL;
        product.b.scales = oph_input(call, product.b.scale_step ? SCALES : SCALE)->data;
        product.biases = bias ? bias->data : NULL;
        STD_TRY(nn_activation_read(call, ACTIVATION, &product.activation));
    }
    return multiply(call, a, b, product);
}

oph_code quant_qlinear_matmul(oph_call *call) {
    const side a = {oph_input(call, Q_A), oph_input(call, Q_A_ZERO), oph_input(call, Q_A_SCALE)};
    const side b = {oph_input(call, Q_B), oph_input(call, Q_B_ZERO), oph_input(call, Q_B_SCALE)};
    quant_product product = product_of(a, b, call->prepared[Q_B]);
    product.c_zero = *oph_u8(oph_input(call, Q_Y_ZERO));
    STD_TRY(quant_set_scales(call, a.scales, b.scales, oph_input(call, Q_Y_SCALE), &product));
    return multiply(call, a, b, product);
}
