/* Starts from the first element, although there may be none. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    *oph_f32(oph_output(call, 0)) = oph_f32(oph_input(call, 0))[0];
    return OPH_OK;
}

FAULTY("Faulty(x: float32[*S]) -> (y: float32[])", .compute = compute)
