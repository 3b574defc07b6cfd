/* A fused gated linear layer and its gradient: with [a, b] = x weights + bias, split in two along
 * the columns, y = a * sigmoid(beta * b). Constant weights are transposed once. */
#include <inttypes.h>
#include <math.h>

#include <ophost/plugin.h>

enum {
    none,
    packed_stride,
    assumes_prepared,
    tail_dropped,
    assumes_bias,
    exp_overflow,
    halves_unknown_size,
    bias_grad_not_cleared,
    last_row_only,
    beta_forgotten,
    assumes_x_grad
};
#ifndef BUG
#define BUG none
#endif

struct layer {
    int64_t rows, depth, half;
    float beta;
    const float *x, *weights, *bias;
    const float *packed; /* the weights as [2 * half, depth], or NULL */
    float *y;
};

static struct layer read_layer(oph_call *call, int64_t bias_input) {
    const oph_tensor *x = oph_input(call, 0), *weights = oph_input(call, 1);
    const oph_tensor *bias = oph_input(call, bias_input);
    return (struct layer){
        .rows = x->shape[0],
        .depth = x->shape[1],
        .half = weights->shape[1] / 2,
        .beta = oph_float_attribute(call, 0),
        .x = oph_f32(x),
        .weights = oph_f32(weights),
        .bias = BUG == assumes_bias || bias ? oph_f32(bias) : NULL,
    };
}

static float sigmoid(float x) {
    return BUG == exp_overflow ? expf(x) / (1 + expf(x)) : 1 / (1 + expf(-x));
}

static float dot(const float *x, const float *w, int64_t stride, int64_t count) {
    float sums[4] = {0};
    int64_t k = 0;
    for (; k + 4 <= count; k += 4)
        for (int j = 0; j < 4; j++) sums[j] += x[k + j] * w[(k + j) * stride];
    for (; BUG != tail_dropped && k < count; k++) sums[0] += x[k] * w[k * stride];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

static float project(const struct layer *layer, int64_t row, int64_t column) {
    const float bias = layer->bias ? layer->bias[column] : 0;
    if (!layer->depth) return bias;
    const float *x = layer->x + row * layer->depth;
    if (layer->packed) return bias + dot(x, layer->packed + column * layer->depth, 1, layer->depth);
    return bias + dot(x, layer->weights + column, 2 * layer->half, layer->depth);
}

static oph_code pack_weights(oph_call *call, int64_t input, const oph_tensor *value) {
    if (input != 1 || !oph_count(value)) return OPH_OK;
    const int64_t depth = value->shape[0], width = value->shape[1];
    float *packed = oph_allocate_prepared(call, oph_bytes(value));
    if (!packed) return OPH_OUT_OF_MEMORY;
    for (int64_t k = 0; k < depth; k++)
        for (int64_t j = 0; j < width; j++)
            packed[j * (BUG == packed_stride ? width : depth) + k] = oph_f32(value)[k * width + j];
    return OPH_OK;
}

static oph_code require_even_width(oph_call *call) {
    const oph_dim width = oph_input_type(call, 1)->dims[1];
    if (!oph_dim_is_known(width) || width % 2 == 0) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT, "%" PRId64 " columns cannot be split in two",
                    width);
}

static oph_code infer_gated(oph_call *call) {
    const oph_code code = require_even_width(call);
    if (code) return code;
    const oph_dim width = oph_input_type(call, 1)->dims[1];
    const int known = BUG == halves_unknown_size || oph_dim_is_known(width);
    const oph_dim dims[2] = {oph_input_type(call, 0)->dims[0], known ? width / 2 : OPH_DIM_UNKNOWN};
    return oph_set_output_shape(call, 0, 2, dims);
}

static void gate_rows(void *context, int64_t begin, int64_t end, int64_t worker) {
    const struct layer *layer = context;
    (void)worker;
    for (int64_t row = begin; row < end; row++)
        for (int64_t j = 0; j < layer->half; j++)
            layer->y[row * layer->half + j] =
                project(layer, row, j) *
                sigmoid(layer->beta * project(layer, row, layer->half + j));
}

