/* The rows of the ops that the host runs by their definitions; plugin.c gives their form. Where
 * speed is of no account, a definition computes in float64, so that it needs no callback. */

/* ---- Transformers ---- */

#define ATTENTION(attributes, inputs)                                                              \
    "Attention<is_causal: int = 0, scale?: float, q_num_heads?: int, kv_num_heads?: int, "         \
    "softcap: float = 0.0, softmax_precision?: int, qk_matmul_output_mode: int = 0" attributes ">" \
    "(Q: T1, K: T1, V: T2, attn_mask?: U, past_key?: T1[?, ?, ?, ?], past_value?: T2[?, ?, ?, ?]"  \
    inputs ") -> (Y: T1, present_key?: T1, present_value?: T2, qk_matmul_output?: T1) "            \
    "where T1: float, T2: float, U: number | bool",                                                \
    "Scaled dot-product attention, with masks, shared heads and a cache of keys and values.",      \
    .infer = def_attention_infer, .define = def_attention,                                         \
    SAMPLES({"inputs": {"Q": {"shape": [2, 4, 3, 8]}, "K": {"shape": [2, 2, 5, 8]},                \
                        "V": {"shape": [2, 2, 5, 6]}, "attn_mask": {"shape": [3, 5]}}},            \
            {"attributes": {"is_causal": 1, "q_num_heads": 2, "kv_num_heads": 2},                  \
             "inputs": {"Q": {"shape": [1, 3, 8]}, "K": {"shape": [1, 3, 8]},                      \
                        "V": {"shape": [1, 3, 8]}, "past_key": {"shape": [1, 2, 5, 4]},            \
                        "past_value": {"shape": [1, 2, 5, 4]}}})
#define KEY_COUNTS ", nonpad_kv_seqlen?: int64[?]"
SINCE1(23, ATTENTION("", "")),
SINCE1(24, ATTENTION("", KEY_COUNTS)),
SINCE1(25, ATTENTION(", left_window_size: int = -1, right_window_size: int = -1", KEY_COUNTS)),

SINCE1(23,
       "RotaryEmbedding<interleaved: int = 0, rotary_embedding_dim: int = 0, num_heads?: int>"
       "(X: T[*S], cos_cache: T[*C], sin_cache: T[*C], position_ids?: int64[?, ?]) -> (Y: T[*S]) "
       "where T: float",
       "Turns pairs of each head's elements by angles that depend on the position.",
       .infer = def_rotary_embedding_infer, .define = def_rotary_embedding,
       SAMPLES({"inputs": {"X": {"shape": [1, 2, 3, 4]}, "cos_cache": {"shape": [5, 2]},
                           "sin_cache": {"shape": [5, 2]}, "position_ids": [[0, 1, 4]]}})),

#define GATED(name, attribute) name "<" attribute ">(A: T[*S], B: T[*S]) -> (Y: T[*S]) where T: float"
SINCE1(29, GATED("GeGLU", "approximate: string = \"none\""), "B times the Gelu of A.",
       .infer = std_gelu_infer, .define = def_geglu),
SINCE1(28, GATED("SwiGLU", "alpha: float = 1.0"), "B times the Swish of A.", .define = def_swiglu),

#define CAUSAL_CONV(attributes)                                                                    \
    "CausalConvWithState<activation: string = \"none\"" attributes ">(input: T[N, C, L], "         \
    "weight: T[C, 1, ?], bias?: T[C], past_state?: T[N, C, ?]) "                                   \
    "-> (output: T[N, C, L], present_state: T[N, C, ?]) where T: float",                           \
    "Convolves each channel over its past, and gives the samples that the next piece needs.",      \
    .infer = def_causal_conv_infer, .define = def_causal_conv,                                     \
    SAMPLES({"inputs": {"input": {"shape": [2, 3, 5]}, "weight": {"shape": [3, 1, 4]},             \
                        "past_state": {"shape": [2, 3, 3]}}})
