/* Has a gradient of the wrong sign, in float16 alone. */
#include "fault.h"

static oph_code pass_on(oph_call *call) {
    memcpy(oph_output(call, 0)->data, oph_input(call, 0)->data,
           (size_t)oph_bytes(oph_input(call, 0)));
    return OPH_OK;
}

static oph_code slope(oph_call *call) {
    const oph_tensor *x_grad = oph_output(call, 0);
    pass_on(call);
    for (int64_t i = 0; x_grad->dtype == OPH_FLOAT16 && i < oph_count(x_grad); i++)
        ((uint16_t *)x_grad->data)[i] ^= 0x8000;
    return OPH_OK;
}

static const oph_op faulty_op = {sizeof(oph_op), "Faulty(x: T[N]) -> (y: T[N]) where T: float",
                                 .compute = pass_on, .gradient = "Slope"};
static const oph_op slope_op = {
    sizeof(oph_op), "Slope(y_grad: T[N]) -> (x_grad: T[N]) where T: float", .compute = slope};

PLUGIN_OF(NULL, &faulty_op, &slope_op)
