/* The rows of the ops that reduce or search along axes; plugin.c gives their form. */

/* `axes` began as an attribute, and became an input. */
#define AXES_AS_ATTRIBUTE(name, types, doc, kernel, gradient)                                      \
    name "<keepdims: int = 1, axes?: ints>(data: T) -> (reduced: T) where T: " types,              \
    doc, kernel, std_reduce_infer, GRADIENT(Early##gradient),                                      \
    SAMPLES({"attributes": {"axes": [0, 2]}, "inputs": {"data": {"shape": [2, 3, 4]}}})
#define AXES_AS_INPUT(name, types, doc, kernel, gradient)                                          \
    name "<keepdims: int = 1, noop_with_empty_axes: int = 0>(data: T, axes?: int64) "              \
    "-> (reduced: T) where T: " types,                                                             \
    doc, kernel, std_reduce_infer, GRADIENT(gradient),                                             \
    SAMPLES({"inputs": {"data": {"shape": [2, 3, 4]}, "axes": [-1]}})

#define L1(FORM)                                                                                   \
    FORM("ReduceL1", "number", "The sum of the magnitudes along axes.", std_reduce_l1, ReduceL1)
SINCE3(1, 11, 13, L1(AXES_AS_ATTRIBUTE)),
SINCE1(18, L1(AXES_AS_INPUT)),

#define L2(FORM)                                                                                   \
    FORM("ReduceL2", "number", "The Euclidean norm along axes.", std_reduce_l2, ReduceL2)
SINCE3(1, 11, 13, L2(AXES_AS_ATTRIBUTE)),
SINCE1(18, L2(AXES_AS_INPUT)),

#define LOG_SUM_EXP(FORM)                                                                          \
    FORM("ReduceLogSumExp", "number", "log(sum(exp(x))) along axes.", std_reduce_log_sum_exp,      \
         ReduceLogSumExp)
SINCE3(1, 11, 13, LOG_SUM_EXP(AXES_AS_ATTRIBUTE)),
SINCE2(18, 28, LOG_SUM_EXP(AXES_AS_INPUT)),

#define LARGEST(FORM)                                                                              \
    FORM("ReduceMax", "number | bool", "The largest along axes.", std_reduce_max, ReduceExtreme)
SINCE4(1, 11, 12, 13, LARGEST(AXES_AS_ATTRIBUTE)),
SINCE2(18, 20, LARGEST(AXES_AS_INPUT)),

#define LEAST(FORM)                                                                                \
    FORM("ReduceMin", "number | bool", "The smallest along axes.", std_reduce_min, ReduceExtreme)
SINCE4(1, 11, 12, 13, LEAST(AXES_AS_ATTRIBUTE)),
SINCE2(18, 20, LEAST(AXES_AS_INPUT)),

#define MEAN(FORM)                                                                                 \
    FORM("ReduceMean", "number", "The mean along axes.", std_reduce_mean, ReduceMean)
SINCE3(1, 11, 13, MEAN(AXES_AS_ATTRIBUTE)),
SINCE1(18, MEAN(AXES_AS_INPUT)),

#define PRODUCT(FORM)                                                                              \
    FORM("ReduceProd", "number", "The product along axes.", std_reduce_prod, ReduceProd)
SINCE3(1, 11, 13, PRODUCT(AXES_AS_ATTRIBUTE)),
SINCE1(18, PRODUCT(AXES_AS_INPUT)),

#define SUM(FORM) FORM("ReduceSum", "number", "The sum along axes.", std_reduce_sum, ReduceSum)
SINCE2(1, 11, SUM(AXES_AS_ATTRIBUTE)),
SINCE1(13, SUM(AXES_AS_INPUT)),

#define SUM_SQUARE(FORM)                                                                           \
    FORM("ReduceSumSquare", "number", "The sum of the squares along axes.", std_reduce_sum_square, \
         ReduceSumSquare)
SINCE3(1, 11, 13, SUM_SQUARE(AXES_AS_ATTRIBUTE)),
SINCE1(18, SUM_SQUARE(AXES_AS_INPUT)),

SINCE2(11, 14,
       "CumSum<exclusive: int = 0, reverse: int = 0>(x: T[*S], axis: T2) -> (y: T[*S]) "
       "where T: number, T2: int32 | int64",
       "The running sum along an axis.", std_cum_sum, std_cum_sum_infer,
       SAMPLES({"inputs": {"x": [[1, 2], [3, 4]], "axis": 1}}), GRADIENT(CumSum)),

SINCE1(26,
       "CumProd<exclusive: int = 0, reverse: int = 0>(x: T[*S], axis: T2) -> (y: T[*S]) "
       "where T: number, T2: int32 | int64",
       "The running product along an axis.", std_cum_prod, std_cum_sum_infer,
       SAMPLES({"inputs": {"x": [[1, 2], [3, 4]], "axis": 1}})),

SINCE1(29, "LogCumSumExp<axis: int = 0>(X: T[*S]) -> (Y: T[*S]) where T: float",
       "The logarithm of the running sum of exp(x) along an axis.", std_log_cum_sum_exp,
       std_axis_infer, SAMPLES({"inputs": {"X": [[1, 2], [3, 4]]}})),

#define POSITION(name, attributes, extreme, kernel)                                                \
    name "<axis: int = 0, keepdims: int = 1" attributes ">(data: T) -> (reduced: int64) "          \
    "where T: number",                                                                             \
    "The index of the " extreme " element along an axis.", kernel, std_arg_infer,                  \
    SAMPLES({"inputs": {"data": [[1, 4], [3, 2]]}})
SINCE2(1, 11, POSITION("ArgMax", "", "largest", std_arg_max)),
SINCE2(12, 13, POSITION("ArgMax", ", select_last_index: int = 0", "largest", std_arg_max)),
SINCE2(1, 11, POSITION("ArgMin", "", "smallest", std_arg_min)),
SINCE2(12, 13, POSITION("ArgMin", ", select_last_index: int = 0", "smallest", std_arg_min)),

SINCE2(11, 24,
       "TopK<axis: int = -1, largest: int = 1, sorted: int = 1>(X: T, K: int64) "
       "-> (Values: T, Indices: int64) where T: number",
       "The K largest or smallest elements along an axis, in order, and their indices.", std_top_k,
       std_top_k_infer, SAMPLES({"inputs": {"X": [[1, 4, 2], [3, 2, 5]], "K": [2]}}),
       GRADIENT(TopK)),

SINCE2(9, 13, "NonZero(X: T) -> (Y: int64[?, ?]) where T: data",
       "The coordinates of the elements that are not zero, one column for each.", std_non_zero,
       std_non_zero_infer),

SINCE2(11, 28,
       "Unique<axis?: int, sorted: int = 1>(X: T) -> (Y: T, indices?: int64[?], "
       "inverse_indices?: int64[?], counts?: int64[?]) where T: data",
       "The distinct elements, or slices along an axis; where each first occurs; and how often.",
       std_unique, std_unique_infer,
       SAMPLES({"inputs": {"X": [2, 1, 2]}}, {"inputs": {"X": ["b", "", "b"]}},
               {"attributes": {"axis": 1, "sorted": 0}, "inputs": {"X": [[2, 1, 2], [0, 0, 0]]}})),
