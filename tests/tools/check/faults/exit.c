/* Ends the process, with the status of success. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    (void)call;
    _Exit(0);
}

FAULTY(COPY, .compute = compute)
