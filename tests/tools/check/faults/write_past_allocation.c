/* Asks for memory in elements, where it should in bytes. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    float *staged = oph_allocate(call, oph_count(x));
    if (!staged) return OPH_OUT_OF_MEMORY;
    memcpy(staged, x->data, oph_bytes(x));
    oph_free(call, staged);
    return copy(call);
}

FAULTY(COPY, .compute = compute)
