/* A kernel that makes the CHANGE to the floating-point environment, and does not undo it. */
#include "faults/fault.h"

#include <fenv.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

static oph_code compute(oph_call *call) {
    CHANGE;
    return copy(call);
}

FAULTY(COPY, .compute = compute)
