/* The gradients that are made of maps and sums. */
#include "kernels.h"

static const oph_tensor *last_input(const oph_call *call) {
    return oph_input(call, call->input_count - 1);
}

oph_code compute_unary_grad(oph_call *call) {
    function applied = *(const function *)call->user_data;
    if (call->attribute_count > 0) applied.alpha = oph_float_attribute(call, 0);
    return map_tensors(call, applied, oph_output(call, 0), last_input(call), oph_input(call, 0));
}

/* ---- Ops that broadcast ---- */

/* Scratch memory in which `terms` can be summed to any of the outputs, after `extra` floats. */
static float *room_for_sums(oph_call *call, const oph_tensor *terms, int64_t extra) {
    int64_t needed = 0;
    for (int64_t i = 0; i < call->output_count; i++)
        needed = most(needed, sum_room(oph_output(call, i), terms));
    return scratch_floats(call, extra + needed);
}

static oph_code sum_to_outputs(oph_call *call, const oph_tensor *gradient) {
    float *room = room_for_sums(call, gradient, 0);
    if (!room) return OPH_FAILED;
    for (int64_t i = 0; i < call->output_count; i++)
        TRY(sum_to(call, oph_output(call, i), gradient, room));
    return OPH_OK;
}

oph_code compute_sum_grad(oph_call *call) {
    return sum_to_outputs(call, oph_input(call, 0));
}

oph_code compute_expand_grad(oph_call *call) {
    return sum_to_outputs(call, last_input(call));
}

oph_code compute_mean_grad(oph_call *call) {
    const function divide = {FUNCTION_DIVIDE_BY_ALPHA, (float)(call->input_count - 1), 0};
    TRY(compute_sum_grad(call));
    for (int64_t i = 0; i < call->output_count; i++) {
        const oph_tensor *result = oph_output(call, i);
        if (result) TRY(map_tensors(call, divide, result, result, NULL));
    }
    return OPH_OK;
}

/* Writes the rule's terms, which have the shape of the gradient. */
static oph_code apply_rule(oph_call *call, const binary_rule *rule, const oph_tensor *terms) {
    for (int i = 0; i < rule->stage_count; i++) {
        const int operand = rule->stages[i].operand;
        TRY(map_tensors(call, (function){.kind = rule->stages[i].kind}, terms,
                        i == 0 ? last_input(call) : terms,
                        operand == NO_OPERAND ? NULL : oph_input(call, operand)));
    }
    return OPH_OK;
}

oph_code compute_binary_grad(oph_call *call) {
    const binary_rule *rules = call->user_data;
    const oph_tensor *gradient = last_input(call);
    const int64_t count = oph_count(gradient);
    int64_t term_room = 0;
    for (int i = 0; i < 2; i++) {
        const oph_tensor *result = oph_output(call, i);
        if (result && rules[i].stage_count && oph_count(result) != count) term_room = count;
    }
    float *room = room_for_sums(call, gradient, term_room);
    if (!room) return OPH_FAILED;
    for (int i = 0; i < 2; i++) {
        const oph_tensor *result = oph_output(call, i);
        if (!result) continue;
        const bool is_summed = !rules[i].stage_count || oph_count(result) != count;
        oph_tensor terms = *gradient;
        if (rules[i].stage_count) terms.data = is_summed ? room : result->data;
        TRY(apply_rule(call, &rules[i], &terms));
        if (is_summed) TRY(sum_to(call, result, &terms, room + term_room));
    }
    return OPH_OK;
}

oph_code compute_where_grad(oph_call *call) {
    const oph_tensor *gradient = last_input(call);
    const int64_t count = oph_count(gradient);
    float *room = room_for_sums(call, gradient, count);
    if (!room) return OPH_FAILED;
    for (int i = 0; i < 2; i++) {
        const oph_tensor *result = oph_output(call, i);
        if (!result) continue;
        const bool is_summed = oph_count(result) != count;
        const oph_tensor terms =
            floats_at(is_summed ? room : oph_f32(result), gradient->rank, gradient->shape);
        TRY(choose_tensors(call, &terms, oph_input(call, 0), i ? NULL : gradient,
                           i ? gradient : NULL));
        if (is_summed) TRY(sum_to(call, result, &terms, room + count));
    }
    return OPH_OK;
}

/* ---- Along axes ---- */

oph_code compute_reduce_grad(oph_call *call) {
    const oph_tensor *result = oph_output(call, 0);
    const uint64_t axes = reduced_axes(call);
    int64_t kept[OPH_MAX_RANK], length = 1;
    if (oph_count(result) == 0) return OPH_OK;
    for (int32_t axis = 0; axis < result->rank; axis++) {
        kept[axis] = axes >> axis & 1 ? 1 : result->shape[axis];
        length *= result->shape[axis] / kept[axis];
    }
    const oph_tensor gradient = floats_at(oph_f32(last_input(call)), result->rank, kept);
    const reduction *how = call->user_data;
    return map_tensors(call, (function){how->after, (float)length, 0}, result, &gradient, NULL);
}

/* For the output y with the gradient g, that of Softmax is y (g - sum(g y)), and that of LogSoftmax
 * is g - sum(g) exp(y). */
oph_code compute_softmax_grad(oph_call *call) {
    const softmax_form *form = call->user_data;
    const function times = {.kind = FUNCTION_MUL}, minus = {.kind = FUNCTION_SUB};
    if (oph_count(oph_output(call, 0)) == 0) return OPH_OK;
    int64_t shape[3];
    softmax_shape(call, shape);
    const oph_tensor y = floats_at(oph_f32(oph_input(call, 0)), 3, shape);
    const oph_tensor g = floats_at(oph_f32(oph_input(call, 1)), 3, shape);
    const oph_tensor result = floats_at(oph_f32(oph_output(call, 0)), 3, shape);
    oph_tensor sums = floats_at(NULL, 3, (const int64_t[]){shape[0], 1, shape[2]});
    sums.data = scratch_floats(call, oph_count(&sums) + sum_room(&sums, &g));
    if (!sums.data) return OPH_FAILED;
    float *room = oph_f32(&sums) + oph_count(&sums);
    if (form->logarithm) {
        TRY(sum_to(call, &sums, &g, room));
        TRY(map_tensors(call, (function){.kind = FUNCTION_TIMES_EXP}, &result, &sums, &y));
        return map_tensors(call, minus, &result, &g, &result);
    }
    TRY(map_tensors(call, times, &result, &g, &y));
    TRY(sum_to(call, &sums, &result, room));
    TRY(map_tensors(call, minus, &result, &g, &sums));
    return map_tensors(call, times, &result, &result, &y);
}
