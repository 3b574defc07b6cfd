/* The callbacks of the quantized ops, which ops.inc lists. */
#ifndef STD_QUANTIZED_OPS_H
#define STD_QUANTIZED_OPS_H

#include "common.h"

typedef oph_code quant_prepare(oph_call *call, int64_t input, const oph_tensor *value);

/* linear.c */
std_callback quant_quantize, quant_quantize_infer;
std_callback quant_dequantize, quant_dequantize_infer;
std_callback quant_round_to_steps, quant_dynamic_quantize;

/* matmul.c. MatMulInteger's kernel also serves the op that scales its result. */
std_callback quant_matmul_integer, quant_matmul_integer_infer, quant_scaled_matmul_infer;
std_callback quant_qlinear_matmul, quant_qlinear_matmul_infer;
oph_code quant_scaled_matmul_define(oph_call *call, const char **out_definition);
extern const char *const quant_scaled_matmul_spellings[];
quant_prepare quant_matmul_integer_prepare, quant_qlinear_matmul_prepare;

/* conv.c */
std_callback quant_conv_integer, quant_conv_integer_infer;
std_callback quant_qlinear_conv, quant_qlinear_conv_infer;
quant_prepare quant_conv_integer_prepare, quant_qlinear_conv_prepare;

#endif
