/* Fails on a scalar, and does not say why. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    return oph_input(call, 0)->rank ? copy(call) : OPH_FAILED;
}

FAULTY(COPY, .compute = compute)
