/* _FusedConv: activation(BatchNormalization(Conv(X, W, B)) * S + Z), of which any step after the
 * first may be left out. */
#include <math.h>

#include "conv.h"
#include "epilogue.h"

enum { X, W, B, SCALE, SHIFT, MEAN, VARIANCE, S, Z, INPUTS };
enum { EPSILON = NN_CONV_GROUP + 1, MOMENTUM, ACTIVATION };
enum { CHANNEL_AXIS = 1 };

static oph_code check_normalization(oph_call *call, oph_dim filters) {
    const oph_type *scale = oph_input_type(call, SCALE);
    bool fits = !scale || scale->rank != 1 || !std_dims_differ(scale->dims[0], filters);
    for (int64_t i = SHIFT; i <= VARIANCE; i++) fits &= !scale == !oph_input_type(call, i);
    if (fits) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "\"scale\", \"shift\", \"mean\" and \"variance\" must all be absent, or all "
                    "have an element for each filter");
}

/* Where the sizes are not known to fit, this keeps a model's Mul from being matched. */
static oph_code check_factor(oph_call *call, const std_shape *shape) {
    const oph_type *factor = oph_input_type(call, S);
    if (!factor) return OPH_OK;
    bool fits = factor->rank != OPH_RANK_UNKNOWN && factor->rank <= shape->rank;
    for (int32_t i = 0; fits && i < factor->rank; i++) {
        const bool is_channel = shape->rank - factor->rank + i == CHANNEL_AXIS;
        fits = factor->dims[i] == 1 || (is_channel && oph_dim_is_known(factor->dims[i]) &&
                                        factor->dims[i] == shape->dims[CHANNEL_AXIS]);
    }
    if (fits) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "\"S\" must be known to have one element, or one for each filter; use Mul");
}

oph_code nn_fused_conv_infer(oph_call *call) {
    std_shape shape;
    STD_TRY(nn_activation_read(call, ACTIVATION, &(simd_activation){0}));
    STD_TRY(nn_conv_shape(call, oph_input_type(call, X), oph_input_type(call, W),
                          oph_input_type(call, B), &shape));
    STD_TRY(check_normalization(call, shape.rank > 1 ? shape.dims[CHANNEL_AXIS] : OPH_DIM_UNKNOWN));
    STD_TRY(check_factor(call, &shape));
    return nn_epilogue_infer(call, shape, Z, INPUTS);
}

oph_code nn_fused_conv_define(oph_call *call, const char **out_definition) {
    const char *const steps[] = {
        NN_CONV_NODE("c"),
        oph_input_type(call, SCALE) ? NN_NORMALIZATION_NODE("n", "c") : "n = Identity(c) ",
        oph_input_type(call, S) ? NN_MUL_NODE("p", "n", "S") : "p = Identity(n) ",
        oph_input_type(call, Z) ? NN_ADD_NODE("sum", "p", "Z") : "sum = Identity(p) "};
    return nn_epilogue_define(call, ACTIVATION, steps, sizeof steps / sizeof *steps,
                              out_definition);
}

static double of_filter(const oph_tensor *tensor, int64_t filter) {
    return oph_f32(tensor)[oph_count(tensor) == 1 ? 0 : filter];
}

/* Gathers what each filter's sums are multiplied by, and what is added to them. `bias` is Z, if
 * that is the same all over a plane. */
static oph_code gather_factors(oph_call *call, const oph_tensor *bias, simd_epilogue *epilogue) {
    const oph_tensor *const *inputs = call->inputs;
    const bool scales = inputs[SCALE] || inputs[S];
    epilogue->shift = inputs[B] ? oph_f32(inputs[B]) : NULL;
    if (!scales && !bias) return OPH_OK;
    const int64_t filters = inputs[W]->shape[0];
    float *factors = nn_scratch(call, OPH_FLOAT32, 2, filters);
    if (!factors) return OPH_FAILED;
    for (int64_t i = 0; i < filters; i++) {
        double scale = 1, shift = inputs[B] ? oph_f32(inputs[B])[i] : 0;
        if (inputs[SCALE]) {
            const double variance = oph_f32(inputs[VARIANCE])[i];
            scale = oph_f32(inputs[SCALE])[i] / sqrt(variance + oph_float_attribute(call, EPSILON));
            shift = (shift - oph_f32(inputs[MEAN])[i]) * scale + oph_f32(inputs[SHIFT])[i];
        }
        const double factor = inputs[S] ? of_filter(inputs[S], i) : 1;
        factors[i] = (float)(scale * factor);
        factors[filters + i] = (float)(shift * factor + (bias ? of_filter(bias, i) : 0));
    }
    epilogue->scale = scales ? factors : NULL;
    epilogue->shift = factors + filters;
    return OPH_OK;
}

oph_code nn_fused_conv(oph_call *call) {
    const oph_tensor *x = oph_input(call, X), *w = oph_input(call, W), *z = oph_input(call, Z);
    const oph_tensor *y = oph_output(call, 0);
    if (oph_count(y) == 0) return OPH_OK;
    nn_convolution convolution;
    simd_activation activation;
    oph_tensor sums;
    STD_TRY(nn_convolution_read(call, x, w, &convolution));
    STD_TRY(nn_activation_read(call, ACTIVATION, &activation));
    std_shape shape = {x->rank, {x->shape[0], w->shape[0]}};
    for (int32_t i = 2; i < x->rank; i++) shape.dims[i] = convolution.window.axes[i - 2].output;
    STD_TRY(nn_draft_sums(call, &shape, &sums));
    convolution.x = x->data;
    convolution.weights = w->data;
    convolution.y = sums.data;

    const bool fills = sums.data == y->data;
    const bool is_bias = fills && z && nn_varies_only_along(z, &sums, CHANNEL_AXIS);
    const bool is_residual = fills && z && !is_bias && oph_count(z) == oph_count(y);
    const bool broadcasts = z && !is_bias && !is_residual;
    STD_TRY(gather_factors(call, is_bias ? z : NULL, &convolution.epilogue));
    if (is_residual) convolution.epilogue.addend = z->data;
    if (!broadcasts) convolution.epilogue.activation = activation;
    STD_TRY(nn_convolve_float32(call, &convolution, call->prepared[W]));
    return broadcasts ? nn_finish_broadcasting(call, &sums, Z, INPUTS, activation) : OPH_OK;
}
