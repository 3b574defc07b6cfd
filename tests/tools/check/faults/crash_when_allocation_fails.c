/* Does not look at what oph_scratch returned. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    *(float *)oph_scratch(call, 1 << 16) = 0;
    return copy(call);
}

FAULTY(COPY, .compute = compute)
