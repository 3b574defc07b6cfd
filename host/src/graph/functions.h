/* The functions of a model. One that was added to any graph in it can be called from all of them.
 */
#ifndef OPHOST_GRAPH_FUNCTIONS_H
#define OPHOST_GRAPH_FUNCTIONS_H

#include "graph/graph.h"

/* Writes the key under which a map knows a function or an op, into an empty text of this capacity.
 * `variant` tells apart those of one name. */
enum { OP_KEY_CAPACITY = 1024 };
MUST_USE oph_error *op_key(struct text *key, const char *domain, const char *name,
                           const char *variant);

/* Fills an empty map with each `struct function`, those of outer graphs first. */
MUST_USE oph_error *functions_gather(struct arena *arena, const oph_graph *model,
                                     struct map *functions);

/* The position in that map of the function that a node calls, or -1. */
int64_t functions_find(const struct map *functions, const struct node *node);

#endif
