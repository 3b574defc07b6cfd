/* Negates whole groups of 16, and copies what is left over after the first. */
#include "fault.h"

static oph_code negate(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    const int64_t count = oph_count(x), end = count < 16 ? count : count / 16 * 16;
    for (int64_t i = 0; i < count; i++)
        oph_f32(oph_output(call, 0))[i] = i < end ? -oph_f32(x)[i] : oph_f32(x)[i];
    return OPH_OK;
}

FAULTY(COPY, .compute = negate, .definition = "y = Neg(x)")
