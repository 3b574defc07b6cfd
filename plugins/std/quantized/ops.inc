/* The rows of this folder's ops; plugin.c gives their form. They use macros of nn/ops.inc and
 * nn/epilogues.inc. */

#define BYTE "int8 | uint8"
#define SCALE_TYPE "float32 | float16 | bfloat16"

/* ---- Between real numbers and integers ---- */

#define QUANTIZE(attributes)                                                                       \
    "QuantizeLinear" attributes "(x: T1[*S], y_scale: T2, y_zero_point?: T3) -> (y: T3[*S])"       \
    " where T1: " SCALE_TYPE " | int32, T2: " SCALE_TYPE " | int32, T3: " BYTE " | int16 | uint16", \
    "Divides by the scale, rounds to the nearest, adds the zero point, and saturates.",            \
    quant_quantize, quant_quantize_infer,                                                          \
    SAMPLES({"inputs": {"x": [[-3, 0.25, 0.75, 900]], "y_scale": 0.5,                              \
                        "y_zero_point": {"dtype": "uint8", "data": 5}},                            \
             "expected": {"y": [[0, 5, 7, 255]]}})
#define AXIS_AND_BLOCK "axis: int = 1, block_size: int = 0"
SINCE1(10, QUANTIZE("")),
SINCE1(13, QUANTIZE("<axis: int = 1>")),
SINCE1(19, QUANTIZE("<axis: int = 1, saturate: int = 1>")),
SINCE1(21, QUANTIZE("<" AXIS_AND_BLOCK ", output_dtype: int = 0, saturate: int = 1>")),
SINCE4(23, 24, 25, 28,
       QUANTIZE("<" AXIS_AND_BLOCK ", output_dtype: int = 0, precision: int = 0, saturate: int = 1>")),

#define DEQUANTIZE(attributes)                                                                     \
    "DequantizeLinear" attributes "(x: T1[*S], x_scale: T2, x_zero_point?: T1) -> (y: T3[*S])"     \
    " where T1: " BYTE " | int16 | uint16 | int32, T2: " SCALE_TYPE ", T3: " SCALE_TYPE,           \
    "Takes away the zero point, and multiplies by the scale.",                                     \
    quant_dequantize, quant_dequantize_infer,                                                      \
    SAMPLES({"inputs": {"x": {"dtype": "uint8", "data": [[0, 5, 255]]}, "x_scale": 0.5,            \
                        "x_zero_point": {"dtype": "uint8", "data": 5}},                            \
             "expected": {"y": [[-2.5, 0, 125]]}})
SINCE1(10, DEQUANTIZE("")),
SINCE2(13, 19, DEQUANTIZE("<axis: int = 1>")),
SINCE1(21, DEQUANTIZE("<" AXIS_AND_BLOCK ">")),
SINCE4(23, 24, 25, 28, DEQUANTIZE("<" AXIS_AND_BLOCK ", output_dtype: int = 0>")),

SINCE1(1,
       "_QuantizeAndDequantize(x: float32[*S], scale: float32[], zero_point: T[])"
       " -> (y: float32[*S]) where T: " BYTE,
       "Rounds each element to the nearest number that a quantized one can stand for.",
       quant_round_to_steps, .flags = OPH_OP_REPLACES_DEFINITION, .in_place_inputs = 1,
       .definition = "q = QuantizeLinear(x, scale, zero_point)  "
                     "y = DequantizeLinear(q, scale, zero_point)"),

SINCE1(11,
       "DynamicQuantizeLinear(x: float32[*S]) -> (y: uint8[*S], y_scale: float32[], "
       "y_zero_point: uint8[])",
       "Quantizes to 256 levels that span zero and all the elements.", quant_dynamic_quantize),

/* ---- Products ---- */

#define BYTES(name, type, ...) "\"" #name "\": {\"dtype\": \"" #type "\", \"shape\": [" #__VA_ARGS__ "]}"
#define INTEGER_FACTORS BYTES(A, uint8, 2, 3, 5) ", " BYTES(B, int8, 5, 20) ", "                   \
    BYTES(a_zero_point, uint8, ) ", " BYTES(b_zero_point, int8, 20)

