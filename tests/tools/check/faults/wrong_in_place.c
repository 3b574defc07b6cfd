/* Reverses its input, which it cannot do in that input's own memory. */
#include "fault.h"

static oph_code reverse(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    for (int64_t i = 0, count = oph_count(x); i < count; i++)
        oph_f32(oph_output(call, 0))[i] = oph_f32(x)[count - 1 - i];
    return OPH_OK;
}

FAULTY(COPY, .compute = reverse, .in_place_inputs = 1)
