/* The ops that stand for several nodes of a model, and the ways in which exporters spell them. */
#ifndef STD_FUSED_OPS_H
#define STD_FUSED_OPS_H

#include <ophost/plugin.h>

oph_code fused_silu(oph_call *call);
oph_code fused_layer_norm(oph_call *call);
oph_code fused_rms_norm(oph_call *call);
oph_code fused_attention(oph_call *call);
oph_code fused_attention_infer(oph_call *call);

extern const char *const gelu_spellings[];
extern const char *const hard_swish_spellings[];
extern const char *const silu_spellings[];
extern const char *const layer_norm_spellings[];
extern const char *const rms_norm_spellings[];
extern const char *const attention_spellings[];

/* In a row: the op replaces these. */
#define SPELLINGS(list) .flags = OPH_OP_REPLACES_DEFINITION, .spellings = (list)

#endif
