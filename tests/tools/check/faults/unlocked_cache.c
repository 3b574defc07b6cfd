/* Keeps a figure for each size that it has seen, for all threads and with no lock. */
#include "fault.h"

static oph_code compute(oph_call *call) {
    static struct { int64_t is_known, square; } cache[256];
    const int64_t size = oph_count(oph_input(call, 0)) % 256;
    if (!cache[size].is_known) {
        cache[size].is_known = 1;
        cache[size].square = size * size;
    }
    *oph_i64(oph_output(call, 0)) = cache[size].square;
    return OPH_OK;
}

FAULTY("Faulty(x: float32[N]) -> (y: int64[])", .compute = compute)
