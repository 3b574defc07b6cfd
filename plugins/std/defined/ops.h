/* The callbacks that the tables of this folder name, by the file that defines them. */
#ifndef STD_DEFINED_OPS_H
#define STD_DEFINED_OPS_H

#include "text.h"

typedef oph_code def_writer(oph_call *call, const char **out_definition);

/* attention.c */
std_callback def_attention_infer;
def_writer def_attention;

/* rotary.c */
std_callback def_rotary_embedding_infer;
def_writer def_rotary_embedding;

/* layers.c */
std_callback def_causal_conv_infer, def_lp_pool_infer;
def_writer def_geglu, def_swiglu, def_causal_conv, def_grouped_matmul, def_lp_pool;

/* normalization.c */
std_callback def_rms_normalization_infer, def_group_normalization_infer, def_lrn_infer,
    def_lp_normalization_infer;
def_writer def_rms_normalization, def_group_normalization, def_lrn, def_lp_normalization,
    def_early_batch_normalization;

/* losses.c */
def_writer def_likelihood_loss, def_cross_entropy_loss;

/* tensors.c */
std_callback def_center_crop_pad_infer, def_window_infer;
def_writer def_center_crop_pad, def_compress, def_eye_like, def_early_slice, def_log_sum;

#endif
