/* The kernels and shape functions that plugin.c declares, and the checks that they share. */
#ifndef FST_OPS_H
#define FST_OPS_H

#include "../shared/fst_errors.h"
#include "fst.h"

/* Writes its argument as a string, so that JSON needs no escapes. */
#define JSON(...) #__VA_ARGS__

oph_code compute_transition(oph_call *call);
oph_code compute_arcs(oph_call *call);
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

#endif
