/* The rows of this folder's ops; plugin.c gives their form. No model file names them. */

SINCE1(1, "_Silu(X: float32[*S]) -> (Y: float32[*S])", "x times the Sigmoid of x.", fused_silu,
       SPELLINGS(silu_spellings), IN_PLACE(1)),

SINCE1(1,
       "_LayerNorm<epsilon: float = 1e-5>(X: float32[*S, D], Scale?: float32[D], B?: float32[D]) "
       "-> (Y: float32[*S, D])",
       "LayerNormalization along the last axis.", fused_layer_norm,
       SPELLINGS(layer_norm_spellings), IN_PLACE(1)),

SINCE1(1,
       "_RmsNorm<epsilon: float = 1e-5>(X: float32[*S, D], Scale?: float32[D]) "
       "-> (Y: float32[*S, D])",
       "RMSNormalization along the last axis.", fused_rms_norm, SPELLINGS(rms_norm_spellings),
       IN_PLACE(1)),

#define ATTENTION_SAMPLE(attributes, mask)                                                         \
    "{\"attributes\": {" attributes "}, \"inputs\": {" RANDOM(Q, 2, 1, 2, 9, 20) ", "              \
    RANDOM(K, 1, 2, 1, 20, 20) ", " RANDOM(V, 20, 7) mask "}}"
SINCE1(1,
       "_Attention<scale: float = 1.0, key_scale: float = 1.0, divisor: float = 1.0, "
       "transposed: int = 0, zeroed: int = 0>(Q: float32[*A, ?, ?], K: float32[*B, ?, ?], "
       "V: float32[*C, ?, ?], Mask?: float32[*M]) -> (Y: float32)",
       "Softmax(Q K * scale * key_scale / divisor + Mask) V, where K may be `transposed` first. "
       "With `zeroed` 1, a row whose scores are all -inf has weights of zero; with 2, any row of "
       "NaN has.",
       fused_attention, fused_attention_infer, SPELLINGS(attention_spellings),
       .samples = "[" ATTENTION_SAMPLE("", "") ", "
                  ATTENTION_SAMPLE("\"scale\": 0.5", ", " RANDOM(Mask, 2, 1, 20)) ", "
                  ATTENTION_SAMPLE("\"divisor\": 3", ", " RANDOM(Mask, 9, 1)) ", "
                  ATTENTION_SAMPLE("\"key_scale\": 2, \"transposed\": 1, \"zeroed\": 1",
                                   ", " RANDOM(Mask, 9, 20)) "]"),
