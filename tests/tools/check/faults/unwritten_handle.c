/* Succeeds without making the resource that it promises. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    (void)call;
    return OPH_OK;
}

FAULTY_WITH_BOXES(destroy_box, "Faulty() -> (box: resource<fault.Box>)", .compute = compute)
