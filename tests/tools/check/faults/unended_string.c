/* Takes a string input to end in a zero. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = (int64_t)strlen(oph_strings(oph_input(call, 0))->data);
    return OPH_OK;
}

FAULTY("Faulty(text: string[]) -> (y: int64[])", .compute = compute)
