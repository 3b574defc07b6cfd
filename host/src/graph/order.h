/* The order in which the nodes of a graph can run. */
#ifndef OPHOST_GRAPH_ORDER_H
#define OPHOST_GRAPH_ORDER_H

#include "graph/graph.h"

/* Fills in the node's `outer_names` from its bodies, which are frozen, or a gradient's y. */
MUST_USE oph_error *order_note_outer_names(struct arena *arena, struct node *node);

/* The indexes of the nodes, each after those that it needs, and otherwise as written. A cycle is
 * an error. The array lies in `arena`. */
MUST_USE oph_error *order_nodes(struct arena *arena, const oph_graph *graph, int64_t **out_order);

bool node_is_gradient(const struct node *node);

/* The node's own name, or else that of its first output, or else its op. */
const char *node_label(const struct node *node);

#endif
