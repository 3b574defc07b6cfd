/* Lists each state for good, so that all it leaks can still be reached. */
#include "fault.h"

static oph_code create(oph_call *call, void **out_state) {
    static void *_Atomic newest;
    void **entry = malloc(sizeof *entry);
    if (!entry) return OPH_OUT_OF_MEMORY;
    *entry = newest;
    newest = entry;
    return create_box(call, out_state);
}

FAULTY(COPY, .compute = copy, .create = create, .destroy = destroy_box)
