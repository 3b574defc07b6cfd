/* The callbacks that ops.inc names. */
#ifndef STD_NN_OPS_H
#define STD_NN_OPS_H

#include "common.h"

typedef oph_code nn_preparer(oph_call *call, int64_t input, const oph_tensor *value);

std_callback nn_matmul, nn_matmul_infer, nn_gemm, nn_gemm_infer;
nn_preparer nn_matmul_prepare, nn_gemm_prepare;

std_callback nn_einsum, nn_einsum_infer;

std_callback nn_conv, nn_conv_infer, nn_conv_transpose, nn_conv_transpose_infer;
nn_preparer nn_conv_prepare;

std_callback nn_max_pool, nn_average_pool, nn_pool_infer;
std_callback nn_global_average_pool, nn_global_max_pool, nn_global_pool_infer;

std_callback nn_resize, nn_resize_infer;

std_callback nn_batch_normalization, nn_batch_normalization_infer, nn_instance_normalization;
std_callback nn_batch_normalization_check; /* of the inputs alone */
std_callback nn_refuse_training;
std_callback nn_layer_normalization, nn_layer_normalization_infer;

std_callback nn_softmax, nn_log_softmax, nn_flat_softmax, nn_flat_log_softmax, nn_softmax_infer;

std_callback nn_rnn, nn_rnn_infer, nn_gru, nn_gru_infer, nn_lstm, nn_lstm_infer;
nn_preparer nn_rnn_prepare, nn_gru_prepare, nn_lstm_prepare;

std_callback nn_linear_attention, nn_linear_attention_infer;

#endif
