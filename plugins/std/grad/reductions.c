/* The gradients of the ops that work along axes: the Reduce ops, CumSum and the softmaxes. */
#include "basic/ops.h"
#include "basic/reduce_loops.h"
#include "ops.h"
#include "terms.h"

/* ---- The Reduce ops ---- */

/* The gradient and the forward output are seen with the reduced axes kept. */
typedef struct reduction {
    grad_work work;
    uint64_t axes;
    std_shape kept;
    const oph_tensor *data, *gradient, *result;
    const oph_tensor *reduced; /* or NULL */
} reduction;

static oph_code start(oph_call *call, reduction *self) {
    const int64_t first = std_input_count(call);
    *self = (reduction){.work = grad_start(call, oph_input(call, first)),
                        .data = oph_input(call, 0),
                        .result = oph_output(call, 0)};
    STD_TRY(std_reduced_axes(call, &self->axes));
    self->kept = grad_collapsed(self->data, self->axes);
    self->gradient = grad_view(&self->work, oph_input(call, first), &self->kept);
    if (call->input_count > first + 1)
        self->reduced = grad_view(&self->work, oph_input(call, first + 1), &self->kept);
    return self->work.code;
}

oph_code grad_reduce_sum(oph_call *call) {
    reduction self;
    STD_TRY(start(call, &self));
    grad_set(&self.work, self.result, NULL, (grad_terms){.g = self.gradient});
    return self.work.code;
}

static oph_code spread_evenly(grad_work *work, const oph_tensor *gradient,
                              const oph_tensor *result) {
    if (oph_count(result) == 0) return OPH_OK;
    const double share = (double)oph_count(gradient) / (double)oph_count(result);
    gradient =
        grad_make(work, gradient, &grad_rule_scaled, (grad_terms){.g = gradient, .p = share});
    grad_set(work, result, NULL, (grad_terms){.g = gradient});
    return work->code;
}

oph_code grad_reduce_mean(oph_call *call) {
    reduction self;
    STD_TRY(start(call, &self));
    return spread_evenly(&self.work, self.gradient, self.result);
}

oph_code grad_global_average_pool(oph_call *call) {
    grad_work work = grad_start(call, oph_input(call, 1));
    return spread_evenly(&work, oph_input(call, 1), oph_output(call, 0));
}

oph_code grad_reduce_by_rule(oph_call *call) {
    reduction self;
    STD_TRY(start(call, &self));
    grad_set(&self.work, self.result, std_gradient_of(call)->rules[0],
             (grad_terms){.g = self.gradient, self.data, self.reduced});
    return self.work.code;
}

/* Elements that tie share the gradient equally. */
oph_code grad_reduce_extreme(oph_call *call) {
    reduction self;
    STD_TRY(start(call, &self));
    const oph_tensor one = {.data = &(float){1}, .dtype = OPH_FLOAT32};
    const oph_tensor *ties = grad_make(&self.work, self.gradient, &grad_rule_if_winner,
                                       (grad_terms){.g = &one, self.data, self.reduced});
    const oph_tensor *share =
        grad_make(&self.work, ties, &grad_rule_over_b, (grad_terms){.g = self.gradient, .b = ties});
    grad_set(&self.work, self.result, &grad_rule_if_winner,
             (grad_terms){.g = share, self.data, self.reduced});
    return self.work.code;
}

/* Zeros are counted apart from the other factors, so that nothing is divided by zero. */
oph_code grad_reduce_prod(oph_call *call) {
    reduction self;
    STD_TRY(start(call, &self));
    grad_work *work = &self.work;
    const grad_terms data = {.g = self.data};
    const oph_tensor *zeros = grad_make(work, self.gradient, &grad_rule_is_zero, data);
    const oph_tensor *factors = grad_make(work, self.data, &grad_rule_unless_zero, data);
    const oph_tensor *product = grad_like(work, self.gradient);
    STD_TRY(work->code);
    STD_TRY(std_reduce_along(call, &std_reduction_prod, factors, self.axes, product));
    product = grad_make(work, product, &grad_rule_times_b,
                        (grad_terms){.g = self.gradient, .b = product});
    grad_set(work, self.result, &grad_rule_factor, (grad_terms){.g = product, self.data, zeros});
    return work->code;
}

/* ---- CumSum ---- */

/* The same running sum, from the other end. */
oph_code grad_cum_sum(oph_call *call) {
    return std_running_sum(call, !oph_int_attribute(call, 1));
}

/* ---- Softmax and LogSoftmax ---- */

static oph_code softmax(oph_call *call, bool logarithm, bool flattens) {
    const oph_tensor *y = oph_input(call, 0), *gradient = oph_input(call, 1);
    const int32_t axis = std_front_axis(oph_int_attribute(call, 0), y->rank);
    const std_shape kept = grad_collapsed(y, grad_axes(axis, flattens ? y->rank : axis + 1));
    grad_work work = grad_start(call, gradient);
    const oph_tensor *sums = grad_like(&work, grad_view(&work, y, &kept));
    if (logarithm) {
        grad_set(&work, sums, NULL, (grad_terms){.g = gradient});
        grad_set(&work, oph_output(call, 0), &grad_rule_log_softmax,
                 (grad_terms){.g = gradient, y, sums});
    } else {
        grad_set(&work, sums, &grad_rule_times_b, (grad_terms){.g = gradient, .b = y});
        grad_set(&work, oph_output(call, 0), &grad_rule_times_gap,
                 (grad_terms){.g = y, gradient, sums});
    }
    return work.code;
}

oph_code grad_softmax(oph_call *call) {
    return softmax(call, false, false);
}

oph_code grad_flat_softmax(oph_call *call) {
    return softmax(call, false, true);
}

oph_code grad_log_softmax(oph_call *call) {
    return softmax(call, true, false);
}

oph_code grad_flat_log_softmax(oph_call *call) {
    return softmax(call, true, true);
}
