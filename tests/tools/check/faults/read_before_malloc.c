/* Reads the element before a block, and makes no use of it. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    volatile float *table = calloc(4, sizeof *table);
    if (!table) return OPH_OUT_OF_MEMORY;
    (void)table[-1];
    free((void *)table);
    return copy(call);
}

FAULTY(COPY, .compute = compute)
