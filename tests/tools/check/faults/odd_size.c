/* Works on pairs, and forgets an element that is left over. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    const oph_tensor *y = oph_output(call, 0);
    for (int64_t i = 0; i + 2 <= oph_count(y); i += 2) oph_f32(y)[i] = oph_f32(y)[i + 1] = 0;
    return OPH_OK;
}

FAULTY(COPY, .compute = compute)
