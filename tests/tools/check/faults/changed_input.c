/* Works in place, on its input. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    for (int64_t i = 0; i < oph_count(x); i++) oph_f32(x)[i] *= 2;
    return copy(call);
}

FAULTY(COPY, .compute = compute)
