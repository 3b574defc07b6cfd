/* The names that ONNX Runtime has for ops of its own.
 *
 * Many of its graph optimizations go by a node's op name and never look at its domain. They would
 * fuse or fold a plugin's op as its namesake, or abort on an input that it lacks. */
#include "names.h"

#include <string.h>

/* The ops of ONNX 1.24 and ONNX Runtime 1.32, in any domain. Each has a space on both sides. */
static const char own_names[] =
    " Abs Acos Acosh Adagrad Adam Add Affine AffineGrid And ArgMax ArgMin ArrayFeatureExtractor"
    " Asin Asinh Atan Atanh Attention AttnLSTM AveragePool BatchNormalization BeamSearch Bernoulli"
    " BiasAdd BiasDropout BiasGelu BiasSoftmax BiasSplitGelu BifurcationDetector Binarizer BitCast"
    " BitShift BitmaskBiasDropout BitmaskDropout BitwiseAnd BitwiseNot BitwiseOr BitwiseXor"
    " BlackmanWindow BranchwiseRMSNorm CDist Cast CastLike CastMap CategoryMapper"
    " CausalConvWithState Ceil Celu CenterCropPad Clip Col2Im ComplexMul ComplexMulConj Compress"
    " Concat ConcatFromSequence Constant ConstantOfShape Conv ConvInteger ConvStateReplay"
    " ConvTranspose ConvTransposeWithDynamicPads Cos Cosh Crop CropAndResize CumProd CumSum DFT"
    " DecoderAttention DecoderMaskedMultiHeadAttention DecoderMaskedSelfAttention DeformConv"
    " DepthToSpace DequantizeBFP DequantizeLinear DequantizePacked DequantizeWithOrder Det"
    " DictVectorizer DisentangledAttention_TRT Div Dropout DynamicQuantizeLSTM"
    " DynamicQuantizeLinear DynamicQuantizeMatMul DynamicSlice DynamicSparseAttention"
    " DynamicTimeWarping EPContext EfficientNMS_TRT Einsum Elu EmbedLayerNormalization EngramGate"
    " Equal Erf Exp Expand ExpandDims Expm1 EyeLike FastGelu FeatureVectorizer Flatten"
    " FlexAttention Floor FusedConv FusedGemm FusedMatMul FusedMatMulActivation GRU GRUUnit"
    " GatedAdd GatedDeltaNet GatedDeltaNetStateReplay GatedRMSNorm GatedRelativePositionBias Gather"
    " GatherBlockQuantized GatherElements GatherND GatherPacked GeGLU Gelu Gemm GemmFastGelu"
    " GemmFloat8 GemmaRotaryEmbedding GivenTensorFill GlobalAveragePool GlobalLpPool GlobalMaxPool"
    " Gradient Greater GreaterOrEqual GreedySearch GridSample GroupNorm GroupNormalization"
    " GroupQueryAttention GroupedMatMul HammingWindow HannWindow HardSigmoid HardSwish Hardmax"
    " HyperConnectionLowRankMix HyperConnectionPostMix HyperConnectionPreMix Identity If"
    " ImageDecoder ImageScaler Imputer InstanceNormalization Inverse Irfft IsAllFinite IsInf IsNaN"
    " LRN LSTM LabelEncoder LayerNormalization LeakyRelu Less LessOrEqual LinearAttention"
    " LinearAttentionGate LinearClassifier LinearRegressor Log Log1p LogCumSumExp LogSoftmax"
    " LongformerAttention Loop LpNormalization LpPool MRotaryEmbedding Mamba2Verify MatMul"
    " MatMulBlockQuantizedFp4Weight MatMulBlockQuantizedFp8Weight MatMulBnb4 MatMulFpQ4"
    " MatMulInteger MatMulInteger16 MatMulIntegerToFloat MatMulNBits MatMulNBitsMlp"
    " MatMulNBitsQLoRA MatMulNBitsQkv MatMulPacked Max MaxPool MaxRoiPool MaxUnpool MaxpoolWithMask"
    " Mean MeanVarianceNormalization MelWeightMatrix MemcpyFromHost MemcpyToHost Min Mish MoE"
    " MoEGroupRouter MoEPacked Mod Momentum Mul MulInteger MultiHeadAttention"
    " MultilevelCropAndResize_TRT Multinomial MurmurHash3 NGramHashMapping NGramRepeatBlock Neg"
    " NegativeLogLikelihoodLoss NhwcConv NhwcFusedConv NhwcMaxPool NonMaxSuppression NonZero"
    " Normalizer Not OneHot OneHotEncoder Optional OptionalGetElement OptionalHasElement Or PRelu"
    " Pack PackedAttention PackedMultiHeadAttention PackedSparseAttentionIndexer"
    " PackedSparseAttentionIndexerMerge Pad PagedAttention ParametricSoftplus Pow"
    " PyramidROIAlign_TRT QAttention QEmbedLayerNormalization QGemm QLinearAdd QLinearAveragePool"
    " QLinearConcat QLinearConv QLinearConvTranspose QLinearGlobalAveragePool QLinearLeakyRelu"
    " QLinearMatMul QLinearMul QLinearReduceMean QLinearSigmoid QLinearSoftmax QLinearWhere QMoE"
    " QOrderedAttention QOrderedGelu QOrderedLayerNormalization QOrderedLongformerAttention"
    " QOrderedMatMul QuantizeBFP QuantizeLinear QuantizeWithOrder QuickGelu RMSNormRotary"
    " RMSNormalization RNN RandomNormal RandomNormalLike RandomUniform RandomUniformLike Range"
    " Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin"
    " ReduceProd ReduceSum ReduceSumInteger ReduceSumSquare RegexFullMatch RelativePositionBias"
    " Relu RemovePadding ReorderInput ReorderOutput Reshape Resize RestorePadding ReverseSequence"
    " Rfft RoiAlign RotaryEmbedding Round RouterGateUpProj STFT SVMClassifier SVMRegressor SampleOp"
    " Sampling Scale ScaledSiLU ScaledTanh Scaler Scan Scatter ScatterElements ScatterND Selu"
    " SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength"
    " SequenceMap Shape Shrink Sigmoid Sign SimplifiedLayerNormalization Sin Sinh Size"
    " SkipGroupNorm SkipLayerNormalization SkipSimplifiedLayerNormalization Slice Snpe Softmax"
    " SoftmaxCrossEntropyLoss Softplus Softsign SpaceToDepth SparseAttention SparseAttentionIndexer"
    " SparsePagedAttention SparseToDenseMatMul SpeculativePrefixCommit Split SplitToSequence Sqrt"
    " Squeeze StringConcat StringNormalizer StringSplit Sub Sum SwiGLU Swish Tan Tanh TensorScatter"
    " TfIdfVectorizer ThresholdedRelu Tile Tokenizer TopK TorchEmbedding Transpose TransposeMatMul"
    " TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor Trilu UnfoldTensor Unique Unpack"
    " Unsqueeze Upsample VarlenCausalConvWithState VarlenNGramHashMapping Where WhisperBeamSearch"
    " WordConvEmbedding Xor ZipMap"
    " ";

