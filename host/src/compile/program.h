/* A program: a graph that has been checked and inferred. Ops are resolved, functions expanded,
 * constants folded, and names replaced by variables. It never changes once it is made. */
#ifndef OPHOST_GRAPH_PROGRAM_H
#define OPHOST_GRAPH_PROGRAM_H

#include "compile/control_rules.h"
#include "graph/graph.h"
#include "op/infer.h"

struct variable {
    struct fact fact;
    const char *name; /* "" for an output that its node leaves out */
    struct block *block;
    int64_t index; /* in its block */

    /* Where its value comes from: at most one of these, or else it is an input of its block. */
    struct operation *producer;
    oph_value *constant;
    oph_parameter *parameter; /* only in the outermost block, so that a run sees one value */
    struct variable *outer;   /* the variable of the enclosing block that it stands for */

    /* What the model itself declares of a computed value's dimensions, if it names any. */
    const oph_dim *promised_dims;

    oph_value *fallback;   /* for an input of the model that is not fed */
    struct device *device; /* where its producer leaves it */
    /* A value that one branch of an If hands to a gradient, or a stack of such. As a constant, it
     * is the blank that the other branch gives instead. See session/control.h. */
    bool may_be_blank;
    struct label *labels; /* its names, the last first */

    /* While lowering. */
    struct variable *inner; /* what stands for it in the body that was lowered last */
    int64_t origin;         /* 1 + the model's input whose value it passes on unchanged, or zero */
    struct label *unread;   /* of an initializer that no node has read yet */
    bool is_shape;          /* it is worked out from shapes and constants alone */
    /* The marks of the last gradient whose x's it depends on, and whose y depends on it. */
    int64_t varies;
    int64_t matters;
    int64_t target_index; /* among those of the last If whose gradient it got */
};
typedef LIST(struct variable *) variable_list;

/* One use of a function or a body. */
struct nest {
    const struct nest *parent; /* NULL in the outermost graph */
    const struct node *node;
    const char *branch; /* the attribute of an If; otherwise NULL */
    bool starts_block;
    bool repeats; /* it is a loop's body, or lies in one */
};

/* A name that the model gives to a variable, at any depth. The inputs of functions have none. */
struct label {
    const char *name;
    const struct nest *nest;
    struct variable *variable;
    struct label *next_of_variable;
    const struct node *node; /* that computes it, or first reads an initializer; or NULL */
    int64_t index;           /* in the program's `labels` */
    int64_t position;        /* the same; for an initializer, that of its reader's first label */
    bool is_initializer;
};
typedef LIST(struct label *) label_list;

/* Only the planner makes copies. */
enum operation_kind { OPERATION_OP, OPERATION_IF, OPERATION_LOOP, OPERATION_SCAN, OPERATION_COPY };

/* How Scan walks one of its sequences. */
struct scan_axis {
    int64_t axis; /* may be negative */
    bool reversed;
};

struct operation {
    enum operation_kind kind;
    struct site site; /* for control flow, only its place and counts */
    /* NULL for an optional one that is absent. */
    struct variable **inputs;
    struct variable **outputs;
    bool has_effect;
    int64_t state_index; /* in the program's `stateful`, or -1 */

    struct device *wanted_device; /* which its gradient follows, even if it had no kernel there */

    struct block *bodies[2];      /* If has two */
    int64_t carried_count;        /* of Loop and Scan */
    const struct scan_axis *axes; /* of Scan: its scanned inputs, then its scanned outputs */
    int64_t spare_outputs;        /* the room in `outputs` and `axes` for what gradients need */
};

/* Where the carried values start among the inputs of a loop and its body, and the body's outputs.
 */
static inline int64_t operation_first_input(const struct operation *operation) {
    return operation->kind == OPERATION_LOOP ? 2 : 0;
}
static inline int64_t operation_first_result(const struct operation *operation) {
    return operation->kind == OPERATION_LOOP ? 1 : 0;
}

/* The model, or one body in it. */
struct block {
    struct block *parent;
    variable_list inputs;
    variable_list outputs;
    variable_list captures;              /* the variables that have an `outer` */
    LIST(struct operation *) operations; /* in an order in which they can run */
    label_list labels;
    int64_t variable_count;
    bool has_effect;
    bool is_serial; /* it has an effect, or state that one thread at a time may use */
};

struct program {
    struct arena arena;
    oph_graph *graph;
    struct block block;
    struct map names;        /* of the outermost graph, to variables, in the order of computation */
    int64_t operation_count; /* in all its blocks */
    label_list labels;
    symbol_list symbols;
    LIST(struct operation *) stateful; /* those with per-node state or a resource to load */
    LIST(oph_library *) libraries;
    name_list paths; /* as written, once for each use */
    LIST(struct device *) devices;
    import_list imports;
};

/* Lowers a graph, and freezes it. `device` is the default for its nodes, or "" for the CPU. With
 * NULL the program is only to be described, and no device is looked for. */
MUST_USE oph_error *program_create(oph_graph *graph, const char *device,
                                   struct program **out_program);
void program_free(struct program *program);

/* The variable with a name in the outermost graph, or an error with a suggestion. */
MUST_USE oph_error *program_find(const struct program *program, const char *name,
                                 struct variable **out_variable);

/* Consumes `error`, and returns it with the model's file in front, if it has one. */
COLD MUST_USE oph_error *graph_error(const oph_graph *graph, oph_error *error);

/* The public face of a program. */
struct oph_inference {
    struct program *program;
    oph_graph_info info;
};

MUST_USE oph_error *inference_create(oph_graph *graph, const char *device,
                                     oph_inference **out_inference);

#endif
