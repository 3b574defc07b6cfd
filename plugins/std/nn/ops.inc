/* The rows of this folder's ops; plugin.c gives their form. Kernels read attributes by position. */

/* In a sample: an input of random elements. */
#define RANDOM(name, ...) "\"" #name "\": {\"shape\": [" #__VA_ARGS__ "]}"
#define SAMPLE(attributes, inputs) "[{\"attributes\": {" attributes "}, \"inputs\": {" inputs "}}]"

/* ---- Products ---- */

#define PRODUCT_TYPES " where T: float | int32 | int64 | uint32 | uint64"

SINCE3(1, 9, 13, "MatMul(A: T, B: T) -> (Y: T)" PRODUCT_TYPES,
       "Multiplies matrices, and broadcasts the axes before them, as numpy.matmul does.",
       nn_matmul, nn_matmul_infer, .prepare = nn_matmul_prepare,
       .samples = SAMPLE("", RANDOM(A, 2, 3, 5) ", " RANDOM(B, 5, 20)), GRADIENT(MatMul)),

#define GEMM(a_shape, c)                                                                           \
    "Gemm<alpha: float = 1.0, beta: float = 1.0, transA: int = 0, transB: int = 0>"                \
    "(A: T" a_shape ", B: T[?, ?], " c ": T) -> (Y: T)" PRODUCT_TYPES,                             \
    "Computes alpha * A B + beta * C. Either factor may be transposed, and C is broadcast.",       \
    nn_gemm, nn_gemm_infer, .prepare = nn_gemm_prepare, GRADIENT(Gemm),                            \
    .samples = SAMPLE("\"transB\": 1", RANDOM(A, 3, 5) ", " RANDOM(B, 20, 5) ", " RANDOM(C, 20))
SINCE2(7, 9, GEMM("[?, ?]", "C")),
SINCE2(11, 13, GEMM("[?, ?]", "C?")),
SINCE1(29, GEMM("", "C?")),

SINCE2(12, 28, "Einsum<equation: string>(Inputs: T...) -> (Output: T) where T: number",
       "Multiplies and sums along the axes that an equation names, as numpy.einsum does.",
       nn_einsum, nn_einsum_infer,
       SAMPLES({"attributes": {"equation": "ij,j"}, "inputs": {"Inputs": [[[1, 2]], [3, 4]]}})),

/* ---- Windows ---- */

#define WINDOW(kernel_shape)                                                                       \
    "auto_pad: string = \"NOTSET\", " kernel_shape ": ints, pads?: ints, strides?: ints"
#define POOL_SAMPLE SAMPLE("\"kernel_shape\": [2, 3], \"pads\": [1, 1, 0, 1]", RANDOM(X, 2, 3, 5, 6))

SINCE3(1, 11, 22,
       "Conv<" WINDOW("kernel_shape?") ", dilations?: ints, group: int = 1>"
       "(X: T, W: T, B?: T[?]) -> (Y: T) where T: float",
       "Slides the filters W over an image [batch, channels, spatial axes...], and adds B.",
       nn_conv, nn_conv_infer, .prepare = nn_conv_prepare,
       .samples = SAMPLE("\"pads\": [1, 1, 1, 1]",
                         RANDOM(X, 2, 3, 5, 6) ", " RANDOM(W, 8, 3, 3, 3) ", " RANDOM(B, 8)),
       GRADIENT(Conv)),

SINCE3(1, 11, 22,
       "ConvTranspose<" WINDOW("kernel_shape?") ", dilations?: ints, group: int = 1, "
       "output_padding?: ints, output_shape?: ints>(X: T, W: T, B?: T[?]) -> (Y: T) where T: float",
       "Spreads each element of an image over a window of the output, by the filters W, and adds B.",
       nn_conv_transpose, nn_conv_transpose_infer,
       .samples = SAMPLE("\"strides\": [2, 2]",
                         RANDOM(X, 2, 3, 5, 6) ", " RANDOM(W, 3, 8, 3, 3) ", " RANDOM(B, 8))),

#define AVERAGE_POOL(dilations)                                                                    \
    "AveragePool<" WINDOW("kernel_shape") ", ceil_mode: int = 0, count_include_pad: int = 0"       \
    dilations ">(X: T) -> (Y: T) where T: float",                                                  \
    "Takes the mean of each window of each channel.",                                              \
    nn_average_pool, nn_pool_infer, GRADIENT(AveragePool), .samples = POOL_SAMPLE
SINCE2(10, 11, AVERAGE_POOL("")),
SINCE2(19, 22, AVERAGE_POOL(", dilations?: ints")),

#define MAX_POOL(types)                                                                            \
    "MaxPool<" WINDOW("kernel_shape") ", ceil_mode: int = 0, storage_order: int = 0, "             \
    "dilations?: ints>(X: T) -> (Y: T, Indices?: int64) where T: " types,                          \
    "Takes the largest element of each window of each channel, and says where in X it lies.",      \
    nn_max_pool, nn_pool_infer, GRADIENT(MaxPool), .samples = POOL_SAMPLE
