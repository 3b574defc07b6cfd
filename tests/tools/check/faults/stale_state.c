/* Keeps the size of its first input for all later ones. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    float *first_size = call->state;
    if (*first_size == 0) *first_size = (float)oph_count(oph_input(call, 0));
    *oph_f32(oph_output(call, 0)) = *first_size;
    return OPH_OK;
}

FAULTY("Faulty(x: float32[N]) -> (y: float32[])", .compute = compute, .create = create_malloc_box,
       .destroy = destroy_malloc_box)
