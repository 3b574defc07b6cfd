/* Lets through the one index that equals its table's size. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    enum { SIZE = 44 };
    const int64_t index = *oph_i64(oph_input(call, 0));
    if (index < 0 || index > SIZE) return oph_fail(call, OPH_OUT_OF_RANGE, "no such entry");
    float *table = calloc(SIZE, sizeof *table);
    if (!table) return OPH_OUT_OF_MEMORY;
    *oph_f32(oph_output(call, 0)) = table[index];
    free(table);
    return OPH_OK;
}

FAULTY("Faulty(index: int64[]) -> (y: float32[])", .compute = compute)
