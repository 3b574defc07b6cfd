/* The @NAME@ plugin. */
#include <ophost/plugin.h>

/* The host has checked the arguments against the signature, and has allocated the output. */
static oph_code scale(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    const float factor = oph_float_attribute(call, 0);
    const float *in = oph_f32(x);
    float *out = oph_f32(oph_output(call, 0));
    for (int64_t i = 0, n = oph_count(x); i < n; i++) out[i] = in[i] * factor;
    return OPH_OK;
}

static const oph_op scale_op = {
    .size = sizeof(oph_op),
    .signature = "Scale<factor: float = 2.0>(x: float32[*S]) -> (y: float32[*S])",
    .doc = "Multiplies each element by `factor`.",
    .compute = scale,
};

OPH_PLUGIN("@NAME@", &scale_op)
