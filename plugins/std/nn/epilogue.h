/* What _FusedConv and _FusedMatMul share: they end in a sum and an activation, which the kernels do
 * as they store their results. */
#ifndef STD_NN_EPILOGUE_H
#define STD_NN_EPILOGUE_H

#include "operand.h"
#include "simd/tasks.h"

/* X(..., attribute, kind, nodes): each value of the attribute `activation`, and the nodes that make
 * Y of the value `x`. */
// clang-format off
#define NN_ACTIVATIONS(X, x, ...)                                                                  \
    X(__VA_ARGS__, "Relu", SIMD_CLAMP, "Y = Relu(" x ")")                                          \
    X(__VA_ARGS__, "Clip", SIMD_CLAMP, "low = Constant<value_float = @alpha>() "                   \
      "high = Constant<value_float = @beta>() Y = Clip(" x ", low, high)")                         \
    X(__VA_ARGS__, "LeakyRelu", SIMD_LEAKY_RELU, "Y = LeakyRelu<alpha = @alpha>(" x ")")           \
    X(__VA_ARGS__, "Sigmoid", SIMD_SIGMOID, "Y = Sigmoid(" x ")")                                  \
    X(__VA_ARGS__, "HardSigmoid", SIMD_HARD_SIGMOID,                                               \
      "Y = HardSigmoid<alpha = @alpha, beta = @beta>(" x ")")                                      \
    X(__VA_ARGS__, "HardSwish", SIMD_HARD_SWISH, "Y = HardSwish(" x ")")                           \
    X(__VA_ARGS__, "Silu", SIMD_SILU, "Y = _Silu(" x ")")                                          \
    X(__VA_ARGS__, "Gelu", SIMD_GELU, "Y = Gelu(" x ")")                                           \
    X(__VA_ARGS__, "GeluTanh", SIMD_GELU_TANH, "Y = Gelu<approximate = \"tanh\">(" x ")")
// clang-format on

/* An X for that, which gives the spelling of `steps` and then the activation. */
#define NN_ACTIVATED(steps, name, kind, nodes) "<activation = \"" name "\"> " steps nodes,

/* The steps before it, each of which makes the value `y`. */
#define NN_CONV_NODE(y)                                                                            \
    y " = Conv<auto_pad = @auto_pad, kernel_shape = @kernel_shape, pads = @pads, "                 \
      "strides = @strides, dilations = @dilations, group = @group>(X, W, B) "
#define NN_NORMALIZATION_NODE(y, x)                                                                \
    y " = BatchNormalization<epsilon = @epsilon, momentum = @momentum>(" x                         \
      ", scale, shift, mean, variance) "
#define NN_MATMUL_NODE(y) y " = MatMul(A, B) "
#define NN_GEMM_NODE(y) y " = Gemm<transB = @transB>(A, B, C) "
#define NN_MUL_NODE(y, x, factor) y " = Mul(" x ", " factor ") "
#define NN_ADD_NODE(y, x, addend) y " = Add(" x ", " addend ") "

/* The callbacks that epilogues.inc names. */
std_callback nn_fused_conv, nn_fused_conv_infer, nn_fused_matmul, nn_fused_matmul_infer;
oph_code nn_fused_conv_define(oph_call *call, const char **out_definition);
oph_code nn_fused_matmul_define(oph_call *call, const char **out_definition);
oph_code nn_fused_matmul_prepare(oph_call *call, int64_t input, const oph_tensor *value);

/* The attributes from `first` on are `activation`, `alpha` and `beta`. */
oph_code nn_activation_read(oph_call *call, int64_t first, simd_activation *out_activation);

/* In `define`: joins the `count` steps, the last of which makes the value `sum`, and the
 * activation. */
oph_code nn_epilogue_define(oph_call *call, int64_t first, const char *const *steps, int count,
                            const char **out_definition);

/* In `infer`: sets the output to `shape`, broadcast with the inputs [first, end) that are there. */
oph_code nn_epilogue_infer(oph_call *call, std_shape shape, int64_t first, int64_t end);

/* Whether `tensor`, which broadcasts to `y`, has one element, or varies along `axis` alone. */
bool nn_varies_only_along(const oph_tensor *tensor, const oph_tensor *y, int32_t axis);

/* For addends that no epilogue can take: where to compute results of `shape`, in the output if that
 * has their size. nn_finish_broadcasting then adds the inputs [first, end), and activates. */
oph_code nn_draft_sums(oph_call *call, const std_shape *shape, oph_tensor *out_sums);
oph_code nn_finish_broadcasting(oph_call *call, const oph_tensor *sums, int64_t first, int64_t end,
                                simd_activation activation);

#endif
