/* The rows of the gradient ops, which the forward rows name with GRADIENT(Name). A row is
 *
 *     GRAD(Name, "the rest of the signature", compute, infer, FORWARD(a std_gradient_op), ...),
 *
 * for the op _NameGrad. Its argument and attribute names are the forward op's. The host lets no
 * file name an op or an output of ours that starts with an underscore, so these may change, together
 * with shared/gradient_ops.h and the device kernels that follow it. */

#define GRAD(name, rest, ...)                                                                      \
    SINCE1(1, GRAD_NAME(name) rest, "The gradient of " #name ".", __VA_ARGS__,                     \
           .domain = GRAD_DOMAIN)
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a designated initializer */
#define FORWARD(...) .user_data = &(std_gradient_op){.infer = __VA_ARGS__}
#define FLOATS " where T: float"
#define OF(name) #name "_grad"

/* ---- Functions of one tensor ---- */

/* `read` is the forward input or output that the rule takes. */
#define UNARY(name, attributes, read, x, y, rule)                                                  \
    GRAD(name, attributes "(" #read ": T[*S], " OF(y) ": T[*S]) -> (" OF(x) ": T[*S])" FLOATS,     \
         grad_unary, FORWARD(NULL, .rules = {&grad_rule_##rule}))
UNARY(Abs, "", X, X, Y, abs),
UNARY(Reciprocal, "", Y, X, Y, reciprocal),
UNARY(Sqrt, "", Y, X, Y, sqrt),
UNARY(Exp, "", output, input, output, times_a),
UNARY(Log, "", input, input, output, log),
UNARY(Sin, "", input, input, output, sin),
UNARY(Cos, "", input, input, output, cos),
UNARY(Tan, "", output, input, output, tan),
UNARY(Atan, "", input, input, output, atan),
UNARY(Tanh, "", output, input, output, tanh),
UNARY(Erf, "", input, input, output, erf),
UNARY(Relu, "", Y, X, Y, relu),
UNARY(LeakyRelu, "<alpha: float = 0.01>", X, X, Y, leaky_relu),
UNARY(Elu, "<alpha: float = 1.0>", X, X, Y, elu),
UNARY(Selu, "<alpha: float = 1.0, gamma: float = 1.0>", X, X, Y, elu),
UNARY(Softsign, "", input, input, output, softsign),
UNARY(Mish, "", X, X, Y, mish),
UNARY(Swish, "<alpha: float = 1.0>", X, X, Y, swish),
UNARY(Sigmoid, "", Y, X, Y, sigmoid),
UNARY(Softplus, "", X, X, Y, softplus),
UNARY(HardSigmoid, "<alpha: float = 0.2>", Y, X, Y, hard_sigmoid),
UNARY(HardSwish, "", X, X, Y, hard_swish),

#define PASSES(x, y) "(" OF(y) ": T[*S]) -> (" OF(x) ": T[*S])" FLOATS
GRAD(Neg, PASSES(X, Y), std_neg),
GRAD(Rounding, PASSES(X, Y), grad_zero, SHAPE_ONLY(1)),
GRAD(Sign, PASSES(input, output), grad_zero, SHAPE_ONLY(1)),
GRAD(Identity, PASSES(input, output), .flags = OPH_OP_ALIASES_INPUT),
GRAD(Dropout, PASSES(data, output), .flags = OPH_OP_ALIASES_INPUT),

GRAD(Gelu, "<approximate: string = \"none\">(X: T[*S], Y_grad: T[*S]) -> (X_grad: T[*S])" FLOATS,
     grad_gelu, std_gelu_infer),
GRAD(Clip, "(input: T[*S], min?: T[*L], max?: T[*H], output_grad: T[*S]) "
     "-> (input_grad?: T[*S], min_grad?: T[*L], max_grad?: T[*H])" FLOATS,
     grad_clip, grad_infer, FORWARD(std_clip_infer, 3),
     SAMPLES({"inputs": {"input": [-2, 0, 3], "min": -1, "max": 1, "output_grad": [1, 2, 3]}})),
GRAD(Cast, "(output_grad: U[*S], input: T[*S]) -> (input_grad: T[*S])" FLOATS ", U: float",
     std_cast, SHAPE_ONLY(2)),

/* ---- Ops that broadcast ---- */

#define BINARY(name, attributes, compute, forward_infer, of_a, of_b)                               \
    name, attributes "(A: T[*L], B: T[*R], C_grad: T) -> (A_grad?: T[*L], B_grad?: T[*R])" FLOATS, \
    compute, grad_infer, FORWARD(forward_infer, 2, .rules = {of_a, of_b}),                         \
    SAMPLES({"inputs": {"A": [[1], [2]], "B": [3, 2, 1], "C_grad": {"shape": [2, 3]}}})
#define EXPANDED(...) GRAD(__VA_ARGS__)
EXPANDED(BINARY(Add, "", grad_binary, std_broadcast_infer, NULL, NULL), SHAPE_ONLY(3)),
EXPANDED(BINARY(Sub, "", grad_binary, std_broadcast_infer, NULL, &grad_rule_negated), SHAPE_ONLY(3)),
EXPANDED(BINARY(Mul, "", grad_binary, std_broadcast_infer, &grad_rule_times_b, &grad_rule_times_a)),
EXPANDED(BINARY(Div, "", grad_binary, std_broadcast_infer, &grad_rule_over_b, &grad_rule_divisor)),
EXPANDED(BINARY(Mod, "<fmod: int = 0>", grad_mod, std_mod_infer, NULL, NULL)),

GRAD(Pow, "(X: T[*L], Y: U[*R], Z_grad: T) -> (X_grad?: T[*L], Y_grad?: U[*R])" FLOATS ", U: number",
     grad_binary, grad_infer,
     FORWARD(std_broadcast_infer, 2, .rules = {&grad_rule_base, &grad_rule_exponent}),
     SAMPLES({"inputs": {"X": [[1], [3]], "Y": [2, 0.5], "Z_grad": {"shape": [2, 2]}}})),

GRAD(PRelu, "(X: T[*L], slope: T[*R], Y_grad: T[*L]) -> (X_grad?: T[*L], slope_grad?: T[*R])" FLOATS,
     grad_binary, grad_infer,
     FORWARD(std_prelu_infer, 2, .rules = {&grad_rule_prelu, &grad_rule_slope}),
     SAMPLES({"inputs": {"X": [1, -3], "slope": [2], "Y_grad": [4, 5]}})),

GRAD(Where, "(condition: bool, X: T[*L], Y: T[*R], output_grad: T) "
     "-> (X_grad?: T[*L], Y_grad?: T[*R])" FLOATS,
     grad_where, grad_infer, FORWARD(std_broadcast_infer, 3), SHAPE_ONLY(6),
     SAMPLES({"inputs": {"condition": [[true], [false]], "X": [1, 2], "Y": 0,
                         "output_grad": {"shape": [2, 2]}}})),

#define OF_SEVERAL(name, y, kernel, forward, shape_only)                                           \
    GRAD(name, "(" OF(y) ": T, data_0: T...[*S]) -> (data_0_grad?: T...[*S])" FLOATS, kernel,      \
         grad_infer, FORWARD(std_broadcast_infer, STD_VARIADIC, forward), SHAPE_ONLY(shape_only),  \
         .samples = SAMPLE("", RANDOM(y##_grad, 2, 3) ", \"data_0\": [[[1], [2]], [3, 0, 1], 2]"))
OF_SEVERAL(Sum, sum, grad_sum, NULL, 2),
OF_SEVERAL(Mean, mean, grad_mean, NULL, 2),
OF_SEVERAL(Max, max, grad_extreme, std_maximum_into, 0),
OF_SEVERAL(Min, min, grad_extreme, std_minimum_into, 0),

/* ---- Along axes ---- */

/* NameGrad takes `axes` as an input, and EarlyNameGrad as an attribute. */
#define REDUCE(name, reduced, sample, kernel, rule, shape_only)                                    \
    GRAD(Early##name, "<keepdims: int = 1, axes?: ints>(data: T[*S], reduced_grad: T[*R]" reduced  \
         ") -> (data_grad: T[*S])" FLOATS, kernel, grad_infer,                                     \
         FORWARD(std_reduce_infer, 1, .rules = {rule}), SHAPE_ONLY(shape_only),                    \
         .samples = SAMPLE("\"axes\": [1]", sample)),                                              \
    GRAD(name, "<keepdims: int = 1, noop_with_empty_axes: int = 0>(data: T[*S], axes?: int64, "    \
         "reduced_grad: T[*R]" reduced ") -> (data_grad: T[*S])" FLOATS, kernel, grad_infer,       \
         FORWARD(std_reduce_infer, 2, .rules = {rule}), SHAPE_ONLY(shape_only),                    \
         .samples = SAMPLE("", "\"axes\": [1], " sample))
#define ROWS "\"data\": [[1, 2, 0], [5, 5, 4]], \"reduced_grad\": [[1], [2]]"
#define REDUCE_FROM_INPUT(name, kernel, shape_only) REDUCE(name, "", ROWS, kernel, NULL, shape_only)
#define REDUCE_FROM_BOTH(name, kernel, rule)                                                       \
    REDUCE(name, ", reduced: T[*R]", ROWS ", \"reduced\": [[2], [5]]", kernel, rule, 0)
REDUCE_FROM_INPUT(ReduceSum, grad_reduce_sum, 1),
REDUCE_FROM_INPUT(ReduceMean, grad_reduce_mean, 1),
REDUCE_FROM_INPUT(ReduceProd, grad_reduce_prod, 0),
REDUCE(ReduceL1, "", ROWS, grad_reduce_by_rule, &grad_rule_abs, 0),
REDUCE(ReduceSumSquare, "", ROWS, grad_reduce_by_rule, &grad_rule_square, 0),
REDUCE_FROM_BOTH(ReduceExtreme, grad_reduce_extreme, NULL),
REDUCE_FROM_BOTH(ReduceL2, grad_reduce_by_rule, &grad_rule_norm),
REDUCE_FROM_BOTH(ReduceLogSumExp, grad_reduce_by_rule, &grad_rule_log_sum_exp),

GRAD(CumSum, "<exclusive: int = 0, reverse: int = 0>(y_grad: T[*S], axis: U) -> (x_grad: T[*S])"
     FLOATS ", U: int32 | int64", grad_cum_sum, grad_infer, FORWARD(std_cum_sum_infer, 2),
     SAMPLES({"inputs": {"y_grad": [[1, 2], [3, 4]], "axis": 1}})),

#define OF_SOFTMAX(name, kernel)                                                                   \
    GRAD(name, "<axis: int = -1>(output: T[*S], output_grad: T[*S]) -> (input_grad: T[*S])" FLOATS,\
         kernel, nn_softmax_infer)
OF_SOFTMAX(Softmax, grad_softmax),
OF_SOFTMAX(LogSoftmax, grad_log_softmax),
OF_SOFTMAX(EarlySoftmax, grad_flat_softmax),
OF_SOFTMAX(EarlyLogSoftmax, grad_flat_log_softmax),

/* ---- Moving data ---- */

#define RESHAPES(name, x, y)                                                                       \
    GRAD(name, "(" OF(y) ": T, " #x ": T[*S]) -> (" OF(x) ": T[*S])" FLOATS,                       \
         ALIASING(grad_reshape_infer), SHAPE_ONLY(2),                                              \
         .samples = SAMPLE("", RANDOM(y##_grad, 1, 6) ", " RANDOM(x, 1, 1, 6)))
RESHAPES(Reshape, data, reshaped),
RESHAPES(Flatten, input, output),
RESHAPES(Squeeze, data, squeezed),
RESHAPES(Unsqueeze, data, expanded),

GRAD(Transpose, "<perm?: ints>(data: T[*S], transposed_grad: T) -> (data_grad: T[*S])" FLOATS,
     grad_transpose, grad_infer, FORWARD(std_transpose_infer, 1), SHAPE_ONLY(1),
     SAMPLES({"inputs": {"data": {"shape": [2, 3]}, "transposed_grad": {"shape": [3, 2]}}})),
GRAD(Expand, "(input: T[*S], shape: int64, output_grad: T) -> (input_grad: T[*S])" FLOATS,
     grad_expand, grad_infer, FORWARD(std_expand_infer, 2), SHAPE_ONLY(1),
     SAMPLES({"inputs": {"input": [[1], [2]], "shape": [3], "output_grad": {"shape": [2, 3]}}})),
GRAD(Tile, "(input: T[*S], repeats: int64, output_grad: T) -> (input_grad: T[*S])" FLOATS,
     grad_traced, grad_infer, FORWARD(std_tile_infer, 2, std_tile_into), SHAPE_ONLY(1),
     SAMPLES({"inputs": {"input": [1, 2], "repeats": [2], "output_grad": [1, 2, 3, 4]}})),
GRAD(Slice, "(data: T[*S], starts: I, ends: I, axes?: I, steps?: I, output_grad: T) "
     "-> (data_grad: T[*S])" FLOATS ", I: int32 | int64",
     grad_traced, grad_infer, FORWARD(std_slice_infer, 5, std_slice_into), SHAPE_ONLY(1),
     SAMPLES({"inputs": {"data": [1, 2, 3], "starts": [1], "ends": [3], "output_grad": [4, 5]}})),
GRAD(Pad, "<mode: string = \"constant\">(data: T[*S], pads: int64, constant_value?: T[*C], "
     "axes?: I, output_grad: T) -> (data_grad?: T[*S], constant_value_grad?: T[*C])" FLOATS
     ", I: int32 | int64",
     grad_pad, grad_infer, FORWARD(std_pad_infer, 4, std_pad_into, .skipped_input = 1),
     SHAPE_ONLY(5),
     SAMPLES({"inputs": {"data": [1], "pads": [1, 1], "constant_value": 0,
                         "output_grad": [1, 2, 3]}})),
GRAD(Trilu, "<upper: int = 1>(output_grad: T[*S], k?: int64) -> (input_grad: T[*S])" FLOATS,
     std_trilu, std_trilu_infer, SAMPLES({"inputs": {"output_grad": [[1, 2], [3, 4]], "k": 1}})),
GRAD(Concat, "<axis: int>(concat_result_grad: T, inputs: T...[*S]) -> (inputs_grad?: T...[*S])"
     FLOATS, grad_concat, grad_infer, FORWARD(std_concat_infer, STD_VARIADIC), SHAPE_ONLY(2),
     SAMPLES({"attributes": {"axis": 0},
              "inputs": {"concat_result_grad": [1, 2, 3], "inputs": [[1, 2], [3]]}})),
GRAD(Split, "<axis: int = 0>(outputs_grad: T...) -> (input_grad: T)" FLOATS, std_concat,
     std_concat_infer, SAMPLES({"inputs": {"outputs_grad": [[1, 2], [3]]}})),

/* ---- Indexing ---- */

#define GATHERS(name, attributes, kernel, forward_infer, shape)                                    \
    GRAD(name, attributes "(data: T[*S], indices: I" shape ", output_grad: T" shape ") "           \
         "-> (data_grad: T[*S])" FLOATS ", I: int32 | int64", kernel, grad_infer,                  \
         FORWARD(forward_infer, 2), SHAPE_ONLY(1), GATHERED_##name)
#define GATHERED_Gather SAMPLES({"inputs": {"data": [1, 2], "indices": [1, 1], "output_grad": [3, 4]}})
#define GATHERED_GatherElements GATHERED_Gather
#define GATHERED_GatherND                                                                          \
    SAMPLES({"inputs": {"data": [1, 2], "indices": [[1], [1]], "output_grad": [3, 4]}})
GATHERS(Gather, "<axis: int = 0>", grad_gather, std_gather_infer, ""),
GATHERS(GatherElements, "<axis: int = 0>", grad_gather_elements, std_gather_elements_infer, "[*I]"),
GATHERS(GatherND, "<batch_dims: int = 0>", grad_gather_nd, std_gather_nd_infer, ""),

GRAD(TopK, "<axis: int = -1>(X: T[*S], Indices: int64[*I], Values_grad: T[*I]) -> (X_grad: T[*S])"
     FLOATS, grad_gather_elements, grad_infer, FORWARD(std_gather_elements_infer, 2), SHAPE_ONLY(1),
     SAMPLES({"inputs": {"X": [1, 3, 2], "Indices": [1, 2], "Values_grad": [3, 4]}})),

#define SCATTERS(name, attributes, indices, kernel, forward_infer, sample)                         \
    GRAD(name, "<" attributes "reduction: string = \"none\">(data: T[*S], indices: I" indices ", " \
         "updates: T[*U], output_grad: T[*S]) -> (data_grad?: T[*S], updates_grad?: T[*U])" FLOATS \
         ", I: int32 | int64", kernel, grad_infer, FORWARD(forward_infer, 3),                      \
         .samples = SAMPLE("", RANDOM(data, 3) ", \"indices\": " sample ", " RANDOM(updates, 2)    \
                               ", " RANDOM(output_grad, 3)))
SCATTERS(ScatterElements, "axis: int = 0, ", "[*U]", grad_scatter_elements,
         std_scatter_elements_infer, "[2, 0]"),
SCATTERS(ScatterND, "", "", grad_scatter_nd, std_scatter_nd_infer, "[[2], [0]]"),

/* ---- Products and windows ---- */

GRAD(MatMul, "(A: T[*L], B: T[*R], Y_grad: T) -> (A_grad?: T[*L], B_grad?: T[*R])" FLOATS,
     grad_matmul, grad_infer, .prepare = grad_matmul_prepare, FORWARD(nn_matmul_infer, 2),
     .samples = SAMPLE("", RANDOM(A, 2, 3, 20) ", " RANDOM(B, 20, 5) ", " RANDOM(Y_grad, 2, 3, 5))),
GRAD(Gemm, "<alpha: float = 1.0, beta: float = 1.0, transA: int = 0, transB: int = 0>"
     "(A: T[*L], B: T[M, N], C?: T[*R], Y_grad: T) "
     "-> (A_grad?: T[*L], B_grad?: T[M, N], C_grad?: T[*R])" FLOATS,
     grad_gemm, grad_infer, .prepare = grad_gemm_prepare, FORWARD(nn_gemm_infer, 3),
     .samples = SAMPLE("\"transB\": 1", RANDOM(A, 3, 20) ", " RANDOM(B, 5, 20) ", " RANDOM(C, 5) ", "
                       RANDOM(Y_grad, 3, 5))),

GRAD(Conv, "<" WINDOW("kernel_shape?") ", dilations?: ints, group: int = 1>"
     "(X: T[*S], W: T[*K], B?: T[M], Y_grad: T) -> (X_grad?: T[*S], W_grad?: T[*K], B_grad?: T[M])"
     FLOATS, grad_conv, grad_infer, FORWARD(nn_conv_infer, 3), SHAPE_ONLY(4),
     .samples = SAMPLE("\"pads\": [1, 1]", RANDOM(X, 2, 3, 5) ", " RANDOM(W, 8, 3, 3) ", "
                       RANDOM(B, 8) ", " RANDOM(Y_grad, 2, 8, 5))),

#define POOLED RANDOM(X, 1, 1, 3) ", " RANDOM(Y_grad, 1, 1, 2)
GRAD(AveragePool, "<" WINDOW("kernel_shape") ", ceil_mode: int = 0, count_include_pad: int = 0, "
     "dilations?: ints>(X: T[*S], Y_grad: T) -> (X_grad: T[*S])" FLOATS,
     grad_average_pool, grad_infer, FORWARD(nn_pool_infer, 1), SHAPE_ONLY(1),
     .samples = SAMPLE("\"kernel_shape\": [2]", POOLED)),
GRAD(MaxPool, "<" WINDOW("kernel_shape") ", ceil_mode: int = 0, storage_order: int = 0, "
     "dilations?: ints>(X: T[*S], Y_grad: T[*R], Indices: int64[*R]) -> (X_grad: T[*S])" FLOATS,
     grad_max_pool, grad_infer, FORWARD(nn_pool_infer, 1), SHAPE_ONLY(1),
     .samples = SAMPLE("\"kernel_shape\": [2]", POOLED ", \"Indices\": [[[1, 1]]]")),
GRAD(GlobalAveragePool, "(X: T[N, C, *S], Y_grad: T) -> (X_grad: T[N, C, *S])" FLOATS,
     grad_global_average_pool, grad_infer, FORWARD(nn_global_pool_infer, 1), SHAPE_ONLY(1),
     .samples = SAMPLE("", RANDOM(X, 2, 3, 5) ", " RANDOM(Y_grad, 2, 3, 1))),

/* ---- Normalization ---- */

#define OF_BATCH_NORMALIZATION(name, mean, variance)                                               \
    GRAD(name, "<epsilon: float = 1e-5>(X: T[*S], scale: U[C], B: U[C], " #mean ": V[C], "         \
         #variance ": V[C], Y_grad: T[*S]) -> (X_grad?: T[*S], scale_grad?: U[C], B_grad?: U[C], " \
         OF(mean) "?: V[C], " OF(variance) "?: V[C])" FLOATS ", U: float, V: float",               \
         grad_batch_normalization, grad_infer, FORWARD(nn_batch_normalization_check, 5),           \
         SHAPE_ONLY(4),                                                                            \
         .samples = SAMPLE("", RANDOM(X, 2, 3, 5) ", " RANDOM(scale, 3) ", " RANDOM(B, 3) ", "     \
                           RANDOM(mean, 3) ", \"" #variance "\": [1, 2, 4], "                      \
                           RANDOM(Y_grad, 2, 3, 5)))
OF_BATCH_NORMALIZATION(EarlyBatchNormalization, mean, var),
OF_BATCH_NORMALIZATION(BatchNormalization, input_mean, input_var),

GRAD(LayerNormalization, "<epsilon: float = 1e-5, axis: int = -1, stash_type: int = 1>"
     "(X: T[*S], Scale: T[*L], B?: T[*R], Y_grad: T[*S], Mean_grad?: float32, "
     "InvStdDev_grad?: float32) -> (X_grad?: T[*S], Scale_grad?: T[*L], B_grad?: T[*R])" FLOATS,
     grad_layer_normalization, grad_infer, FORWARD(nn_layer_normalization_infer, 3), SHAPE_ONLY(4),
     .samples = SAMPLE("", RANDOM(X, 3, 20) ", " RANDOM(Scale, 20) ", " RANDOM(B, 20) ", "
                       RANDOM(Y_grad, 3, 20))),

/* ---- Recurrent layers ---- */

GRAD(LSTM, "<activation_alpha?: floats, activation_beta?: floats, activations?: strings, "
     "clip?: float, direction: string = \"forward\", hidden_size?: int, input_forget: int = 0, "
     "layout: int = 0>(X: T[X0, X1, F], W: T[D, G, F], R: T[D, G, H], B?: T[D, B1], "
     "sequence_lens?: int32[?], initial_h?: T[S0, S1, H], initial_c?: T[S0, S1, H], P?: T[D, P1], "
     "Y: T[*O], Y_h_grad?: T, Y_c_grad?: T, _gates: T, Y_grad?: T[*O]) "
     "-> (X_grad?: T[X0, X1, F], "
     "W_grad?: T[D, G, F], R_grad?: T[D, G, H], B_grad?: T[D, B1], initial_h_grad?: T[S0, S1, H], "
     "initial_c_grad?: T[S0, S1, H], P_grad?: T[D, P1])" FLOATS,
     grad_lstm, grad_lstm_infer, FORWARD(nn_lstm_infer, 8, .skipped_input = 4),
     .samples = SAMPLE("", RANDOM(X, 3, 2, 5) ", " RANDOM(W, 1, 32, 5) ", " RANDOM(R, 1, 32, 8) ", "
                       RANDOM(B, 1, 64) ", \"sequence_lens\": [2, 3], " RANDOM(initial_h, 1, 2, 8)
                       ", " RANDOM(initial_c, 1, 2, 8) ", " RANDOM(P, 1, 24) ", "
                       RANDOM(Y, 3, 1, 2, 8) ", " RANDOM(_gates, 3, 1, 2, 40) ", "
                       RANDOM(Y_grad, 3, 1, 2, 8))),
