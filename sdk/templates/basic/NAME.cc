/* The @NAME@ plugin. */
#include <algorithm>

#include <ophost/plugin.hpp>

namespace {

/* The host has checked the arguments against the signature, and has allocated the output. */
oph_code scale(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    const float factor = oph_float_attribute(call, 0);
    std::transform(oph_f32(x), oph_f32(x) + oph_count(x), oph_f32(oph_output(call, 0)),
                   [factor](float element) { return element * factor; });
    return OPH_OK;
}

/* An exception from `scale` becomes the op's error. Give any other callback as oph::guarded<f>. */
constexpr oph_op scale_op =
    oph::make_op<scale>("Scale<factor: float = 2.0>(x: float32[*S]) -> (y: float32[*S])",
                        "Multiplies each element by `factor`.");

} // namespace

OPH_PLUGIN("@NAME@", &scale_op)
