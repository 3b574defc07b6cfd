/* The callbacks that ops.inc names, by the file that defines them. */
#ifndef STD_GRAD_OPS_H
#define STD_GRAD_OPS_H

#include "../../shared/gradient_ops.h"
#include "nn/ops.h"
#include "rules.h"

/* infer.c: checks the arguments with the forward op's shape function, and that each gradient that
 * is asked for has its input. */
std_callback grad_infer;

/* elementwise.c */
std_callback grad_unary, grad_zero, grad_gelu, grad_clip, grad_binary, grad_mod, grad_where,
    grad_sum, grad_mean, grad_extreme;

/* reductions.c */
std_callback grad_reduce_sum, grad_reduce_mean, grad_reduce_by_rule, grad_reduce_extreme,
    grad_reduce_prod, grad_cum_sum, grad_global_average_pool, grad_softmax, grad_flat_softmax,
    grad_log_softmax, grad_flat_log_softmax;

/* movement.c */
std_callback grad_reshape_infer, grad_transpose, grad_expand, grad_concat;

/* indexing.c */
std_callback grad_gather, grad_gather_elements, grad_gather_nd, grad_traced, grad_pad,
    grad_scatter_elements, grad_scatter_nd;

/* products.c */
std_callback grad_matmul, grad_gemm;
nn_preparer grad_matmul_prepare, grad_gemm_prepare;

/* windows.c */
std_callback grad_conv, grad_average_pool, grad_max_pool;

/* normalization.c */
std_callback grad_batch_normalization, grad_layer_normalization;

/* lstm.c */
std_callback grad_lstm, grad_lstm_infer;

#endif
