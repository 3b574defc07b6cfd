/* Gives its state back to the host's allocator twice. */
#include "fault.h"

static void destroy(oph_call *call, void *state) {
    oph_free(call, state);
    oph_free(call, state);
}

FAULTY(COPY, .compute = copy, .create = create_box, .destroy = destroy)
