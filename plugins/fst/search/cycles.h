/* Looks for negative cycles of input epsilons before a beam search, whose pruning could hide one.
 */
#ifndef FST_SEARCH_CYCLES_H
#define FST_SEARCH_CYCLES_H

#include "graph.h"

/* Fails if `graph`, which is that of `machine`, has one. Once it has passed, it costs nothing.
 * [any thread] */
oph_code check_cycles(oph_call *call, fst *machine, const search_graph *graph);

#endif
