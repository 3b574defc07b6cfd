/* Retains a resource and never releases it. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    oph_retain(call, oph_input_handle(call, 0));
    return open_box(call);
}

FAULTY_WITH_BOXES(destroy_box, OPEN_BOX, .compute = compute)