SINCE2(10, 11, MAX_POOL("float")),
SINCE2(12, 22, MAX_POOL("float | int8 | uint8")),

SINCE2(1, 22, "GlobalAveragePool(X: T[N, C, *S]) -> (Y: T) where T: float",
       "Takes the mean of each channel over all spatial axes, which are kept with size 1.",
       nn_global_average_pool, nn_global_pool_infer, GRADIENT(GlobalAveragePool)),

SINCE2(1, 22, "GlobalMaxPool(X: T[N, C, *S]) -> (Y: T) where T: float",
       "Takes the largest of each channel over all spatial axes, which are kept with size 1.",
       nn_global_max_pool, nn_global_pool_infer),

/* ---- Resizing ---- */

#define RESIZE(attributes, optional)                                                               \
    "Resize<mode: string = \"nearest\", nearest_mode: string = \"round_prefer_floor\", "           \
    "coordinate_transformation_mode: string = \"half_pixel\", cubic_coeff_a: float = -0.75, "      \
    "exclude_outside: int = 0, extrapolation_value: float = 0.0" attributes ">(X: T1, "            \
    "roi" optional ": T2[?], scales" optional ": float32[?], sizes?: int64[?]) -> (Y: T1) "        \
    "where T1: data, T2: float",                                                                   \
    "Scales axes, by the nearest element or by linear or cubic interpolation.",                    \
    nn_resize, nn_resize_infer,                                                                    \
    .samples = SAMPLE("", RANDOM(X, 2, 5) ", \"roi\": [0, 0, 1, 1], \"scales\": [1, 1.5]")
SINCE1(11, RESIZE("", "")),
SINCE1(13, RESIZE("", "?")),
SINCE2(18, 19, RESIZE(", antialias: int = 0, axes?: ints, "
                      "keep_aspect_ratio_policy: string = \"stretch\"", "?")),

/* ---- Normalization ---- */

#define BATCH_NORMALIZATION(training_mode, arguments, prefix)                                      \
    "BatchNormalization<epsilon: float = 1e-5, momentum: float = 0.9" training_mode ">" arguments, \
    "Shifts and scales each channel by statistics from training. It has no training mode.",        \
    nn_batch_normalization, nn_batch_normalization_infer, IN_PLACE(1),                             \
    .samples = "[{\"inputs\": {" RANDOM(X, 2, 3, 5) ", \"scale\": [1, 2, 3], \"B\": [0, 1, 0], "   \
               "\"" prefix "mean\": [0, 1, -1], \"" prefix "var\": [1, 2, 4]}, \"outputs\": []}]"
SINCE1(9, BATCH_NORMALIZATION("",
       "(X: T[*S], scale: T[C], B: T[C], mean: T[C], var: T[C]) -> (Y: T[*S], running_mean?: T[C], "
       "running_var?: T[C], saved_mean?: T[C], saved_var?: T[C]) where T: float", ""),
       GRADIENT(EarlyBatchNormalization)),
SINCE1(14, BATCH_NORMALIZATION(", training_mode: int = 0",
       "(X: T[*S], scale: T[C], B: T[C], input_mean: U[C], input_var: U[C]) -> (Y: T[*S], "
       "running_mean?: U[C], running_var?: U[C]) where T: float, U: float", "input_"),
       GRADIENT(BatchNormalization)),
SINCE1(15, BATCH_NORMALIZATION(", training_mode: int = 0",
       "(X: T[*S], scale: T1[C], B: T1[C], input_mean: T2[C], input_var: T2[C]) -> (Y: T[*S], "
       "running_mean?: T2[C], running_var?: T2[C]) where T: float, T1: float, T2: float", "input_"),
       GRADIENT(BatchNormalization)),

SINCE2(6, 22,
       "InstanceNormalization<epsilon: float = 1e-5>(input: T[N, C, *S], scale: T[C], B: T[C]) "
       "-> (output: T[N, C, *S]) where T: float",
       "Gives each channel of each image a mean of 0 and a variance of 1, then scales and shifts.",
       nn_instance_normalization,
       .samples = SAMPLE("", RANDOM(input, 2, 3, 20) ", " RANDOM(scale, 3) ", " RANDOM(B, 3))),

SINCE1(17,
       "LayerNormalization<epsilon: float = 1e-5, axis: int = -1, stash_type: int = 1>"
       "(X: T[*S], Scale: T, B?: T) -> (Y: T[*S], Mean?: float32, InvStdDev?: float32) "
       "where T: float",
       "Gives the axes from `axis` on a mean of 0 and a variance of 1, then scales and shifts.",
       nn_layer_normalization, nn_layer_normalization_infer,
       .samples = SAMPLE("", RANDOM(X, 3, 20) ", " RANDOM(Scale, 20) ", " RANDOM(B, 20)),
       GRADIENT(LayerNormalization)),

