/* _FusedConv: activation(BatchNormalization(Conv(X, W, B)) * S + Z), of which any step after the
 * first may be left out. */
#include <math.h>

#include "basic/binary_loops.h"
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

oph_code nn_fused_conv_infer(oph_call *call) {
    std_shape shape;
    STD_TRY(nn_activation_read(call, ACTIVATION, &(simd_activation){0}));
    STD_TRY(nn_conv_shape(call, oph_input_type(call, X), oph_input_type(call, W),
                          oph_input_type(call, B), &shape));
    STD_TRY(check_normalization(call, shape.rank > 1 ? shape.dims[CHANNEL_AXIS] : OPH_DIM_UNKNOWN));
    return nn_epilogue_infer(call, shape, S, INPUTS);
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

/* An infinite factor cannot be applied to a sum's terms one by one. */
static bool is_gain(const oph_tensor *s, const oph_tensor *sums) {
    bool is = nn_varies_only_along(s, sums, CHANNEL_AXIS);
    for (int64_t i = 0, count = oph_count(s); is && i < count; i++) is = isfinite(oph_f32(s)[i]);
    return is;
}

/* Gathers what each filter's sums are multiplied by, and what is added to them. `gain` and `bias`
 * are S and Z, where those are the same all over a filter's planes. */
static oph_code gather_factors(oph_call *call, const oph_tensor *gain, const oph_tensor *bias,
                               simd_epilogue *epilogue) {
    const oph_tensor *const *inputs = call->inputs;
    const bool scales = inputs[SCALE] || gain;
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
        const double factor = gain ? of_filter(gain, i) : 1;
        factors[i] = (float)(scale * factor);
        factors[filters + i] = (float)(shift * factor + (bias ? of_filter(bias, i) : 0));
    }
    epilogue->scale = scales ? factors : NULL;
    epilogue->shift = factors + filters;
    return OPH_OK;
}

oph_code nn_fused_conv(oph_call *call) {
    const oph_tensor *x = oph_input(call, X), *w = oph_input(call, W), *y = oph_output(call, 0);
    const oph_tensor *s = oph_input(call, S), *z = oph_input(call, Z);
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

    /* The epilogue takes the steps in order, as far as it can. */
    const bool takes_s = sums.data == y->data && (!s || is_gain(s, &sums));
    const bool is_bias = takes_s && z && nn_varies_only_along(z, &sums, CHANNEL_AXIS);
    const bool takes_all = takes_s && (!z || is_bias || oph_count(z) == oph_count(y));
    STD_TRY(gather_factors(call, takes_s ? s : NULL, is_bias ? z : NULL, &convolution.epilogue));
    if (takes_all) {
        convolution.epilogue.addend = z && !is_bias ? z->data : NULL;
        convolution.epilogue.activation = activation;
    }
    STD_TRY(nn_convolve_float32(call, &convolution, call->prepared[W]));
    if (takes_all) return OPH_OK;
    const bool multiplies = s && !takes_s;
    if (multiplies) STD_TRY(std_binary_into(call, &std_binary_mul, &sums, s, y));
    return nn_finish_broadcasting(call, multiplies ? y : &sums, Z, INPUTS, activation);
}