SINCE1(27, CAUSAL_CONV("")),
SINCE1(29, CAUSAL_CONV(", dilation: int = 1")),

SINCE1(29,
       "GroupedMatMul<transB: int = 0>(input: T[M, ?], weights: T[G, ?, ?], "
       "group_indices: Tind[M, S], bias?: T[G, N]) -> (output: T[M, S, N]) "
       "where T: float, Tind: int32 | int64",
       "Multiplies each row by the matrices that its indices choose.", .define = def_grouped_matmul,
       SAMPLES({"inputs": {"input": {"shape": [2, 3]}, "weights": {"shape": [4, 3, 5]},
                           "group_indices": [[0, 3], [1, 1]], "bias": {"shape": [4, 5]}}})),

/* ---- Normalization ---- */

SINCE1(23,
       "RMSNormalization<axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1>"
       "(X: T[*S], scale: V) -> (Y: V[*S]) where T: float, V: float",
       "Divides by the root mean square over the axes from `axis` on, then scales.",
       .infer = def_rms_normalization_infer, .define = def_rms_normalization,
       SAMPLES({"inputs": {"X": {"shape": [3, 20]}, "scale": {"shape": [20]}}})),

#define GROUP_NORMALIZATION(attributes, each)                                                      \
    "GroupNormalization<num_groups: int, epsilon: float = 1e-5" attributes ">(X: T[N, C, *S], "    \
    "scale: T[" each "], bias: T[" each "]) -> (Y: T[N, C, *S]) where T: float",                   \
    "Gives each group of channels a mean of 0 and a variance of 1, then scales and shifts.",       \
    .infer = def_group_normalization_infer, .define = def_group_normalization,                     \
    SAMPLES({"attributes": {"num_groups": 2},                                                      \
             "inputs": {"X": {"shape": [3, 2, 5]}, "scale": [1, 2], "bias": [0, -1]}})
SINCE1(18, GROUP_NORMALIZATION("", "num_groups")),
SINCE1(21, GROUP_NORMALIZATION(", stash_type: int = 1", "C")),

SINCE2(1, 13,
       "LRN<size: int, alpha: float = 0.0001, beta: float = 0.75, bias: float = 1.0>"
       "(X: T[N, C, *S]) -> (Y: T[N, C, *S]) where T: float",
       "Divides by (bias + alpha times the mean square of `size` neighbouring channels) ^ beta.",
       .infer = def_lrn_infer, .define = def_lrn,
       SAMPLES({"attributes": {"size": 3}, "inputs": {"X": {"shape": [2, 5, 3, 4]}}})),

SINCE2(1, 22,
       "LpNormalization<p: int = 2, axis: int = -1>(input: T[*S]) -> (output: T[*S]) where T: float",
       "Divides by the L1 or L2 norm along an axis.", .infer = def_lp_normalization_infer,
       .define = def_lp_normalization, SAMPLES({"inputs": {"input": [[3, 4], [1, -2]]}})),

#define STANDARDIZATION(attributes, epsilon)                                                       \
    "MeanVarianceNormalization<axes: ints = [0, 2, 3]" attributes ">(X: T[*S]) -> (Y: T[*S]) "     \
    "where T: float",                                                                              \
    "Gives the elements along some axes a mean of 0 and a variance of 1.",                         \
    SAMPLES({"inputs": {"X": {"shape": [2, 3, 4, 2]}}}),                                           \
    .definition = AS_FLOAT64(x, X) REAL(least, epsilon, x) "axes = Constant<value_ints = @axes>() "\
    "mean = ReduceMean(x, axes) gaps = Sub(x, mean) squares = Mul(gaps, gaps) "                    \
    "variance = ReduceMean(squares, axes) spread = Sqrt(variance) divisor = Add(spread, least) "   \
    "y = Div(gaps, divisor) Y = CastLike(y, X)"
