/* Does not look at what malloc returned. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    float *staged = malloc(sizeof *staged);
    *staged = 0;
    free(staged);
    return copy(call);
}

FAULTY(COPY, .compute = compute)
