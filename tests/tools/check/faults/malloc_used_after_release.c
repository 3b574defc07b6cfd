/* Computes with memory that it has already freed. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    float *table = calloc(64, sizeof *table);
    if (!table) return OPH_OUT_OF_MEMORY;
    destroy_malloc_box(call, table);
    *oph_f32(oph_output(call, 0)) = table[32];
    return OPH_OK;
}

FAULTY("Faulty(x: float32[]) -> (y: float32[])", .compute = compute)
