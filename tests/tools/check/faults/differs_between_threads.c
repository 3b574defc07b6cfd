/* Uses a table that only the thread which created its state has set up. */
#include "fault.h"

static _Thread_local float factor;

static oph_code create(oph_call *call, void **out_state) {
    factor = 2;
    return create_box(call, out_state);
}

static oph_code compute(oph_call *call) {
    *oph_f32(oph_output(call, 0)) = *oph_f32(oph_input(call, 0)) * factor;
    return OPH_OK;
}

FAULTY("Faulty(x: float32[]) -> (y: float32[])", .compute = compute, .create = create,
       .destroy = destroy_box)
