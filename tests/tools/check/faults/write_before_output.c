/* Writes the element before its output. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    oph_f32(oph_output(call, 0))[-1] = 0;
    return copy(call);
}

FAULTY(COPY, .compute = compute)
