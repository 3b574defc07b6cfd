/* For each state, the labels that may be read next, after any epsilon arcs. Most of a grammar's
 * branches cannot read the next label of a text, and a search need never enter those. */
#ifndef FST_SEARCH_NEXT_LABELS_H
#define FST_SEARCH_NEXT_LABELS_H

#include "graph.h"

/* Labels share bits, so a set may seem to have more than it has, but never fewer. */
typedef uint64_t label_set;

/* Epsilon stands for the end of the text. */
static inline label_set label_set_of(int32_t label) {
    return (label_set)1 << (label & 63);
}

/* A set for each state of `graph`, which the first call works out. They last as long as `machine`.
 * [any thread] */
oph_code next_labels_of(oph_call *call, fst *machine, const search_graph *graph,
                        const label_set **out_sets);

#endif
