/* Frees its state twice. */
#include "fault.h"

static void destroy(oph_call *call, void *state) {
    destroy_malloc_box(call, state);
    destroy_malloc_box(call, state);
}

FAULTY(COPY, .compute = copy, .create = create_malloc_box, .destroy = destroy)
