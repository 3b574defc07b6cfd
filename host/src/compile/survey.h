/* Finds every op and function that a model uses, before anything is expanded. It loads the plugins
 * that they need, and refuses missing ops, recursion and excess size, in that order. */
#ifndef OPHOST_COMPILE_SURVEY_H
#define OPHOST_COMPILE_SURVEY_H

#include "compile/program.h"

/* What a node's domain, op and version come to. */
struct callee {
    enum operation_kind kind;
    const oph_graph *function; /* if it is a function */
    const struct op *op;       /* if it is a plugin's op */
    kernel_list kernels;

    const char *domain;
    const char *name;
    int64_t version; /* zero means the newest */
};

/* What is known of a graph, which is walked once however often it is used. */
struct surveyed_graph {
    const struct callee **callees; /* by node */
    struct map formals;            /* of a function: by name, to the struct formal_attribute */
    int64_t node_count;            /* with its functions expanded */
    int64_t depth;
    bool is_open; /* it is being walked */
};

struct survey {
    struct arena *arena;
    struct program *program;
    struct catalog *catalog;
    struct map functions;            /* as functions_gather gives them */
    struct callee *function_callees; /* one for each of those */
    struct map callees;              /* the others, by domain, name and version */
    LIST(struct callee *) ops;       /* those of them that need a plugin */
    int64_t resolved_count;          /* of those */
    struct map graphs;               /* by the addresses of a graph and of its imports */
    struct map domains;              /* each may cost a search for its plugin */
    struct map kernels;              /* by the address of an op */
    oph_error *refusal;              /* the first, which waits until the missing ops are known */

    int64_t node_count;      /* with functions expanded */
    uint64_t data_bytes;     /* of constants and attributes, as written */
    struct map counted_data; /* by address */
    bool has_gradient;
    bool has_definition;
    bool is_in_definition; /* which does not see the model's functions */

    bool finds_devices;
    struct device *default_device;
    struct map devices; /* by name; NULL is the CPU */
};

/* `survey` starts zeroed, and lies in `arena`. It gives the program its libraries and devices.
 * `device` is the default for the nodes, or NULL if no device is to be looked for. */
MUST_USE oph_error *survey_run(struct survey *survey, struct arena *arena, struct program *program,
                               const char *device);

/* Surveys an op's definition too. Plugins that it needs join the snapshot, and none leaves it. */
MUST_USE oph_error *survey_add_definition(struct survey *survey, const oph_graph *graph);

/* In resolve.c: gives the program the snapshot, with ONNX's ops, for the definitions that a run
 * expands. */
MUST_USE oph_error *survey_keep_catalog(struct survey *survey);

/* A part of those, in resolve.c: loads missing plugins, and sets the `op` of each new one in `ops`.
 */
MUST_USE oph_error *survey_resolve(struct survey *survey);

/* For a model that is past NESTING_LIMIT. */
COLD MUST_USE NON_NULL oph_error *nesting_error(void);

/* A graph of the model. `imports` are those of the function that it is in, or the model's. */
const struct surveyed_graph *survey_find_graph(const struct survey *survey, const oph_graph *graph,
                                               const import_list *imports);

/* The kernels of any op for the devices in use. The program keeps their plugins, and the op's. */
MUST_USE oph_error *survey_find_kernels(struct survey *survey, const struct op *op,
                                        kernel_list *out_kernels);

#endif
