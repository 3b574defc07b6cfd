/* The rows of the ops that work element by element; plugin.c gives their form. */

/* ---- Functions of one tensor ---- */

SINCE2(6, 13, "Abs(X: T[*S]) -> (Y: T[*S]) where T: number", "The magnitude.", std_abs,
       GRADIENT(Abs), IN_PLACE(1)),
SINCE2(6, 13, "Neg(X: T[*S]) -> (Y: T[*S]) where T: float | signed", "Changes the sign.", std_neg,
       GRADIENT(Neg), IN_PLACE(1)),
SINCE2(9, 13, "Sign(input: T[*S]) -> (output: T[*S]) where T: number",
       "-1, 0 or 1, by the sign.", std_sign, GRADIENT(Sign)),
SINCE2(6, 13, "Ceil(X: T[*S]) -> (Y: T[*S]) where T: float", "Rounds up.", std_ceil,
       GRADIENT(Rounding), IN_PLACE(1)),
SINCE2(6, 13, "Floor(X: T[*S]) -> (Y: T[*S]) where T: float", "Rounds down.", std_floor,
       GRADIENT(Rounding), IN_PLACE(1)),
SINCE2(11, 22, "Round(X: T[*S]) -> (Y: T[*S]) where T: float",
       "Rounds to the nearest whole number, and a half to the even one.", std_round,
       GRADIENT(Rounding), IN_PLACE(1)),
SINCE2(6, 13, "Reciprocal(X: T[*S]) -> (Y: T[*S]) where T: float", "1 / x.", std_reciprocal,
       GRADIENT(Reciprocal), IN_PLACE(1)),
SINCE2(6, 13, "Sqrt(X: T[*S]) -> (Y: T[*S]) where T: float", "The square root.", std_sqrt,
       GRADIENT(Sqrt), IN_PLACE(1)),
SINCE2(6, 13, "Exp(input: T[*S]) -> (output: T[*S]) where T: float", "e to the power x.", std_exp,
       GRADIENT(Exp), IN_PLACE(1)),
SINCE2(6, 13, "Log(input: T[*S]) -> (output: T[*S]) where T: float",
       "The natural logarithm.", std_log, GRADIENT(Log), IN_PLACE(1)),
SINCE2(7, 22, "Sin(input: T[*S]) -> (output: T[*S]) where T: float", "The sine.", std_sin,
       GRADIENT(Sin), IN_PLACE(1)),
SINCE2(7, 22, "Cos(input: T[*S]) -> (output: T[*S]) where T: float", "The cosine.", std_cos,
       GRADIENT(Cos), IN_PLACE(1)),
SINCE2(7, 22, "Tan(input: T[*S]) -> (output: T[*S]) where T: float", "The tangent.", std_tan,
       GRADIENT(Tan)),
SINCE2(7, 22, "Atan(input: T[*S]) -> (output: T[*S]) where T: float", "The inverse tangent.",
       std_atan, GRADIENT(Atan)),
SINCE2(6, 13, "Tanh(input: T[*S]) -> (output: T[*S]) where T: float",
       "The hyperbolic tangent.", std_tanh, GRADIENT(Tanh), IN_PLACE(1)),
#define OF_FLOAT(name) name "(input: T[*S]) -> (output: T[*S]) where T: float"
SINCE2(7, 22, OF_FLOAT("Asin"), "The inverse sine.", std_asin),
SINCE2(7, 22, OF_FLOAT("Acos"), "The inverse cosine.", std_acos),
SINCE2(9, 22, OF_FLOAT("Sinh"), "The hyperbolic sine.", std_sinh),
SINCE2(9, 22, OF_FLOAT("Cosh"), "The hyperbolic cosine.", std_cosh),
SINCE2(9, 22, OF_FLOAT("Asinh"), "The inverse hyperbolic sine.", std_asinh),
SINCE2(9, 22, OF_FLOAT("Acosh"), "The inverse hyperbolic cosine.", std_acosh),
SINCE2(9, 22, OF_FLOAT("Atanh"), "The inverse hyperbolic tangent.", std_atanh),
SINCE1(29, OF_FLOAT("Expm1"), "exp(x) - 1, precise near zero.", std_expm1),
SINCE1(29, OF_FLOAT("Log1p"), "log(1 + x), precise near zero.", std_log1p),
SINCE1(9, "Erf(input: T[*S]) -> (output: T[*S]) where T: number", "The error function.", std_erf,
       GRADIENT(Erf), IN_PLACE(1)),
