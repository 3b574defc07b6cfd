/* The shape function that most gradient ops share. */
#include <inttypes.h>

#include "ops.h"

oph_code grad_infer(oph_call *call) {
    const std_gradient_op *op = std_gradient_of(call);
    for (int64_t i = 0; i < call->output_count; i++) {
        const int64_t input = i + (op->skipped_input && i >= op->skipped_input);
        if (!oph_output_type(call, i)) continue;
        if (input < std_input_count(call) && std_input_type(call, input)) continue;
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "output %" PRId64 " is the gradient of an input that is left out", i);
    }
    return op->infer(call);
}
