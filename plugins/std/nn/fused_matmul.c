/* _FusedMatMul: activation(A B + C + Z), where B is one matrix, as in a dense layer. */
#include "epilogue.h"
#include "product.h"

enum { A, B, C, Z, INPUTS };
enum { TRANSPOSE_B, ACTIVATION };

static std_shape product_shape(int32_t rank, const oph_dim *dims, oph_dim columns) {
    std_shape shape = {.rank = rank};
    for (int32_t i = 0; i < rank; i++) shape.dims[i] = i + 1 < rank ? dims[i] : columns;
    return shape;
}

oph_code nn_fused_matmul_infer(oph_call *call) {
    const oph_type *a = oph_input_type(call, A), *b = oph_input_type(call, B);
    const bool transposed = oph_int_attribute(call, TRANSPOSE_B);
    STD_TRY(nn_activation_read(call, ACTIVATION, &(simd_activation){0}));
    if (a->rank == OPH_RANK_UNKNOWN || b->rank != 2) return OPH_OK;
    if (a->rank == 0 || std_dims_differ(a->dims[a->rank - 1], b->dims[transposed])) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"A\" has shape %s and \"B\" has %s: their inner dimensions must be equal",
                        oph_shape_text(call, a->rank, a->dims), oph_shape_text(call, 2, b->dims));
    }
    return nn_epilogue_infer(call, product_shape(a->rank, a->dims, b->dims[!transposed]), C,
                             INPUTS);
}

oph_code nn_fused_matmul_define(oph_call *call, const char **out_definition) {
    const char *const steps[] = {
        oph_int_attribute(call, TRANSPOSE_B) ? "b = Transpose(B) p = MatMul(A, b) "
                                             : NN_MATMUL_NODE("p"),
        oph_input_type(call, C) ? NN_ADD_NODE("q", "p", "C") : "q = Identity(p) ",
        oph_input_type(call, Z) ? NN_ADD_NODE("sum", "q", "Z") : "sum = Identity(q) "};
    return nn_epilogue_define(call, ACTIVATION, steps, sizeof steps / sizeof *steps,
                              out_definition);
}

oph_code nn_fused_matmul_prepare(oph_call *call, int64_t input, const oph_tensor *value) {
    return input == B ? nn_prepare_matrix(call, value, oph_int_attribute(call, TRANSPOSE_B))
                      : OPH_OK;
}

/* A product can start from one row, and end with one tensor of its own size. */
static bool take_addend(const oph_tensor *addend, const oph_tensor *sums, nn_product *product) {
    if (!product->bias && oph_count(addend) == product->columns &&
        nn_varies_only_along(addend, sums, sums->rank - 1)) {
        product->bias = addend->data;
        return true;
    }
    if (product->epilogue.addend || oph_count(addend) != oph_count(sums)) return false;
    product->epilogue.addend = addend->data;
    return true;
}

oph_code nn_fused_matmul(oph_call *call) {
    const oph_tensor *a = oph_input(call, A), *b = oph_input(call, B), *y = oph_output(call, 0);
    if (oph_count(y) == 0) return OPH_OK;
    const bool transposed = oph_int_attribute(call, TRANSPOSE_B);
    const int64_t depth = b->shape[transposed], columns = b->shape[!transposed];
    const std_shape shape = product_shape(a->rank, a->shape, columns);
    simd_activation activation;
    oph_tensor sums;
    STD_TRY(nn_activation_read(call, ACTIVATION, &activation));
    STD_TRY(nn_draft_sums(call, &shape, &sums));
    nn_product product = {.dtype = OPH_FLOAT32,
                          .rows = std_product(a->shape, 0, a->rank - 1),
                          .columns = columns,
                          .depth = depth,
                          .a = {.data = a->data, .stride = depth},
                          .b = {b->data, b->shape[1], .transposed = transposed},
                          .packed_b = call->prepared[B],
                          .c = sums.data,
                          .c_stride = columns};
    int64_t next = C;
    while (sums.data == y->data && next < INPUTS &&
           (!oph_input(call, next) || take_addend(oph_input(call, next), &sums, &product)))
        next++;
    if (next == INPUTS) product.epilogue.activation = activation;
    STD_TRY(nn_multiply(call, &product));
    return next == INPUTS ? OPH_OK : nn_finish_broadcasting(call, &sums, next, INPUTS, activation);
}
