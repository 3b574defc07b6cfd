/* Its gradient forgets the factor of two in the derivative of a square. */
#include "fault.h"

static oph_code multiply(oph_call *call) {
    const oph_tensor *a = oph_input(call, 0), *b = oph_input(call, call->input_count - 1);
    for (int64_t i = 0; i < oph_count(a); i++)
        oph_f32(oph_output(call, 0))[i] = oph_f32(a)[i] * oph_f32(b)[i];
    return OPH_OK;
}

static const oph_op square_op = {sizeof(oph_op), COPY, .compute = multiply, .gradient = "Slope"};
static const oph_op slope_op = {
    sizeof(oph_op), "Slope(x: float32[*S], y_grad: float32[*S]) -> (x_grad: float32[*S])",
    .compute = multiply};
PLUGIN_OF(NULL, &square_op, &slope_op)
