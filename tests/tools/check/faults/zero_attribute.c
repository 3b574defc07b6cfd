/* Divides by an attribute that may be zero. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = oph_count(oph_input(call, 0)) / oph_int_attribute(call, 0);
    return OPH_OK;
}

FAULTY("Faulty<step: int = 2>(x: float32[N]) -> (y: int64[])", .compute = compute)
