/* Follows a null pointer in its kernel. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    return *(oph_code *)call->state;
}

FAULTY(COPY, .compute = compute)
