/* Keeps the first handle that it sees, without retaining it. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    oph_resource **first = call->state;
    if (!*first) *first = oph_input_handle(call, 0);
    *oph_f32(oph_output(call, 0)) = *(float *)oph_resource_instance(call, *first);
    return OPH_OK;
}

FAULTY_WITH_BOXES(destroy_box, OPEN_BOX, .compute = compute, .create = create_malloc_box,
                  .destroy = destroy_malloc_box)
