/* A plugin whose op has a state, takes any shape, and has an output that only its gradient needs.
 */
#include <ophost/plugin.h>

static oph_code create(oph_call *call, void **out_state) {
    float *total = *out_state = oph_allocate(call, sizeof *total);
    if (!total) return OPH_OUT_OF_MEMORY;
    *total = 0;
    return OPH_OK;
}

static void destroy(oph_call *call, void *state) {
    oph_free(call, state);
}

/* Each call multiplies by `step` more than the last did. */
static oph_code count(oph_call *call) {
    const float factor = *(float *)call->state += oph_float_attribute(call, 0);
    for (int64_t i = 0; i < oph_count(oph_input(call, 0)); i++)
        oph_f32(oph_output(call, 0))[i] = factor * oph_f32(oph_input(call, 0))[i];
    if (oph_output(call, 1)) *oph_f32(oph_output(call, 1)) = factor;
    return OPH_OK;
}

static const oph_op count_op = {
    .size = sizeof(oph_op),
    .signature = "Count<step: float = 1>(x: float32[N]) -> (y: float32[N], factor?: float32[])",
    .compute = count,
    .create = create,
    .destroy = destroy,
    .gradient = "CountGrad"};
static const oph_op count_grad_op = {
    .size = sizeof(oph_op),
    .signature = "CountGrad(factor: float32[], y_grad: float32[N]) -> (x_grad: float32[N])",
    .definition = "x_grad = Mul(factor, y_grad)"};

OPH_PLUGIN("remembering", &count_op, &count_grad_op)
