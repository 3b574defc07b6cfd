/* The checks of arguments that several ops share. */
#include <inttypes.h>

#include "ops.h"

oph_code check_backoff_label(oph_call *call) {
    int64_t label = oph_find_attribute(call, "backoff_label")->ints[0];
    if (label >= FST_NO_LABEL && label <= INT32_MAX) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "\"backoff_label\" is %" PRId64 "; it must be from 0 to %d, or -1 for none",
                    label, INT32_MAX);
}

oph_code check_states(oph_call *call, const fst *machine) {
    const oph_tensor *states = oph_input(call, 1);
    return fst_check_states(call, &machine->table, oph_i32(states), states->shape[0]);
}

oph_code check_parents(oph_call *call, const fst *machine) {
    int64_t count = oph_input(call, 1)->shape[0];
    if (count <= INT32_MAX) return check_states(call, machine);
    return oph_fail(call, OPH_LIMIT_EXCEEDED,
                    "\"states\" has %" PRId64 " items, but \"parent\" can count only to %d", count,
                    INT32_MAX);
}
