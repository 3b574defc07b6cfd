/* Splits text with strtok, whose place all threads share. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    char text[] = "one two three";
    *oph_i64(oph_output(call, 0)) = 0;
    for (char *word = strtok(text, " "); word; word = strtok(NULL, " "))
        ++*oph_i64(oph_output(call, 0));
    return OPH_OK;
}

FAULTY("Faulty(x: float32[]) -> (y: int64[])", .compute = compute)
