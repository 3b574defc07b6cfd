/* The list of kernels. Ops that only give a tensor another shape, such as Reshape, need none. */
#include "kernels.h"

#define KERNEL(name, first_dtype, ...)                                                             \
    &(const oph_kernel) {                                                                          \
        .size = sizeof(oph_kernel), .op = (name), .device = backend_device_kind,                   \
        .dtype = (first_dtype), .compute = __VA_ARGS__                                             \
    }
#define FLOATS(name, ...) KERNEL("." #name, OPH_FLOAT32, __VA_ARGS__)

#define UNARY(name, constant)                                                                      \
    FLOATS(name, compute_unary, .user_data = &(function){.kind = FUNCTION_##constant})
#define FOLD(name, constant)                                                                       \
    FLOATS(name, compute_fold, .user_data = &(function){.kind = FUNCTION_##constant})
#define REDUCE(name, before, join, after, of_nothing)                                              \
    FLOATS(name, compute_reduce, .host_inputs = ALL_BUT_FIRST,                                     \
           .user_data =                                                                            \
               &(reduction){FUNCTION_##before, FUNCTION_##join, FUNCTION_##after, of_nothing})
#define SOFTMAX(name, version, logarithm)                                                          \
    FLOATS(name, compute_softmax, .since = (version),                                              \
           .user_data = &(softmax_form){logarithm, .flattens = (version) < 13})

#define GRAD(name, ...) KERNEL(GRAD_FULL_NAME(name), OPH_FLOAT32, __VA_ARGS__)
#define UNARY_GRAD(name, constant)                                                                 \
    GRAD(name, compute_unary_grad, .user_data = &(function){.kind = FUNCTION_##constant})
#define BINARY_GRAD(name, ...)                                                                     \
    GRAD(name, compute_binary_grad, .user_data = (binary_rule[2]){__VA_ARGS__})
#define REDUCE_GRAD(name, host_input_bits, constant)                                               \
    GRAD(name, compute_reduce_grad, .host_inputs = (host_input_bits),                              \
         .user_data = &(reduction){.after = FUNCTION_##constant})
#define SOFTMAX_GRAD(name, logarithm, flattens)                                                    \
    GRAD(name, compute_softmax_grad, .user_data = &(softmax_form){logarithm, flattens})

enum { SECOND = 1 << 1, ALL_BUT_FIRST = 0x1e, SEQUENCE_LENS = 1 << 4 };

const oph_kernel *const device_kernels[] = {
    UNARY(Abs, ABS),
    UNARY(Neg, NEG),
    UNARY(Sign, SIGN),
    UNARY(Ceil, CEIL),
    UNARY(Floor, FLOOR),
    UNARY(Round, ROUND),
    UNARY(Reciprocal, RECIPROCAL),
    UNARY(Sqrt, SQRT),
    UNARY(Exp, EXP),
    UNARY(Log, LOG),
    UNARY(Sin, SIN),
    UNARY(Cos, COS),
    UNARY(Erf, ERF),
    UNARY(Tanh, TANH),
    UNARY(Sigmoid, SIGMOID),
    UNARY(HardSigmoid, HARD_SIGMOID),
    UNARY(HardSwish, HARD_SWISH),
    UNARY(Relu, RELU),
    UNARY(LeakyRelu, LEAKY_RELU),
    UNARY(Softplus, SOFTPLUS),
    FLOATS(Gelu, compute_gelu),
    FLOATS(Clip, compute_clip, .host_inputs = ALL_BUT_FIRST),

    FOLD(Add, ADD),
    FOLD(Sub, SUB),
    FOLD(Mul, MUL),
    FOLD(Div, DIV),
    FOLD(Max, MAX),
    FOLD(Min, MIN),
    FOLD(Sum, ADD),
    FLOATS(Mean, compute_mean),
    FLOATS(Where, compute_where),

    REDUCE(ReduceSum, COPY, ADD, COPY, 0),
    REDUCE(ReduceMean, COPY, ADD, DIVIDE_BY_ALPHA, NAN),
    REDUCE(ReduceProd, COPY, MUL, COPY, 1),
    REDUCE(ReduceMax, COPY, MAX, COPY, -INFINITY),
    REDUCE(ReduceMin, COPY, MIN, COPY, INFINITY),
    REDUCE(ReduceL2, SQUARE, ADD, SQRT, 0),
    REDUCE(ReduceLogSumExp, EXP_OF_DIFFERENCE, ADD, ADD_LOG_UNLESS_INFINITE, -INFINITY),
    SOFTMAX(Softmax, 1, false),
    SOFTMAX(Softmax, 11, false),
    SOFTMAX(Softmax, 13, false),
    SOFTMAX(LogSoftmax, 1, true),
    SOFTMAX(LogSoftmax, 11, true),
    SOFTMAX(LogSoftmax, 13, true),

    FLOATS(Transpose, compute_transpose),
    FLOATS(Expand, compute_expand, .host_inputs = ALL_BUT_FIRST),
    FLOATS(Tile, compute_tile, .host_inputs = ALL_BUT_FIRST),
    FLOATS(Slice, compute_slice, .host_inputs = ALL_BUT_FIRST),
    FLOATS(Concat, compute_concat),
    FLOATS(Split, compute_split, .host_inputs = ALL_BUT_FIRST),
    FLOATS(Gather, compute_gather, .host_inputs = SECOND, .user_data = &(bool){false}),
    FLOATS(GatherElements, compute_gather, .host_inputs = SECOND, .user_data = &(bool){true}),
    KERNEL(".ConstantOfShape", OPH_INT64, compute_constant_of_shape, .host_inputs = 1),

    FLOATS(MatMul, compute_matmul),
    FLOATS(Gemm, compute_gemm),
    FLOATS(RNN, compute_rnn, .host_inputs = SEQUENCE_LENS),
    FLOATS(GRU, compute_gru, .host_inputs = SEQUENCE_LENS),
    FLOATS(LSTM, compute_lstm, .host_inputs = SEQUENCE_LENS),

    UNARY_GRAD(Abs, ABS_GRAD),
    UNARY_GRAD(Reciprocal, RECIPROCAL_GRAD),
    UNARY_GRAD(Sqrt, SQRT_GRAD),
    UNARY_GRAD(Exp, MUL),
    UNARY_GRAD(Log, DIV),
    UNARY_GRAD(Sin, SIN_GRAD),
    UNARY_GRAD(Cos, COS_GRAD),
    UNARY_GRAD(Erf, ERF_GRAD),
    UNARY_GRAD(Tanh, TANH_GRAD),
    UNARY_GRAD(Sigmoid, SIGMOID_GRAD),
    UNARY_GRAD(HardSigmoid, HARD_SIGMOID_GRAD),
    UNARY_GRAD(HardSwish, HARD_SWISH_GRAD),
    UNARY_GRAD(Relu, RELU_GRAD),
    UNARY_GRAD(LeakyRelu, LEAKY_RELU_GRAD),
    UNARY_GRAD(Softplus, SOFTPLUS_GRAD),
    UNARY_GRAD(Neg, NEG),

    BINARY_GRAD(Add, {0}, {0}),
    BINARY_GRAD(Sub, {0}, {1, {{FUNCTION_NEG, NO_OPERAND}}}),
    BINARY_GRAD(Mul, {1, {{FUNCTION_MUL, 1}}}, {1, {{FUNCTION_MUL, 0}}}),
    BINARY_GRAD(Div, {1, {{FUNCTION_DIV, 1}}},
                {2, {{FUNCTION_MUL, 0}, {FUNCTION_DIVISOR_GRAD, 1}}}),
    GRAD(Sum, compute_sum_grad),
    GRAD(Mean, compute_mean_grad),
    GRAD(Where, compute_where_grad),

    REDUCE_GRAD(EarlyReduceSum, 0, COPY),
    REDUCE_GRAD(ReduceSum, SECOND, COPY),
    REDUCE_GRAD(EarlyReduceMean, 0, DIVIDE_BY_ALPHA),
    REDUCE_GRAD(ReduceMean, SECOND, DIVIDE_BY_ALPHA),
    SOFTMAX_GRAD(EarlySoftmax, false, true),
    SOFTMAX_GRAD(Softmax, false, false),
    SOFTMAX_GRAD(EarlyLogSoftmax, true, true),
    SOFTMAX_GRAD(LogSoftmax, true, false),

    GRAD(Transpose, compute_transpose_grad),
    GRAD(Expand, compute_expand_grad, .host_inputs = SECOND),
    GRAD(Slice, compute_slice_grad, .host_inputs = ALL_BUT_FIRST),
    GRAD(Concat, compute_concat_grad),
    GRAD(Split, compute_concat),
    GRAD(Gather, compute_gather_grad, .host_inputs = SECOND, .user_data = &(bool){false}),
    GRAD(GatherElements, compute_gather_grad, .host_inputs = SECOND, .user_data = &(bool){true}),

    GRAD(MatMul, compute_matmul_grad),
    GRAD(Gemm, compute_gemm_grad),
    GRAD(LSTM, compute_lstm_grad, .host_inputs = SEQUENCE_LENS),

    KERNEL("fst.OpenFstTransition", OPH_DTYPE_UNKNOWN, compute_transition),
    NULL,
};
