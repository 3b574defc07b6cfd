/* Forgets its first allocation if its second fails. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    void *first = oph_allocate(call, 100);
    void *second = first ? oph_allocate(call, 100) : NULL;
    if (!second) return OPH_OUT_OF_MEMORY;
    oph_free(call, first);
    oph_free(call, second);
    return copy(call);
}

FAULTY(COPY, .compute = compute)
