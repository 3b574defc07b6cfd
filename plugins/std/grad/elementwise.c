/* The gradients of the ops that work element by element. */
#include <math.h>

#include "ops.h"
#include "terms.h"

/* ---- Functions of one tensor ---- */

/* The inputs are the forward value that the rule reads, and the gradient. */
static grad_terms unary_terms(const oph_call *call) {
    return (grad_terms){
        .g = oph_input(call, call->input_count - 1), .a = oph_input(call, 0), .p = 1, .q = 1};
}

oph_code grad_unary(oph_call *call) {
    grad_terms terms = unary_terms(call);
    if (call->attribute_count > 0) terms.p = oph_float_attribute(call, 0);
    if (call->attribute_count > 1) terms.q = oph_float_attribute(call, 1);
    grad_work work = grad_start(call, terms.g);
    grad_set(&work, oph_output(call, 0), std_gradient_of(call)->rules[0], terms);
    return work.code;
}

oph_code grad_zero(oph_call *call) {
    const oph_tensor *result = oph_output(call, 0);
    return std_fill_polled(call, result->data, std_zero(result->dtype), oph_count(result),
                           oph_dtype_size(result->dtype));
}

oph_code grad_gelu(oph_call *call) {
    grad_terms terms = unary_terms(call);
    grad_work work = grad_start(call, terms.g);
    const bool exact = strcmp(oph_string_attribute(call, 0), "none") == 0;
    if (exact)
        terms.b =
            grad_make(&work, terms.a, &grad_rule_normal_distribution, (grad_terms){.g = terms.a});
    grad_set(&work, oph_output(call, 0), exact ? &grad_rule_gelu : &grad_rule_gelu_tanh, terms);
    return work.code;
}

oph_code grad_clip(oph_call *call) {
    static const grad_rule *const rules[] = {&grad_rule_within, &grad_rule_below, &grad_rule_above};
    const oph_tensor *low = oph_input(call, 1), *high = oph_input(call, 2);
    grad_terms terms = unary_terms(call);
    terms.p = low ? std_first_double(low) : -INFINITY;
    terms.q = high ? std_first_double(high) : INFINITY;
    grad_work work = grad_start(call, terms.g);
    for (int i = 0; i < 3; i++)
        if (oph_input(call, i)) grad_set(&work, oph_output(call, i), rules[i], terms);
    return work.code;
}

/* ---- Ops that broadcast ---- */

/* Reading a term that its rule ignores could cost a broadcast, or touch a shape-only input. */
static grad_terms binary_terms(const oph_call *call, const grad_rule *rule) {
    grad_terms terms = {.g = oph_input(call, 2), .p = 1};
    if (!rule || rule == &grad_rule_negated) return terms;
    if (rule != &grad_rule_times_b && rule != &grad_rule_over_b) terms.a = oph_input(call, 0);
    if (rule != &grad_rule_times_a) terms.b = oph_input(call, 1);
    return terms;
}

static oph_code set_both(oph_call *call, const grad_rule *const rules[2]) {
    grad_work work = grad_start(call, oph_input(call, 2));
    for (int i = 0; i < 2; i++)
        grad_set(&work, oph_output(call, i), rules[i], binary_terms(call, rules[i]));
    return work.code;
}

oph_code grad_binary(oph_call *call) {
    return set_both(call, std_gradient_of(call)->rules);
}

oph_code grad_mod(oph_call *call) {
    const bool truncated = oph_int_attribute(call, 0) != 0;
    return set_both(call, (const grad_rule *[]){NULL, truncated ? &grad_rule_truncated_divisor
                                                                : &grad_rule_floored_divisor});
}

oph_code grad_where(oph_call *call) {
    const grad_terms terms = {.g = oph_input(call, 3), .a = oph_input(call, 0)};
    grad_work work = grad_start(call, terms.g);
    grad_set(&work, oph_output(call, 0), &grad_rule_if_true, terms);
    grad_set(&work, oph_output(call, 1), &grad_rule_if_false, terms);
    return work.code;
}

/* ---- Ops with any number of inputs ---- */

static oph_code share_out(oph_call *call, const grad_rule *rule, double factor) {
    const grad_terms terms = {.g = oph_input(call, 0), .p = factor};
    grad_work work = grad_start(call, terms.g);
    for (int64_t i = 0; i < call->output_count; i++)
        grad_set(&work, oph_output(call, i), rule, terms);
    return work.code;
}

oph_code grad_sum(oph_call *call) {
    return share_out(call, NULL, 1);
}

oph_code grad_mean(oph_call *call) {
    return share_out(call, &grad_rule_scaled, 1 / (double)call->output_count);
}

/* Inputs that tie share the gradient equally. */
oph_code grad_extreme(oph_call *call) {
    const oph_tensor *gradient = oph_input(call, 0);
    const oph_tensor one = {.data = &(float){1}, .dtype = OPH_FLOAT32};
    grad_work work = grad_start(call, gradient);
    const oph_tensor *room = grad_like(&work, gradient), *ties = NULL;
    STD_TRY(work.code);
    oph_tensor extreme = *room;
    extreme.dtype = gradient->dtype;
    STD_TRY(std_gradient_of(call)->kernel(call, call->inputs + std_first_input(call), &extreme));

    for (int64_t i = 1; i < call->input_count; i++) {
        const oph_tensor *wins = grad_make(&work, gradient, &grad_rule_if_winner,
                                           (grad_terms){.g = &one, oph_input(call, i), &extreme});
        ties = ties ? grad_make(&work, gradient, &grad_rule_plus, (grad_terms){.g = ties, wins})
                    : wins;
    }
    const oph_tensor *share =
        grad_make(&work, gradient, &grad_rule_over_b, (grad_terms){.g = gradient, .b = ties});
    for (int64_t i = 0; i < call->output_count; i++) {
        grad_set(&work, oph_output(call, i), &grad_rule_if_winner,
                 (grad_terms){.g = share, oph_input(call, i + 1), &extreme});
    }
    return work.code;
}
