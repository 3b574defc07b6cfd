/* Fails an assertion when its session closes. */
#include "fault.h"

#include <assert.h>

static void destroy(oph_call *call, void *state) {
    assert(state == NULL);
    oph_free(call, state);
}

FAULTY(COPY, .compute = copy, .create = create_box, .destroy = destroy)
