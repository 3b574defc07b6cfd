/* The errors of OpenFstTransition, which are the same on every device. */
#ifndef SHARED_FST_ERRORS_H
#define SHARED_FST_ERRORS_H

#include <inttypes.h>

#include <ophost/plugin.h>

#include "fst_table.h"

/* Fails for the first of `states` that is neither in the table nor FST_NO_STATE, if any. */
static inline oph_code fst_check_states(oph_call *call, const fst_table *table,
                                        const int32_t *states, int64_t count) {
    const fst_table sizes = *table;
    int any_wrong = 0; /* no early exit, so that the loop is vectorised */
    for (int64_t i = 0; i < count; i++) any_wrong |= !fst_has_state(&sizes, states[i]);
    if (!any_wrong) return OPH_OK;
    int64_t wrong = 0;
    while (fst_has_state(table, states[wrong])) wrong++;
    return oph_fail(call, OPH_OUT_OF_RANGE,
                    "states[%" PRId64 "] is %d, which is out of range: the FST has %d states, and "
                    "-1 means none",
                    wrong, states[wrong], table->state_count);
}

static inline oph_code fst_fail_cycle(oph_call *call, int32_t state, int32_t backoff_label) {
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "the backoff arcs (label %d) from state %d lead into a cycle; only a self-loop "
                    "is allowed",
                    backoff_label, state);
}

/* Fails for the first of `count` items to which fst_step gave no answer. */
static inline oph_code fst_fail_step(oph_call *call, const int32_t *states,
                                     const int32_t *next_states, int64_t count,
                                     int32_t backoff_label) {
    int64_t i = 0;
    while (i < count - 1 && next_states[i] >= FST_NO_STATE) i++;
    if (next_states[i] == FST_BACKOFF_CYCLE) return fst_fail_cycle(call, states[i], backoff_label);
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "inputs[%" PRId64 "] is %d, the \"backoff_label\", which cannot be an input", i,
                    backoff_label);
}

#endif
