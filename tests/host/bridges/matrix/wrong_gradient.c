/* Stands in for the example halve.c, with right values and a gradient that is 0.1% too large. */
#include <ophost/plugin.h>

static oph_code multiply(oph_call *call, float factor) {
    const oph_tensor *x = oph_input(call, 0), *y = oph_output(call, 0);
    for (int64_t i = 0, n = oph_count(x); i < n; i++) oph_f32(y)[i] = oph_f32(x)[i] * factor;
    return OPH_OK;
}

static oph_code halve(oph_call *call) {
    return multiply(call, 0.5F);
}

static oph_code halve_grad(oph_call *call) {
    return multiply(call, 0.5005F);
}

static const oph_op halve_op = {
    .size = sizeof(oph_op),
    .signature = "Halve(x: float32[*S]) -> (y: float32[*S])",
    .compute = halve,
    .gradient = "HalveGrad",
};

static const oph_op halve_grad_op = {
    .size = sizeof(oph_op),
    .signature = "HalveGrad(y_grad: float32[*S]) -> (x_grad: float32[*S])",
    .compute = halve_grad,
};

OPH_PLUGIN("planted", &halve_op, &halve_grad_op)
