/* Stages its input in a buffer that all threads share. */
#include "fault.h"

#include <unistd.h>

static oph_code compute(oph_call *call) {
    static volatile float staged;
    staged = *oph_f32(oph_input(call, 0));
    usleep(2000); /* stands for the work */
    *oph_f32(oph_output(call, 0)) = staged;
    return OPH_OK;
}

FAULTY("Faulty(x: float32[]) -> (y: float32[])", .compute = compute)
