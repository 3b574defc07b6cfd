/* A correct gradient of a function with kinks, a jump, a steep part and a gap in its domain. Its
 * sample lies on each of them, and just beside. */
#include <math.h>

#include <ophost/plugin.h>

static oph_code kinked(oph_call *call) {
    for (int64_t i = 0; i < oph_count(oph_input(call, 0)); i++) {
        const float x = oph_f32(oph_input(call, 0))[i];
        const float sign = (float)((x > 1) - (x < 1));
        oph_f32(oph_output(call, 0))[i] = fabsf(x) + sign + floorf(x) + sqrtf(x + 3);
    }
    return OPH_OK;
}

static oph_code slope(oph_call *call) {
    for (int64_t i = 0; i < oph_count(oph_input(call, 0)); i++) {
        const float x = oph_f32(oph_input(call, 0))[i], gradient = oph_f32(oph_input(call, 1))[i];
        oph_f32(oph_output(call, 0))[i] = gradient * ((x > 0 ? 1.0f : -1.0f) + 0.5f / sqrtf(x + 3));
    }
    return OPH_OK;
}

static const oph_op kinked_op = {
    sizeof(oph_op), "Kinked(x: float32[*S]) -> (y: float32[*S])", .compute = kinked,
    .gradient = "Slope",
    .samples = "[{\"inputs\": {\"x\": [0, 1e-6, -1e-3, 1, 1.0001, 2, -3, -2.999, -4, 1e3, 0.5]}}]"};
static const oph_op slope_op = {
    sizeof(oph_op), "Slope(x: float32[*S], y_grad: float32[*S]) -> (x_grad: float32[*S])",
    .compute = slope};

OPH_PLUGIN("kinked", &kinked_op, &slope_op)
