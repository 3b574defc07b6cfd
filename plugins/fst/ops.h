/* The kernels and shape functions that plugin.c declares, and what they share. */
#ifndef FST_OPS_H
#define FST_OPS_H

#include "../shared/fst_errors.h"
#include "fst.h"

/* Writes its argument as a string, so that JSON needs no escapes. */
#define JSON(...) #__VA_ARGS__

oph_code compute_transition(oph_call *call);
oph_code compute_arcs(oph_call *call);
oph_code compute_state_arcs(oph_call *call);
oph_code compute_state_count(oph_call *call);
oph_code compute_epsilon_closure(oph_call *call);
oph_code compute_final(oph_call *call);
oph_code compute_scores(oph_call *call);
oph_code compute_symbols_to_labels(oph_call *call);
oph_code compute_labels_to_symbols(oph_call *call);

/* These only check attributes, so that a wrong one fails when the graph is checked. */
oph_code check_backoff_label(oph_call *call);
oph_code check_scores_attributes(oph_call *call);
oph_code check_table_attribute(oph_call *call);

/* Fails unless each element of input 1, "states", is a state of `machine` or FST_NO_STATE. */
oph_code check_states(oph_call *call, const fst *machine);

/* Likewise, and unless an int32 can index them. */
oph_code check_parents(oph_call *call, const fst *machine);

/* Allocates the first `count` outputs, as vectors of `rows` elements. */
oph_code allocate_columns(oph_call *call, int64_t rows, int count, const oph_tensor **out_columns);

/* The arcs that leave a state with one label, in the file's order. */
typedef struct matches {
    fst_arc first;
    const fst_arc *repeats;
    int64_t count; /* the first included */
} matches;

static inline matches find_matches(const fst *machine, int32_t state, int32_t label) {
    matches found = {0};
    if (fst_find(&machine->table, state, label, &found.first)) {
        found.repeats = fst_find_repeats(machine, state, label, &found.count);
        found.count++;
    }
    return found;
}

static inline const fst_arc *match_at(const matches *found, int64_t index) {
    return index ? &found->repeats[index - 1] : &found->first;
}

#endif