SINCE1(13, "Erf(input: T[*S]) -> (output: T[*S]) where T: float", "The error function.", std_erf,
       GRADIENT(Erf), IN_PLACE(1)),
SINCE3(11, 12, 13, "Clip(input: T[*S], min?: T, max?: T) -> (output: T[*S]) where T: number",
       "Keeps each element between two scalar bounds.", std_clip, std_clip_infer,
       SAMPLES({"inputs": {"input": [-2, 0, 3], "min": -1, "max": 1}}), GRADIENT(Clip),
       IN_PLACE(1)),
SINCE3(9, 13, 20, "IsNaN(X: T1[*S]) -> (Y: bool[*S]) where T1: float",
       "Whether each element is NaN.", std_is_nan),
SINCE2(10, 20,
       "IsInf<detect_negative: int = 1, detect_positive: int = 1>(X: T1[*S]) -> (Y: bool[*S]) "
       "where T1: float",
       "Whether each element is infinite.", std_is_inf),
SINCE1(1, "Not(X: bool[*S]) -> (Y: bool[*S])", "Swaps true and false.", std_logical_not),
SINCE1(18, "BitwiseNot(X: T[*S]) -> (Y: T[*S]) where T: integer", "Flips each bit.",
       std_bitwise_not),

/* ---- Activations ---- */

SINCE3(6, 13, 14, "Relu(X: T[*S]) -> (Y: T[*S]) where T: float | signed", "max(x, 0).", std_relu,
       GRADIENT(Relu), IN_PLACE(1)),
SINCE2(6, 16, "LeakyRelu<alpha: float = 0.01>(X: T[*S]) -> (Y: T[*S]) where T: float",
       "Multiplies the negative elements by alpha.", std_leaky_relu, GRADIENT(LeakyRelu),
       IN_PLACE(1)),
SINCE3(7, 9, 16,
       "PRelu(X: T[*S], slope: T) -> (Y: T[*S]) where T: float | int32 | int64 | uint32 | uint64",
       "Multiplies the negative elements by slopes, which are broadcast.", std_prelu,
       std_prelu_infer, SAMPLES({"inputs": {"X": [[1, -2], [-3, 4]], "slope": [2, 3]}}),
       GRADIENT(PRelu), IN_PLACE(1)),
SINCE2(6, 22, "Elu<alpha: float = 1.0>(X: T[*S]) -> (Y: T[*S]) where T: float",
       "Replaces the negative elements with alpha (exp(x) - 1).", std_elu, GRADIENT(Elu)),
SINCE2(6, 22,
       "Selu<alpha: float = 1.67326319, gamma: float = 1.05070102>(X: T[*S]) -> (Y: T[*S]) "
       "where T: float",
       "gamma times the Elu of x.", std_elu, GRADIENT(Selu)),
SINCE2(1, 22, "Softsign(input: T[*S]) -> (output: T[*S]) where T: float",
       "x over 1 plus its magnitude.", std_softsign, GRADIENT(Softsign)),
SINCE2(18, 22, "Mish(X: T[*S]) -> (Y: T[*S]) where T: float",
       "x times the Tanh of its Softplus.", std_mish, GRADIENT(Mish)),
SINCE1(24, "Swish<alpha: float = 1.0>(X: T[*S]) -> (Y: T[*S]) where T: float",
       "x times the Sigmoid of alpha x.", std_swish, GRADIENT(Swish)),
SINCE2(6, 13, "Sigmoid(X: T[*S]) -> (Y: T[*S]) where T: float", "1 / (1 + exp(-x)).", std_sigmoid,
       GRADIENT(Sigmoid), IN_PLACE(1)),
SINCE2(1, 22, "Softplus(X: T[*S]) -> (Y: T[*S]) where T: float", "log(1 + exp(x)).", std_softplus,
       GRADIENT(Softplus), IN_PLACE(1)),
SINCE2(6, 22,
       "HardSigmoid<alpha: float = 0.2, beta: float = 0.5>(X: T[*S]) -> (Y: T[*S]) where T: float",
       "alpha x + beta, kept between 0 and 1.", std_hard_sigmoid, GRADIENT(HardSigmoid),
       IN_PLACE(1)),
