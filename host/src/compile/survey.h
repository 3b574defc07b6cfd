/* The first look at a model: it finds every op and function, loads the plugins that they need, and
 * refuses recursion and excess size before anything is expanded. */
#ifndef OPHOST_GRAPH_SURVEY_H
#define OPHOST_GRAPH_SURVEY_H

#include "compile/program.h"

/* What a node's domain, op and version come to. */
struct callee {
    enum operation_kind kind;
    bool is_gradient;
    const oph_graph *function; /* if it is a function */
    const struct op *op;       /* if it is a plugin's op */
    kernel_list kernels;

    const char *domain;
    const char *name;
    int64_t version; /* zero means the newest */
};

struct survey {
    struct arena arena;
    const oph_graph *model;
    struct catalog *catalog;
    struct map functions;            /* as functions_gather gives them */
    struct callee *function_callees; /* one for each of those */
    struct map callees;              /* the others, by domain, name and version */
    struct map sizes;                /* by the address of a graph */
    LIST(struct callee *) ops;
    name_list domains;

    bool places; /* whether nodes go to their devices */
    struct device *default_device;
    struct map device_names; /* to devices; the CPU is not in it */
    LIST(struct device *) devices;
};

/* `survey` starts zeroed, and its arena is freed by the caller in any case. */
MUST_USE oph_error *survey_run(struct survey *survey, const oph_graph *model, const char *device);

/* The last part of that, in resolve.c: loads missing plugins, and sets the `op` of each in `ops`.
 */
MUST_USE oph_error *survey_resolve(struct survey *survey);

/* What a surveyed node calls. `imports` are those of the function that it is in, or the model's. */
MUST_USE oph_error *survey_callee(struct survey *survey, const struct node *node,
                                  const import_list *imports, const struct callee **out_callee);

/* Finds the kernels of a callee whose `op` is set, and makes the program keep their plugins. */
MUST_USE oph_error *survey_adopt(struct survey *survey, struct callee *callee,
                                 struct program *program);

/* Gives the program its libraries and imports. */
MUST_USE oph_error *survey_hand_over(struct survey *survey, struct program *program);

#endif
