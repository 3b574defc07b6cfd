/* Has every task of a parallel loop add to one variable. */
#include "fault.h"

static void count(void *sum, int64_t begin, int64_t end, int64_t worker) {
    (void)worker;
    *(int64_t *)sum += end - begin;
}

static oph_code compute(oph_call *call) {
    int64_t sum = 0;
    oph_parallel_for(call, oph_count(oph_input(call, 0)), 1024, count, &sum);
    *oph_i64(oph_output(call, 0)) = sum;
    return OPH_OK;
}

FAULTY("Faulty(x: float32[N]) -> (y: int64[])", .compute = compute)