#define SOFTMAX(name, axis, doc, compute)                                                          \
    name "<axis: int = " #axis ">(input: T[*S]) -> (output: T[*S]) where T: float", doc, compute,  \
    nn_softmax_infer, IN_PLACE(1), .samples = SAMPLE("", RANDOM(input, 2, 3, 5))
SINCE2(1, 11, SOFTMAX("Softmax", 1,
       "Divides exp(input) by its sum over all the axes from `axis` on.", nn_flat_softmax),
       GRADIENT(EarlySoftmax)),
SINCE1(13, SOFTMAX("Softmax", -1, "Divides exp(input) by its sum along `axis`.", nn_softmax),
       GRADIENT(Softmax)),
SINCE2(1, 11, SOFTMAX("LogSoftmax", 1,
       "Takes the logarithm of a softmax over all the axes from `axis` on.", nn_flat_log_softmax),
       GRADIENT(EarlyLogSoftmax)),
SINCE1(13, SOFTMAX("LogSoftmax", -1,
       "Takes the logarithm of a softmax along `axis`.", nn_log_softmax), GRADIENT(LogSoftmax)),

/* ---- Recurrent layers ---- */

#define LINEAR_ATTENTION(attributes, outputs)                                                      \
    "LinearAttention<q_num_heads: int, kv_num_heads: int, scale: float = 0.0, "                    \
    "update_rule: string = \"gated_delta\", chunk_size: int = 64" attributes ">"                   \
    "(query: T[B, L, ?], key: T[B, L, ?], value: T[B, L, ?], past_state?: S[B, ?, ?, ?], "         \
    "decay?: T[B, L, ?], beta?: T[B, L, ?]) -> (output: T[B, L, ?], present_state: S" outputs ") " \
    "where T: float, S: float",                                                                    \
    "Attention whose memory is one matrix for each head, which each token decays and corrects.",   \
    nn_linear_attention, nn_linear_attention_infer,                                                \
    SAMPLES({"attributes": {"q_num_heads": 4, "kv_num_heads": 2},                                  \
             "inputs": {"query": {"shape": [2, 3, 12]}, "key": {"shape": [2, 3, 6]},               \
                        "value": {"shape": [2, 3, 10]}, "past_state": {"shape": [2, 2, 3, 5]},     \
                        "decay": {"shape": [2, 3, 2]}, "beta": {"shape": [2, 3, 1]}}})
SINCE1(27, LINEAR_ATTENTION("", "")),
SINCE1(29, LINEAR_ATTENTION(", v_num_heads: int = 0", ", states?: S")),

#define LAYOUT ", layout: int = 0"
#define RECURRENT(name, activations, attributes, inputs, outputs)                                  \
    name "<activation_alpha?: floats, activation_beta?: floats, " activations ", clip?: float, "   \
    "direction: string = \"forward\", hidden_size?: int" attributes ">(X: T[?, ?, ?], "            \
    "W: T[?, ?, ?], R: T[?, ?, ?], B?: T[?, ?], sequence_lens?: int32[?], initial_h?: T[?, ?, ?]"  \
    inputs ") -> (Y?: T, Y_h?: T" outputs ") where T: float"
#define RECURRENT_SAMPLE(gates)                                                                    \
    SAMPLE("\"hidden_size\": 8", RANDOM(X, 3, 2, 5) ", " RANDOM(W, 1, gates, 5) ", "               \
           RANDOM(R, 1, gates, 8) ", \"sequence_lens\": [3, 2]")

#define RNN(layout)                                                                                \
    RECURRENT("RNN", "activations: strings = [\"Tanh\", \"Tanh\"]", layout, "", ""),               \
    "Runs a recurrent layer with no gates over a batch of sequences.",                             \
    nn_rnn, nn_rnn_infer, .prepare = nn_rnn_prepare, .samples = RECURRENT_SAMPLE(8)
SINCE1(7, RNN("")),
SINCE2(14, 22, RNN(LAYOUT)),

#define GRU(layout)                                                                                \
    RECURRENT("GRU", "activations?: strings", ", linear_before_reset: int = 0" layout, "", ""),    \
    "Runs a layer of gated recurrent units. The gates are in the order update, reset, hidden.",    \
    nn_gru, nn_gru_infer, .prepare = nn_gru_prepare, .samples = RECURRENT_SAMPLE(24)
SINCE1(7, GRU("")),
SINCE2(14, 22, GRU(LAYOUT)),

#define LSTM(layout)                                                                               \
    RECURRENT("LSTM", "activations?: strings", ", input_forget: int = 0" layout,                   \
              ", initial_c?: T[?, ?, ?], P?: T[?, ?]", ", Y_c?: T, _gates?: T"),                    \
    "Runs a long short-term memory. The gates are in the order input, output, forget, cell.",      \
    nn_lstm, nn_lstm_infer, .prepare = nn_lstm_prepare, GRADIENT(LSTM),                            \
    .samples = RECURRENT_SAMPLE(32)
SINCE1(7, LSTM("")),
SINCE2(14, 22, LSTM(LAYOUT)),
