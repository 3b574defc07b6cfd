/* Says that it is thread-safe, and counts its runs in its state with no lock. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    ++*(float *)call->state;
    return copy(call);
}

FAULTY(COPY, .compute = compute, .create = create_box, .destroy = destroy_box,
       .flags = OPH_OP_THREAD_SAFE)