SINCE1(10,
       "MatMulInteger(A: T1, B: T2, a_zero_point?: T1, b_zero_point?: T2) -> (Y: int32)"
       " where T1: " BYTE ", T2: " BYTE,
       "Multiplies matrices of bytes exactly, as MatMul does, less their zero points.",
       quant_matmul_integer, quant_matmul_integer_infer, .prepare = quant_matmul_integer_prepare,
       .samples = SAMPLE("", INTEGER_FACTORS)),

SINCE1(1,
       "_ScaledMatMulInteger<" EPILOGUE ">(A: T1, B: T2[?, N], a_zero_point?: T1, "
       "b_zero_point?: T2, scale?: float32[], scales?: float32[N], bias?: float32[N])"
       " -> (Y: float32) where T1: " BYTE ", T2: " BYTE,
       "MatMulInteger, times one scale or one for each column, plus a bias, and an activation.",
       quant_matmul_integer, quant_scaled_matmul_infer, .prepare = quant_matmul_integer_prepare,
       .flags = OPH_OP_REPLACES_DEFINITION, .define = quant_scaled_matmul_define,
       .spellings = quant_scaled_matmul_spellings,
       .samples = SAMPLE("\"activation\": \"Relu\"",
                         INTEGER_FACTORS ", " RANDOM(scales, 20) ", " RANDOM(bias, 20))),

SINCE2(10, 21,
       "QLinearMatMul(a: T1, a_scale: TS, a_zero_point: T1, b: T2, b_scale: TS, b_zero_point: T2, "
       "y_scale: TS, y_zero_point: T3) -> (y: T3)"
       " where TS: " SCALE_TYPE ", T1: " BYTE ", T2: " BYTE ", T3: " BYTE,
       "Multiplies quantized matrices, as MatMul does, and quantizes the result.",
       quant_qlinear_matmul, quant_qlinear_matmul_infer, .prepare = quant_qlinear_matmul_prepare,
       .samples = SAMPLE("", BYTES(a, uint8, 2, 3, 5) ", " BYTES(a_zero_point, uint8, ) ", "
                         BYTES(b, int8, 5, 20) ", " BYTES(b_zero_point, int8, 20) ", "
                         BYTES(y_zero_point, uint8, ) ", " RANDOM(b_scale, 20) ", "
                         "\"a_scale\": 0.5, \"y_scale\": 2")),

#define CONVOLUTION "<" WINDOW("kernel_shape?") ", dilations?: ints, group: int = 1>"
#define IMAGE_AND_FILTERS BYTES(x, uint8, 2, 3, 5, 6) ", " BYTES(w, int8, 8, 3, 3, 3) ", "         \
    BYTES(x_zero_point, uint8, ) ", " BYTES(w_zero_point, int8, 8)

SINCE1(10,
       "ConvInteger" CONVOLUTION "(x: T1, w: T2, x_zero_point?: T1, w_zero_point?: T2)"
       " -> (y: int32) where T1: " BYTE ", T2: " BYTE,
       "Convolves bytes exactly, as Conv does, less their zero points.",
       quant_conv_integer, quant_conv_integer_infer, .prepare = quant_conv_integer_prepare,
       .samples = SAMPLE("\"pads\": [1, 1, 1, 1]", IMAGE_AND_FILTERS)),

SINCE1(10,
       "QLinearConv" CONVOLUTION "(x: T1, x_scale: float32, x_zero_point: T1, w: T2, "
       "w_scale: float32, w_zero_point: T2, y_scale: float32, y_zero_point: T3, B?: int32[?])"
       " -> (y: T3) where T1: " BYTE ", T2: " BYTE ", T3: " BYTE,
       "Convolves a quantized image with quantized filters, as Conv does, and quantizes the result.",
       quant_qlinear_conv, quant_qlinear_conv_infer, .prepare = quant_qlinear_conv_prepare,
       .samples = SAMPLE("\"pads\": [1, 1, 1, 1]",
                         IMAGE_AND_FILTERS ", " BYTES(y_zero_point, uint8, ) ", " RANDOM(B, 8) ", "
                         RANDOM(w_scale, 8) ", \"x_scale\": 0.5, \"y_scale\": 2")),