SINCE2(9, 13, STANDARDIZATION("", 1e-9)),
SINCE1(29, STANDARDIZATION(", epsilon: float = 1e-9", @epsilon)),

/* ---- Losses ---- */

#define LOSS(name, scores, classes, weights)                                                       \
    name "<reduction: string = \"mean\", ignore_index?: int>(" scores ": T[N, C, *S], " classes    \
    ": Tind[N, *S], " weights "?: T[C]) -> "
#define LOSS_TYPES " where T: float, Tind: int32 | int64"
SINCE3(12, 13, 22,
       LOSS("NegativeLogLikelihoodLoss", "input", "target", "weight") "(loss: T)" LOSS_TYPES,
       "The negated log-probability of each target class, weighted and reduced.",
       .define = def_likelihood_loss,
       SAMPLES({"inputs": {"input": {"shape": [2, 3]}, "target": [2, 0], "weight": [1, 2, 3]}})),
SINCE2(12, 13,
       LOSS("SoftmaxCrossEntropyLoss", "scores", "labels", "weights")
       "(output: T, log_prob?: T[N, C, *S])" LOSS_TYPES,
       "The NegativeLogLikelihoodLoss of the LogSoftmax of the scores.",
       .define = def_cross_entropy_loss,
       SAMPLES({"inputs": {"scores": {"shape": [2, 3]}, "labels": [2, 0]}})),

/* ---- Activations ---- */

SINCE2(12, 28, "Celu<alpha: float = 1.0>(X: T[*S]) -> (Y: T[*S]) where T: float",
       "Replaces the negative elements with alpha (exp(x / alpha) - 1).",
       .definition = AS_FLOAT64(x, X) REAL(alpha, @alpha, x) REAL(one, 1.0, x)
       "above = Relu(x) " REAL(zero, 0.0, x) "below = Clip(x, \"\", zero) "
       "exponents = Div(below, alpha) powers = Exp(exponents) less = Sub(powers, one) "
       "curve = Mul(less, alpha) y = Add(above, curve) Y = CastLike(y, X)"),

SINCE2(10, 22, "ThresholdedRelu<alpha: float = 1.0>(X: T[*S]) -> (Y: T[*S]) where T: float",
       "Replaces the elements that are not above alpha with 0.",
       .definition = REAL(alpha, @alpha, X) REAL(zero, 0.0, X)
       "is_above = Greater(X, alpha) Y = Where(is_above, X, zero)"),

SINCE1(9,
       "Shrink<bias: float = 0.0, lambd: float = 0.5>(input: T[*S]) -> (output: T[*S]) "
       "where T: number",
       "0 from -lambd to lambd; elsewhere x, moved towards 0 by the bias.",
       .definition = AS_FLOAT64(x, input) REAL(high, @lambd, x) REAL(bias, @bias, x)
       REAL(zero, 0.0, x) "low = Neg(high) is_low = Less(x, low) is_high = Greater(x, high) "
       "raised = Add(x, bias) lowered = Sub(x, bias) upper = Where(is_high, lowered, zero) "
       "y = Where(is_low, raised, upper) output = CastLike(y, input)"),

#define HARDMAX(axis, doc)                                                                         \
    "Hardmax<axis: int = " #axis ">(input: T[*S]) -> (output: T[*S]) where T: float", doc,         \
    .infer = std_axis_infer, SAMPLES({"inputs": {"input": [[1, 4], [3, 2]]}})
SINCE2(1, 11, HARDMAX(1, "1 at the first largest element of the axes from `axis` on, and else 0."),
       .definition = "rows = Flatten<axis = @axis>(input) marks = Hardmax(rows) "
       "shape = Shape(input) output = Reshape<allowzero = 1>(marks, shape)"),
