/* The gradients of BatchNormalization, in its inference form, and of LayerNormalization. */
#include "ops.h"
#include "terms.h"

enum { X, SCALE, BIAS, MEAN, VARIANCE };
enum { EPSILON, AXIS };

static const oph_tensor *times(grad_work *work, const oph_tensor *like, const oph_tensor *a,
                               const oph_tensor *b, double factor) {
    return grad_make(work, like, &grad_rule_times_a, (grad_terms){.g = a, b, .p = factor});
}

oph_code grad_batch_normalization(oph_call *call) {
    const oph_tensor *x = oph_input(call, X), *gradient = oph_input(call, VARIANCE + 1);
    const std_shape channels = grad_collapsed(x, ~grad_axes(1, 2));
    grad_work state = grad_start(call, gradient), *work = &state;
    const oph_tensor *in[VARIANCE + 1], *out[VARIANCE + 1];
    for (int i = SCALE; i <= VARIANCE; i++) {
        in[i] = grad_view(work, oph_input(call, i), &channels);
        out[i] = grad_view(work, oph_output(call, i), &channels);
    }
    const oph_tensor *inverse =
        grad_make(work, in[SCALE], &grad_rule_inverse_root,
                  (grad_terms){.g = in[VARIANCE], .p = 1, .q = oph_float_attribute(call, EPSILON)});
    const oph_tensor *factor = times(work, inverse, in[SCALE], inverse, 1);
    grad_set(work, oph_output(call, X), &grad_rule_times_b,
             (grad_terms){.g = gradient, .b = factor});
    grad_set(work, out[BIAS], NULL, (grad_terms){.g = gradient});
    grad_set(work, out[MEAN], &grad_rule_times_a, (grad_terms){.g = gradient, factor, .p = -1});
    if (!out[SCALE] && !out[VARIANCE]) return work->code;

    const oph_tensor *sums =
        grad_make(work, inverse, &grad_rule_times_gap, (grad_terms){.g = gradient, x, in[MEAN]});
    const oph_tensor *of_scale = times(work, inverse, sums, inverse, 1);
    grad_set(work, out[SCALE], NULL, (grad_terms){.g = of_scale});
    grad_set(work, out[VARIANCE], &grad_rule_times_a,
             (grad_terms){.g = of_scale, times(work, inverse, factor, inverse, 1), .p = -0.5});
    return work->code;
}

enum { Y_GRAD = BIAS + 1, MEAN_GRAD, INVERSE_GRAD };

/* With n for the normalised X, r for the inverse deviation, t for the gradient times the scale, and
 * means taken over a row, X's gradient is r t - mean(r t) - n mean(r t n). Gradients of the outputs
 * Mean and InvStdDev add to those two means. `share` is one over the length of a row. */
static void set_x(grad_work *work, const oph_tensor *normal, const oph_tensor *inverse,
                  double share) {
    oph_call *call = work->call;
    const oph_tensor *x = oph_input(call, X), *gradient = oph_input(call, Y_GRAD), *row = inverse;
    const oph_tensor *direct =
        times(work, x, times(work, x, gradient, oph_input(call, SCALE), 1), inverse, 1);
    const oph_tensor *shift = grad_make(work, row, NULL, (grad_terms){.g = direct});
    const oph_tensor *slope = times(work, row, direct, normal, 1);
    if (oph_input(call, MEAN_GRAD))
        shift = grad_make(work, row, &grad_rule_minus,
                          (grad_terms){.g = shift, oph_input(call, MEAN_GRAD)});
    if (oph_input(call, INVERSE_GRAD)) {
        const grad_terms terms = {.g = slope,
                                  oph_input(call, INVERSE_GRAD),
                                  times(work, row, inverse, inverse, 1),
                                  .p = 1};
        slope = grad_make(work, row, &grad_rule_add_product, terms);
    }
    const oph_tensor *of_means =
        grad_make(work, x, &grad_rule_add_product, (grad_terms){.g = shift, normal, slope, .p = 1});
    const oph_tensor one = {.data = &(float){1}, .dtype = OPH_FLOAT32};
    grad_set(work, oph_output(call, X), &grad_rule_add_product,
             (grad_terms){.g = direct, of_means, &one, .p = -share});
}

oph_code grad_layer_normalization(oph_call *call) {
    const oph_tensor *x = oph_input(call, X), *gradient = oph_input(call, Y_GRAD);
    const int32_t axis = std_front_axis(oph_int_attribute(call, AXIS), x->rank);
    const std_shape kept = grad_collapsed(x, grad_axes(axis, x->rank));
    const double share = 1 / (double)std_max(std_product(x->shape, axis, x->rank), 1);
    grad_work state = grad_start(call, gradient), *work = &state;
    const oph_tensor *row = grad_view(work, x, &kept);

    const oph_tensor *mean =
        grad_make(work, row, &grad_rule_scaled, (grad_terms){.g = x, .p = share});
    const oph_tensor *centred = grad_make(work, x, &grad_rule_minus, (grad_terms){.g = x, mean});
    const grad_terms variance = {.g = times(work, row, centred, centred, 1),
                                 .p = share,
                                 .q = oph_float_attribute(call, EPSILON)};
    const oph_tensor *inverse = grad_make(work, row, &grad_rule_inverse_root, variance);
    const oph_tensor *normal = times(work, x, centred, inverse, 1);
    grad_set(work, oph_output(call, SCALE), &grad_rule_times_b,
             (grad_terms){.g = gradient, .b = normal});
    if (oph_input(call, BIAS))
        grad_set(work, oph_output(call, BIAS), NULL, (grad_terms){.g = gradient});
    if (oph_output(call, X)) set_x(work, normal, inverse, share);
    return work->code;
}
