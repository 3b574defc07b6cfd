/* Copies an input of any size to the stack. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    char staged[oph_bytes(x) + 1];
    memcpy(staged, x->data, (size_t)oph_bytes(x));
    memcpy(oph_output(call, 0)->data, staged, (size_t)oph_bytes(x));
    return OPH_OK;
}

FAULTY("Faulty(x: float32[N]) -> (y: float32[N])", .compute = compute)
