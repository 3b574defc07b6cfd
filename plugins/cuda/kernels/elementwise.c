/* The kernels that work element by element. */
#include <string.h>

#include "kernels.h"

static oph_code map_input(oph_call *call, function applied) {
    return map_tensors(call, applied, oph_output(call, 0), oph_input(call, 0), NULL);
}

oph_code compute_unary(oph_call *call) {
    function applied = *(const function *)call->user_data;
    const oph_attribute *alpha = oph_find_attribute(call, "alpha");
    const oph_attribute *beta = oph_find_attribute(call, "beta");
    if (alpha) applied.alpha = alpha->floats[0];
    if (beta) applied.beta = beta->floats[0];
    return map_input(call, applied);
}

oph_code compute_clip(oph_call *call) {
    const oph_tensor *low = oph_input(call, 1), *high = oph_input(call, 2);
    return map_input(call, (function){FUNCTION_CLIP, low ? *oph_f32(low) : -INFINITY,
                                      high ? *oph_f32(high) : INFINITY});
}

oph_code compute_gelu(oph_call *call) {
    const bool exact = strcmp(oph_string_attribute(call, 0), "none") == 0;
    return map_input(call, (function){.kind = exact ? FUNCTION_GELU : FUNCTION_GELU_TANH});
}

/* Joins any number of inputs, from the left. */
static oph_code fold(oph_call *call, function join) {
    if (call->input_count == 1) return map_input(call, (function){.kind = FUNCTION_COPY});
    const oph_tensor *result = oph_output(call, 0);
    for (int64_t i = 1; i < call->input_count; i++) {
        const oph_tensor *so_far = i == 1 ? oph_input(call, 0) : result;
        TRY(map_tensors(call, join, result, so_far, oph_input(call, i)));
    }
    return OPH_OK;
}

oph_code compute_fold(oph_call *call) {
    return fold(call, *(const function *)call->user_data);
}

oph_code compute_mean(oph_call *call) {
    TRY(fold(call, (function){.kind = FUNCTION_ADD}));
    const function divide = {FUNCTION_DIVIDE_BY_ALPHA, (float)call->input_count, 0};
    return map_tensors(call, divide, oph_output(call, 0), oph_output(call, 0), NULL);
}

oph_code compute_where(oph_call *call) {
    return choose_tensors(call, oph_output(call, 0), oph_input(call, 0), oph_input(call, 1),
                          oph_input(call, 2));
}