static oph_code gated(oph_call *call) {
    struct layer layer = read_layer(call, 2);
    layer.packed = call->prepared[1];
    if (BUG == assumes_prepared) layer.weights = layer.packed;
    layer.y = oph_f32(oph_output(call, 0));
    if (layer.half) oph_parallel_for(call, layer.rows, 8, gate_rows, &layer);
    return OPH_OK;
}

/* The elements of an optional output, or NULL. */
static float *wanted(oph_call *call, int64_t output, int clear) {
    const oph_tensor *tensor = oph_output(call, output);
    if (!tensor && !(BUG == assumes_x_grad && output == 0)) return NULL;
    for (int64_t i = 0; clear && i < oph_count(tensor); i++) oph_f32(tensor)[i] = 0;
    return oph_f32(tensor);
}

struct gradients {
    float *x, *weights, *bias;
};

/* Passes on the gradient of one element of x weights + bias. */
static void spread(const struct layer *layer, int64_t row, int64_t column, float gradient,
                   const struct gradients *out) {
    if (out->bias) out->bias[column] += gradient;
    for (int64_t k = 0; k < layer->depth; k++) {
        const int64_t at_x = row * layer->depth + k, at_weight = k * 2 * layer->half + column;
        if (out->x) out->x[at_x] += gradient * layer->weights[at_weight];
        if (!out->weights) continue;
        if (BUG == last_row_only) out->weights[at_weight] = 0;
        out->weights[at_weight] += gradient * layer->x[at_x];
    }
}

static oph_code gated_grad(oph_call *call) {
    const struct layer layer = read_layer(call, 3);
    const oph_tensor *y_grad = oph_input(call, 2);
    if (y_grad->shape[1] != layer.half)
        return oph_fail(call, OPH_INVALID_ARGUMENT, "\"y_grad\" must have %" PRId64 " columns",
                        layer.half);
    const struct gradients out = {wanted(call, 0, 1), wanted(call, 1, 1),
                                  wanted(call, 2, BUG != bias_grad_not_cleared)};
    for (int64_t i = 0; i < oph_count(y_grad); i++) {
        const int64_t row = i / layer.half, j = i % layer.half;
        const float gate = sigmoid(layer.beta * project(&layer, row, layer.half + j));
        const float slope = gate * (1 - gate) * (BUG == beta_forgotten ? 1 : layer.beta);
        const float incoming = oph_f32(y_grad)[i];
        spread(&layer, row, j, incoming * gate, &out);
        spread(&layer, row, layer.half + j, incoming * project(&layer, row, j) * slope, &out);
    }
    return OPH_OK;
}

static const oph_op gated_op = {
    .size = sizeof(oph_op),
    .signature = "Gated<beta: float = 1>(x: float32[N, K], weights: float32[K, M],"
                 " bias?: float32[M]) -> (y: float32[N, ?])",
    .doc = "Projects `x`, and gates the first half of the columns with the second.",
    .compute = gated,
    .infer = infer_gated,
    .prepare = pack_weights,
    .gradient = "GatedGrad",
    .samples = "[{\"inputs\": {\"x\": [[0.5, -1], [2, 0.25]], \"bias\": [0.1, -0.2],"
               "              \"weights\": [[1, 0.5], [-0.5, 0.75]]}}]",
};

static const oph_op gated_grad_op = {
    .size = sizeof(oph_op),
    .signature = "GatedGrad<beta: float = 1>(x: float32[N, K], weights: float32[K, M],"
                 " y_grad: float32[N, ?], bias?: float32[M]) -> (x_grad?: float32[N, K],"
                 " weights_grad?: float32[K, M], bias_grad?: float32[M])",
    .doc = "The gradient of Gated.",
    .compute = gated_grad,
    .infer = require_even_width,
    .samples = "[{\"inputs\": {\"x\": [[0.5, -1]], \"weights\": [[1, 0.5], [-0.5, 0.75]],"
               "              \"y_grad\": [[1]]}}]",
};

OPH_PLUGIN("gated", &gated_op, &gated_grad_op)
