/* A node that the command line describes: its op, and the attributes that --attr gives it. */
#ifndef OPHOST_CLI_OP_NODE_H
#define OPHOST_CLI_OP_NODE_H

#include "common/problem.h"

enum { MAX_SIGNATURE_PARTS = 32 }; /* inputs, outputs or attributes */

/* The caller sets the first two fields, and leaves the rest zero. */
typedef struct op_node {
    const oph_op_info *op;
    const char *input; /* the resource input that it loads; NULL for the op that is run */
    /* By position in the signature. The value is NULL for an attribute that is not set. */
    oph_attribute attributes[MAX_SIGNATURE_PARTS];
    oph_value *values[MAX_SIGNATURE_PARTS];
} op_node;

/* The position of the attribute that "NAME=VALUE" means, or -1. NAME may start with the name of
 * the op, or of the input that the node loads, and a dot. */
int64_t op_node_find_attribute(const op_node *node, const char *pair);

/* Sets that attribute from the pair. */
bool op_node_set_attribute(op_node *node, oph_host *host, int64_t index, const char *pair,
                           problem *why);

/* Adds it to a graph, with the inputs and outputs of `wiring`. */
bool op_node_add(const op_node *node, oph_node wiring, oph_graph *graph, problem *why);
void op_node_release(op_node *node);

#endif
