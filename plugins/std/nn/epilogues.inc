/* The rows of the ops that take the place of a Conv or a product and the nodes after it. */

/* The spellings that begin with `STEPS(y)`, which make the value `y`, and go on to an activation, or
 * to a sum with `addend`, or to both. */
#define WITH_EPILOGUES(STEPS, addend)                                                              \
    NN_ACTIVATIONS(NN_ACTIVATED, "t", STEPS("t"))                                                     \
    NN_ACTIVATIONS(NN_ACTIVATED, "u", STEPS("t") NN_ADD_NODE("u", "t", addend))                    \
    STEPS("t") NN_ADD_NODE("Y", "t", addend)

#define NORMALIZED(y) NN_CONV_NODE("c") NN_NORMALIZATION_NODE(y, "c")
#define SCALED(y) NN_CONV_NODE("c") NN_MUL_NODE(y, "c", "S")
#define NORMALIZED_AND_SCALED(y) NORMALIZED("n") NN_MUL_NODE(y, "n", "S")
#define BIASED(y) NN_MATMUL_NODE("p") NN_ADD_NODE(y, "p", "C")

#define EPILOGUE "activation: string = \"\", alpha: float = 0.0, beta: float = 0.0"

SINCE1(1,
       "_FusedConv<" WINDOW("kernel_shape?") ", dilations?: ints, group: int = 1, "
       "epsilon: float = 1e-5, momentum: float = 0.9, " EPILOGUE ">(X: float32, W: float32, "
       "B?: float32[?], scale?: float32[F], shift?: float32[F], mean?: float32[F], "
       "variance?: float32[F], S?: float32, Z?: float32) -> (Y: float32)",
       "A Conv, and any of these after it: BatchNormalization, a Mul by S, an Add of Z, and an "
       "activation.",
       nn_fused_conv, nn_fused_conv_infer, .prepare = nn_conv_prepare,
       .define = nn_fused_conv_define, .flags = OPH_OP_REPLACES_DEFINITION,
       .spellings = (const char *const[]){
           WITH_EPILOGUES(NN_CONV_NODE, "Z"),
           WITH_EPILOGUES(NORMALIZED, "Z"), NORMALIZED("Y"),
           WITH_EPILOGUES(SCALED, "Z"), SCALED("Y"),
           WITH_EPILOGUES(NORMALIZED_AND_SCALED, "Z"), NULL},
       .samples = SAMPLE("\"pads\": [1, 1, 1, 1], \"activation\": \"HardSwish\"",
                         RANDOM(X, 2, 3, 5, 6) ", " RANDOM(W, 2, 3, 3, 3) ", " RANDOM(B, 2) ", "
                         "\"scale\": [1, 2], \"shift\": [0, 1], \"mean\": [1, -1], "
                         "\"variance\": [1, 4], " RANDOM(S, 2, 1, 1) ", " RANDOM(Z, 2, 2, 5, 6))),

SINCE1(1,
       "_FusedMatMul<transB: int = 0, " EPILOGUE ">(A: float32, B: float32[?, ?], C?: float32, "
       "Z?: float32) -> (Y: float32)",
       "A MatMul or Gemm by one matrix, and any of these after it: an Add of C, an Add of Z, and an "
       "activation.",
       nn_fused_matmul, nn_fused_matmul_infer, .prepare = nn_fused_matmul_prepare,
       .define = nn_fused_matmul_define, .flags = OPH_OP_REPLACES_DEFINITION,
       .spellings = (const char *const[]){
           WITH_EPILOGUES(NN_MATMUL_NODE, "C"), BIASED("t") NN_ADD_NODE("Y", "t", "Z"),
           WITH_EPILOGUES(NN_GEMM_NODE, "Z"), NULL},
       .samples = SAMPLE("\"activation\": \"Gelu\"", RANDOM(A, 2, 3, 5) ", " RANDOM(B, 5, 20) ", "
                         RANDOM(C, 20) ", " RANDOM(Z, 2, 3, 20))),