SINCE1(13, HARDMAX(-1, "1 at the first largest element along `axis`, and 0 elsewhere."),
       .definition = INTEGER(axis, @axis) INTEGER(one, 1) "peaks = ReduceMax(input, axis) "
       "ties = Equal(input, peaks) nans = IsNaN(input) wins = Or(ties, nans) "
       "counted = Cast<to = 7>(wins) so_far = CumSum(counted, axis) is_first = Equal(so_far, one) "
       "marks = And(wins, is_first) output = CastLike(marks, input)"),

/* ---- Reductions ---- */

#define LOG_SUM(attributes, inputs)                                                                \
    "ReduceLogSum<keepdims: int = 1, " attributes ">(data: T" inputs ") -> (reduced: T) "          \
    "where T: number",                                                                             \
    "The logarithm of the sum along axes.", .infer = std_reduce_infer, .define = def_log_sum
SINCE3(1, 11, 13, LOG_SUM("axes?: ints", ""),
       SAMPLES({"attributes": {"axes": [1]}, "inputs": {"data": [[1, 2], [3, 4]]}})),
SINCE2(18, 28, LOG_SUM("noop_with_empty_axes: int = 0", ", axes?: int64"),
       SAMPLES({"inputs": {"data": [[1, 2], [3, 4]], "axes": [1]}})),

#define LP_POOL(attributes)                                                                        \
    "LpPool<p: int = 2, " WINDOW("kernel_shape") attributes ">(X: T) -> (Y: T) where T: float",    \
    "Takes the Lp norm of each window of each channel.", .infer = def_lp_pool_infer,               \
    .define = def_lp_pool, .samples = POOL_SAMPLE
SINCE2(2, 11, LP_POOL("")),
SINCE2(18, 22, LP_POOL(", ceil_mode: int = 0, dilations?: ints")),

SINCE2(2, 22, "GlobalLpPool<p: int = 2>(X: T[N, C, *S]) -> (Y: T) where T: float",
       "Takes the Lp norm of each channel over all spatial axes, which are kept with size 1.",
       .infer = def_lp_pool_infer,
       .definition = AS_FLOAT64(x, X) WHOLE(p, @p, x) INTEGER(one, 1) INTEGER(two, 2)
       RANK_OF(rank, x) "axes = Range(two, rank, one) sizes = Abs(x) powers = Pow(sizes, p) "
       "sums = ReduceSum<noop_with_empty_axes = 1>(powers, axes) "
       "inverse = Reciprocal(p) y = Pow(sums, inverse) Y = CastLike(y, X)"),

/* ---- Making and picking ---- */

/* `nodes` make `y` from `cosines`, which go once round in the window. */
#define COSINE_WINDOW(name, attributes, doc, nodes)                                                \
    name "Window<output_datatype: int = 1, periodic: int = 1" attributes ">(size: T1) "            \
    "-> (output: T2[?]) where T1: int32 | int64, T2: number",                                      \
    doc, .infer = def_window_infer, SAMPLES({"inputs": {"size": 7}}),                              \
    .definition = "count = Cast<to = 7>(size) " INTEGER(zero, 0) INTEGER(one, 1)                   \
    INTEGER(periodic, @periodic) "last = Sub(count, one) period = Add(last, periodic) "            \
    "places = Range(zero, count, one) " AS_FLOAT64(parts, places) AS_FLOAT64(whole, period)        \
    "turn = Constant<value = double {6.283185307179586}>() "                                       \
    "turns = Div(parts, whole) angles = Mul(turns, turn) cosines = Cos(angles) "                   \
    nodes " output = Cast<to = @output_datatype>(y)"
#define EXACT(name, value) #name " = Constant<value = double {" #value "}>() "
#define RAISED "scaled = Mul(cosines, b) y = Sub(a, scaled)"
#define HAMMING_DOC "alpha - beta cos(t), with 25/46 and 21/46 before version 29."
SINCE1(17, COSINE_WINDOW("Hann", "", "0.5 - 0.5 cos(t).", EXACT(a, 0.5) EXACT(b, 0.5) RAISED)),
SINCE1(17, COSINE_WINDOW("Hamming", "", HAMMING_DOC,
                         EXACT(a, 0.5434782608695652) EXACT(b, 0.4565217391304348) RAISED)),
