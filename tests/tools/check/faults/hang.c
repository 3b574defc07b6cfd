/* Never returns from creating its state. */
#include "fault.h"

#include <unistd.h>

static oph_code create(oph_call *call, void **out_state) {
    while (pause()) continue;
    return create_box(call, out_state);
}

FAULTY(COPY, .compute = copy, .create = create, .destroy = destroy_box)