SINCE2(14, 22, "HardSwish(X: T[*S]) -> (Y: T[*S]) where T: float",
       "x times the HardSigmoid of x, with alpha 1/6.", std_hard_swish, GRADIENT(HardSwish),
       SPELLINGS(hard_swish_spellings),
       IN_PLACE(1)),
SINCE1(20, "Gelu<approximate: string = \"none\">(X: T[*S]) -> (Y: T[*S]) where T: float",
       "x times the normal distribution function of x, exactly or in its tanh form.", std_gelu,
       std_gelu_infer, GRADIENT(Gelu), SPELLINGS(gelu_spellings), IN_PLACE(1)),

/* ---- Conversion. `saturate` and `round_mode` matter only to types that ophost lacks. ---- */

#define CAST(attributes)                                                                           \
    "Cast<to: int" attributes ">(input: T1[*S]) -> (output: T2[*S]) where T1: data, T2: data",     \
    "Converts to the ONNX type numbered `to`.", std_cast, std_cast_infer, GRADIENT(Cast),          \
    SAMPLES({"attributes": {"to": 6}, "inputs": {"input": [1.5, -2]}},                             \
            {"attributes": {"to": 8}, "inputs": {"input": [1.5, -2]}},                             \
            {"attributes": {"to": 1}, "inputs": {"input": ["1.5", "-INF"]}},                           \
            {"attributes": {"to": 11}, "inputs": {"input": [1.5, -2]}})
SINCE3(6, 9, 13, CAST("")),
SINCE3(19, 21, 23, CAST(", saturate: int = 1")),
SINCE3(24, 25, 28, CAST(", saturate: int = 1, round_mode: string = \"up\"")),

#define CAST_LIKE(attributes)                                                                      \
    "CastLike" attributes "(input: T1[*S], target_type: T2) -> (output: T2[*S]) "                  \
    "where T1: data, T2: data",                                                                    \
    "Converts to the type of another tensor.", std_cast, std_cast_like_infer,                      \
    GRADIENT(Cast), SHAPE_ONLY(2),                                                                 \
    SAMPLES({"inputs": {"input": [1.5, -2], "target_type": {"dtype": "int8", "data": [0]}}},       \
            {"inputs": {"input": [1.5, -2], "target_type": {"dtype": "float64", "data": [0]}}})
SINCE1(15, CAST_LIKE("")),
SINCE3(19, 21, 23, CAST_LIKE("<saturate: int = 1>")),
SINCE2(24, 25, CAST_LIKE("<saturate: int = 1, round_mode: string = \"up\">")),

SINCE1(26,
       "BitCast<to: int>(input: T1[*S]) -> (output: T2[*S]) "
       "where T1: number | bool, T2: number | bool",
       "The same bits, as the ONNX type numbered `to`, which is as wide.", std_bit_cast,
       std_bit_cast_infer, SAMPLES({"attributes": {"to": 6}, "inputs": {"input": [1.5, -2]}})),

/* ---- Ops that broadcast ---- */

#define NUMBERS SAMPLES({"inputs": {"A": [[1, 2, 3], [4, 5, 6]], "B": [3, 2, 1]}})
#define TRUTHS SAMPLES({"inputs": {"A": [[true], [false]], "B": [true, false]}})
#define SEVERAL SAMPLES({"inputs": {"data_0": [[[1], [2]], [3, 0, 1], 2]}})

SINCE3(7, 13, 14, "Add(A: T, B: T) -> (C: T) where T: number", "A + B.", std_add, std_add_infer,
       NUMBERS, GRADIENT(Add), IN_PLACE(3)),
SINCE3(7, 13, 14, "Sub(A: T, B: T) -> (C: T) where T: number", "A - B.", std_sub, std_sub_infer,
       NUMBERS, GRADIENT(Sub), IN_PLACE(3)),
SINCE3(7, 13, 14, "Mul(A: T, B: T) -> (C: T) where T: number", "A times B.", std_mul,
       std_mul_infer, NUMBERS, GRADIENT(Mul), IN_PLACE(3)),
SINCE3(7, 13, 14, "Div(A: T, B: T) -> (C: T) where T: number",
       "A / B, which for integers is rounded towards zero.", std_div, std_div_infer, NUMBERS,
       GRADIENT(Div), IN_PLACE(3)),
