/* The names of values in a saved model. ONNX lets no name in a body hide an outer one, so such a
 * name is replaced. */
#ifndef OPHOST_FORMATS_WRITE_NAMES_H
#define OPHOST_FORMATS_WRITE_NAMES_H

#include "graph/graph.h"

/* Of one graph, while it is being written. Start one with its first three fields. */
struct names {
    struct arena *arena;
    const struct names *outer; /* NULL for the model and for functions */
    int64_t *made_up_count;    /* in the whole model */
    struct map defined;        /* from each name that is defined so far to its name in the file */
    struct map taken; /* the names that this graph defines anywhere, and those made up for it */
};

/* Comes first, so that no name is made up which the graph defines later. */
MUST_USE oph_error *names_reserve(struct names *names, const oph_graph *graph);

/* Each gives the name to write; "" stays "". */
MUST_USE oph_error *names_define(struct names *names, const char *name, const char **out_name);
MUST_USE oph_error *names_use(const struct names *names, const char *name, const char **out_name);

/* The name to write, or NULL if it is not defined. */
const char *names_find(const struct names *names, const char *name);

/* A new name that starts with `name`. */
MUST_USE oph_error *names_make_up(struct names *names, const char *name, const char **out_name);

#endif
