/* The graph of `ophost run PLUGIN:Op`: that op, and a loading op for each resource that it takes.
 */
#ifndef OPHOST_CLI_OP_GRAPH_H
#define OPHOST_CLI_OP_GRAPH_H

#include "run_inputs.h"

typedef struct op_request {
    const arguments *given;
    const char *name; /* "Name" or "domain.Name" */
    oph_host *host;
    oph_library *const *libraries; /* where to look for loading ops; the last has the op */
    int library_count;
} op_request;

/* Also reads the inputs, whose types the graph then declares. The caller releases those and the
 * graph, whatever the outcome. */
bool op_graph_create(const op_request *request, run_inputs *inputs, oph_graph **out_graph,
                     problem *why);

#endif