/* Even with optimizations off, it makes an initializer of a Constant and merges two Casts. And it
 * reads this many inputs of the others, whether they are there or not, to work out shapes. */
static const struct {
    const char *names;
    int64_t inputs;
} always_read[] = {
    {" Cast Constant ", INT64_MAX},
    {" Add Div Gather Mul Sub ", 2},
    {" Size Squeeze Unsqueeze ", 1},
};

static bool has_word(const char *words, const char *word) {
    size_t length = strlen(word);
    for (const char *found = words; (found = strstr(found + 1, word));)
        if (found[-1] == ' ' && found[length] == ' ') return true;
    return false;
}

/* The fewest inputs that a node of the op can have. */
static int64_t count_required(const oph_op_info *op) {
    int64_t count = op->input_count;
    while (count && op->inputs[count - 1]->flags & OPH_ARGUMENT_OPTIONAL) count--;
    return count;
}

enum name_clash oph_onnxruntime_name_clash(const oph_op_info *op) {
    for (size_t i = 0; i < sizeof always_read / sizeof *always_read; i++)
        if (has_word(always_read[i].names, op->name) && count_required(op) < always_read[i].inputs)
            return CLASH_ALWAYS;
    return has_word(own_names, op->name) ? CLASH_IF_OPTIMIZED : CLASH_NEVER;
}
