/* Reads its state after giving it back to the host's allocator. */
#include "fault.h"

static void destroy(oph_call *call, void *state) {
    oph_free(call, state);
    oph_log(call, OPH_LOG_DEBUG, "it was %f", *(float *)state);
}

FAULTY(COPY, .compute = copy, .create = create_box, .destroy = destroy)
