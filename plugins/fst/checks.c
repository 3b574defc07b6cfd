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
    const int32_t *states = oph_i32(oph_input(call, 1));
    int64_t count = oph_input(call, 1)->shape[0];
    int32_t state_count = machine->table.state_count;
    int any_wrong = 0; /* no early exit, so that the loop is vectorised */
    for (int64_t i = 0; i < count; i++) {
        any_wrong |= (states[i] < FST_NO_STATE) | (states[i] >= state_count);
    }
    if (!any_wrong) return OPH_OK;
    int64_t wrong = 0;
    while (states[wrong] >= FST_NO_STATE && states[wrong] < state_count) wrong++;
    return oph_fail(call, OPH_OUT_OF_RANGE,
                    "states[%" PRId64 "] is %d, which is out of range: the FST has %d states, and "
                    "-1 means none",
                    wrong, states[wrong], state_count);
}

oph_code fail_backoff_cycle(oph_call *call, int32_t state, int32_t backoff_label) {
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "the backoff arcs (label %d) from state %d lead into a cycle; only a self-loop "
                    "is allowed",
                    backoff_label, state);
}
