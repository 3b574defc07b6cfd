/* Counts its runs, and does not say that it has an effect. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    static float runs;
    *oph_f32(oph_output(call, 0)) = runs++;
    return OPH_OK;
}

FAULTY("Faulty(x: float32[]) -> (y: float32[])", .compute = compute)
