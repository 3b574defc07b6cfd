/* Gives an output that is longer than its signature says. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    int64_t length = oph_input(call, 0)->shape[0] + 1;
    const oph_tensor *y = oph_allocate_output(call, 0, 1, &length);
    if (!y) return OPH_FAILED;
    memset(y->data, 0, oph_bytes(y));
    return OPH_OK;
}

FAULTY("Faulty(x: float32[N]) -> (y: float32[N])", .compute = compute)
