/* Adds to a sum that it has not set. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    float *sum = malloc(sizeof *sum);
    if (!sum) return OPH_OUT_OF_MEMORY;
    *oph_f32(oph_output(call, 0)) = *sum + *oph_f32(oph_input(call, 0));
    free(sum);
    return OPH_OK;
}

FAULTY("Faulty(x: float32[]) -> (y: float32[])", .compute = compute)
