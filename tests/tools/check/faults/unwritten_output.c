/* Leaves the last element as it found it. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    const oph_tensor *y = oph_output(call, 0);
    for (int64_t i = 0; i < oph_count(y) - 1; i++) oph_f32(y)[i] = 0;
    return OPH_OK;
}

FAULTY(COPY, .compute = compute)