SINCE1(29, COSINE_WINDOW("Hamming", ", alpha: float = 0.54, beta: float = 0.46", HAMMING_DOC,
                         REAL(a, @alpha, turn) REAL(b, @beta, turn) RAISED)),
/* As (1 - c) (0.34 - 0.16 c), whose ends are exactly 0. */
SINCE1(17, COSINE_WINDOW("Blackman", "", "0.42 - 0.5 cos(t) + 0.08 cos(2t).",
                         EXACT(a, 0.34) EXACT(b, 0.16) EXACT(unit, 1.0)
                         "scaled = Mul(cosines, b) factor = Sub(a, scaled) "
                         "rise = Sub(unit, cosines) y = Mul(rise, factor)")),

/* NonZero lists the pixels of an image of any rank, and each then gets a coordinate of 1. */
SINCE1(20,
       "AffineGrid<align_corners: int = 0>(theta: T1[N, ?, ?], size: int64[?]) -> (grid: T1) "
       "where T1: float",
       "The grid with which GridSample applies affine maps to images of a given size.",
       SAMPLES({"inputs": {"theta": {"shape": [2, 2, 3]}, "size": [2, 1, 3, 4]}}),
       .definition = INTEGERS(zero, 0) INTEGERS(one, 1) INTEGERS(two, 2) INTEGERS(back, -1)
       INTEGERS(end, 99) INTEGERS(before_all, -99) INTEGERS(last_row, 0, 0, 1, 0)
       "sizes = Slice(size, two, end) image = ConstantOfShape<value = bool[1] {1}>(sizes) "
       "pixels = NonZero(image) column = Unsqueeze(sizes, one) last = Sub(column, one) "
       "twice = Mul(pixels, two) centred = Sub(twice, last) "
       INTEGER(flag, @align_corners) "aligns = Cast<to = 9>(flag) "
       "spans = Where(aligns, last, column) divisors = Max(spans, one) "
       AS_FLOAT64(above, centred) AS_FLOAT64(below, divisors) AS_FLOAT64(maps, theta)
       "places = Div(above, below) inner_first = Slice(places, back, before_all, zero, back) "
       REAL(unit, 1.0, maps) "points = Pad(inner_first, last_row, unit) "
       "moved = MatMul(maps, points) rows = Transpose<perm = [0, 2, 1]>(moved) "
       "batch = Slice(size, zero, one) rank = Shape(sizes) "
       "shape = Concat<axis = 0>(batch, sizes, rank) "
       "y = Reshape<allowzero = 1>(rows, shape) grid = CastLike(y, theta)"),

SINCE2(9, 22,
       "EyeLike<dtype?: int, k: int = 0>(input: T1[R, C]) -> (output: T2[R, C]) "
       "where T1: number | bool, T2: number | bool",
       "A matrix of the input's shape, with 1 on diagonal k and 0 elsewhere.",
       .infer = std_like_infer, .define = def_eye_like),

SINCE1(18,
       "CenterCropPad<axes?: ints>(input_data: T, shape: Tind[?]) -> (output_data: T) "
       "where T: data, Tind: int32 | int64",
       "Crops, or pads with zeros, about the centre to a given shape.",
       .infer = def_center_crop_pad_infer, .define = def_center_crop_pad,
       SAMPLES({"inputs": {"input_data": {"shape": [4, 3]}, "shape": [1, 6]}})),

SINCE3(9, 11, 28, "Compress<axis?: int>(input: T, condition: bool[?]) -> (output: T) where T: data",
       "The slices along an axis, or else the elements, for which the condition holds.",
       .infer = std_axis_infer, .define = def_compress,
       SAMPLES({"inputs": {"input": [[1, 2], [3, 4]], "condition": [false, true, true]}})),
