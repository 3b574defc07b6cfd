/* The order in which the nodes of a graph can run. */
#ifndef OPHOST_GRAPH_ORDER_H
#define OPHOST_GRAPH_ORDER_H

#include "graph/graph.h"

/* Fills in the node's `outer_names` from its bodies, which are frozen, or a gradient's y. */
MUST_USE oph_error *order_note_outer_names(struct arena *arena, struct node *node);

/* Gives the nodes of a graph one by one: each after those that it needs, and otherwise as written.
 * Most graphs are written in such an order, so nothing is sorted until a node comes too early.
 * Start one with its first three fields. */
struct order {
    struct arena *arena;
    const oph_graph *graph;
    const struct map *defined; /* the caller adds each node's outputs before it asks for the next */

    int64_t given;       /* as written */
    const int64_t *rest; /* once they have been sorted */
};

/* The index of the next node, of which there must be one. A cycle is an error. */
MUST_USE oph_error *order_next(struct order *order, int64_t *out_index);

#endif