SINCE3(10, 13, 28, "Mod<fmod: int = 0>(A: T, B: T) -> (C: T) where T: number",
       "The remainder of A / B, with the sign of B, or with `fmod` that of A.", std_mod,
       std_mod_infer, NUMBERS, GRADIENT(Mod)),
SINCE4(7, 12, 13, 15, "Pow(X: T, Y: T1) -> (Z: T) where T: float | int32 | int64, T1: number",
       "X to the power Y.", std_pow, std_broadcast_infer,
       SAMPLES({"inputs": {"X": [[1, 2], [3, 4]], "Y": [2, 0.5]}}), GRADIENT(Pow), IN_PLACE(1)),

SINCE4(7, 11, 13, 19, "Equal(A: T, B: T) -> (C: bool) where T: data", "Whether A equals B.",
       std_equal, std_equal_infer, NUMBERS),
SINCE3(7, 9, 13, "Less(A: T, B: T) -> (C: bool) where T: number", "Whether A is below B.", std_less,
       std_broadcast_infer, NUMBERS),
SINCE2(12, 16, "LessOrEqual(A: T, B: T) -> (C: bool) where T: number", "Whether A is at most B.",
       std_less_or_equal, std_broadcast_infer, NUMBERS),
SINCE3(7, 9, 13, "Greater(A: T, B: T) -> (C: bool) where T: number", "Whether A is above B.",
       std_greater, std_broadcast_infer, NUMBERS),
SINCE2(12, 16, "GreaterOrEqual(A: T, B: T) -> (C: bool) where T: number",
       "Whether A is at least B.", std_greater_or_equal, std_broadcast_infer, NUMBERS),

SINCE1(7, "And(A: bool, B: bool) -> (C: bool)", "Whether both are true.", std_logical_and,
       std_broadcast_infer, TRUTHS),
SINCE1(7, "Or(A: bool, B: bool) -> (C: bool)", "Whether either is true.", std_logical_or,
       std_broadcast_infer, TRUTHS),
SINCE1(7, "Xor(A: bool, B: bool) -> (C: bool)", "Whether exactly one is true.", std_logical_xor,
       std_broadcast_infer, TRUTHS),

#define BITWISE(name, doc, kernel)                                                                 \
    name "(A: T, B: T) -> (C: T) where T: integer", doc, kernel, std_broadcast_infer, NUMBERS
SINCE1(18, BITWISE("BitwiseAnd", "The bits that both have.", std_bitwise_and)),
SINCE1(18, BITWISE("BitwiseOr", "The bits that either has.", std_bitwise_or)),
SINCE1(18, BITWISE("BitwiseXor", "The bits that exactly one has.", std_bitwise_xor)),
SINCE2(11, 28, "BitShift<direction: string>(X: T, Y: T) -> (Z: T) where T: integer",
       "Shifts the bits of X by Y places, to the `LEFT` or the `RIGHT`.", std_bit_shift,
       std_bit_shift_infer,
       SAMPLES({"attributes": {"direction": "LEFT"}, "inputs": {"X": [[1], [6]], "Y": [2, 0]}})),

SINCE4(6, 8, 12, 13, "Max(data_0: T...) -> (max: T) where T: number", "The largest of the inputs.",
       std_maximum, std_broadcast_infer, SEVERAL, GRADIENT(Max)),
SINCE4(6, 8, 12, 13, "Min(data_0: T...) -> (min: T) where T: number", "The smallest of the inputs.",
       std_minimum, std_broadcast_infer, SEVERAL, GRADIENT(Min)),
SINCE3(6, 8, 13, "Sum(data_0: T...) -> (sum: T) where T: float", "The sum of the inputs.", std_sum,
       std_broadcast_infer, SEVERAL, GRADIENT(Sum)),
SINCE3(6, 8, 13, "Mean(data_0: T...) -> (mean: T) where T: float", "The mean of the inputs.",
       std_mean, std_broadcast_infer, SEVERAL, GRADIENT(Mean)),

SINCE2(9, 16, "Where(condition: bool, X: T, Y: T) -> (output: T)",
       "X where the condition holds, and Y elsewhere.", std_where, std_where_infer,
       SAMPLES({"inputs": {"condition": [[true], [false]], "X": [1, 2], "Y": 0}},
               {"inputs": {"condition": [true, false], "X": ["a", "b"], "Y": "c"}}),
       GRADIENT(Where)),
