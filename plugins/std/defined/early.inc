/* The rows of versions before opset 11 whose arguments differ from today's, and of the ops that were
 * renamed then. Each is defined by its successor, and so runs as fast. */

SINCE1(6,
       "Clip<min: float = -3.4028235e38, max: float = 3.4028235e38>(input: T[*S]) "
       "-> (output: T[*S]) where T: float",
       "Keeps each element between two bounds.",
       .definition = REAL(low, @min, input) REAL(high, @max, input) "output = Clip(input, low, high)"),

SINCE1(2,
       "Pad<mode: string = \"constant\", pads: ints, value: float = 0.0>(data: T) -> (output: T) "
       "where T: number",
       "Adds or crops a margin.",
       SAMPLES({"attributes": {"pads": [1, 0, 0, 2]}, "inputs": {"data": [[1, 2], [3, 4]]}}),
       .definition = "pads = Constant<value_ints = @pads>() " REAL(value, @value, data)
       "output = Pad<mode = @mode>(data, pads, value)"),

SINCE1(1, "Slice<axes?: ints, starts: ints, ends: ints>(data: T) -> (output: T) where T: data",
       "A range of positions along some axes.", .define = def_early_slice,
       SAMPLES({"attributes": {"starts": [1], "ends": [3]}, "inputs": {"data": [1, 2, 3, 4]}})),

#define TOP(attributes, inputs)                                                                    \
    "TopK<axis: int = -1" attributes ">(X: T" inputs ") -> (Values: T, Indices: int64) "           \
    "where T: number", "The largest elements along an axis, in order, and their indices."
#define TAKE_TOP "Values, Indices = TopK<axis = @axis>(X, K)"
SINCE1(1, TOP(", k: int", ""), .definition = INTEGER(K, @k) TAKE_TOP,
       SAMPLES({"attributes": {"k": 2}, "inputs": {"X": [1, 4, 2]}})),
SINCE1(10, TOP("", ", K: int64"), .definition = TAKE_TOP,
       SAMPLES({"inputs": {"X": [1, 4, 2], "K": [2]}})),

SINCE2(9, 11,
       "Scatter<axis: int = 0>(data: T[*S], indices: Tind[*I], updates: T[*I]) -> (output: T[*S])"
       INDEXED, "The former name of ScatterElements.",
       SAMPLES({"inputs": {"data": [[1, 2], [3, 4]], "indices": [[1, 0]], "updates": [[5, 6]]}}),
       .definition = "output = ScatterElements<axis = @axis>(data, indices, updates)"),

/* ---- Pools and normalization ---- */

#define EARLY_POOL(name, attributes, outputs, passed, results)                                     \
    name "<" WINDOW("kernel_shape") attributes ">(X: T) -> (Y: T" outputs ") where T: float",      \
    "Pools each window of each channel.", .samples = POOL_SAMPLE,                                  \
    .definition = results " = " name "<auto_pad = @auto_pad, kernel_shape = @kernel_shape, "       \
    "pads = @pads, strides = @strides" passed ">(X)"
SINCE1(7, EARLY_POOL("AveragePool", ", count_include_pad: int = 0", "",
                     ", count_include_pad = @count_include_pad", "Y")),
SINCE1(1, EARLY_POOL("MaxPool", "", "", "", "Y")),
SINCE1(8, EARLY_POOL("MaxPool", ", storage_order: int = 0", ", Indices?: int64",
                     ", storage_order = @storage_order", "Y, Indices")),

SINCE1(7,
       "BatchNormalization<spatial: int = 1, epsilon: float = 1e-5, momentum: float = 0.9>"
       "(X: T[*S], scale: T[*C], B: T[*C], mean: T[*C], var: T[*C]) -> (Y: T[*S], "
       "running_mean?: T[*C], running_var?: T[*C], saved_mean?: T[*C], saved_var?: T[*C]) "
       "where T: float",
       "Shifts and scales by statistics from training.", .infer = nn_refuse_training,
       .define = def_early_batch_normalization,
       SAMPLES({"inputs": {"X": {"shape": [2, 3, 5]}, "scale": [1, 2, 3], "B": [0, 1, 0],
                           "mean": [0, 1, -1], "var": [1, 2, 4]}, "outputs": []})),

/* ---- Resizing ---- */

#define EARLY_RESIZE(name, attributes, inputs)                                                     \
    name "<mode: string = \"nearest\"" attributes ">(X: T" inputs ") -> (Y: T) where T: data",     \
    "Scales axes from their first element, by the nearest element or by linear interpolation."
#define FROM_CORNER(rounding)                                                                      \
    "Resize<mode = @mode, coordinate_transformation_mode = \"asymmetric\", "                       \
    "nearest_mode = \"" rounding "\">"
#define UPSAMPLE "Y = " FROM_CORNER("floor") "(X, \"\", scales)"
#define SCALES_SAMPLE SAMPLES({"inputs": {"X": {"shape": [2, 5]}, "scales": [1, 1.5]}})
SINCE1(7, EARLY_RESIZE("Upsample", ", scales: floats", ""),
       SAMPLES({"attributes": {"scales": [1, 1.5]}, "inputs": {"X": {"shape": [2, 5]}}}),
       .definition = "scales = Constant<value_floats = @scales>() " UPSAMPLE),
SINCE2(9, 10, EARLY_RESIZE("Upsample", "", ", scales: float32[?]"), SCALES_SAMPLE,
       .definition = UPSAMPLE),

/* The nearest element is the next one on an axis that shrinks, and the last on one that grows. */
SINCE1(10, EARLY_RESIZE("Resize", "", ", scales: float32[?]"), SCALES_SAMPLE,
       .definition = "one = Constant<value_float = 1.0>() "
       "shrinking = Min(scales, one) smaller = " FROM_CORNER("ceil") "(X, \"\", shrinking) "
       "growing = Max(scales, one) Y = " FROM_CORNER("floor") "(smaller, \"\", growing)"),
