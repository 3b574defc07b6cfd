/* A graph as it was written: named values and unresolved nodes. The formats read into this and
 * write from it; compile/ turns it into a program. */
#ifndef OPHOST_GRAPH_GRAPH_H
#define OPHOST_GRAPH_GRAPH_H

#include "base/map.h"
#include "op/library.h"
#include "tensor/parameter.h"

enum {
    NESTING_LIMIT = 64,   /* bodies within bodies, and calls within calls */
    NODE_LIMIT = 1000000, /* after functions are expanded */
    IMPORT_LIMIT = 1024,  /* domains, which are searched in turn */
};

/* ONNX's node for gradients, which lowering expands. */
#define GRADIENT_DOMAIN "ai.onnx.preview.training"
#define GRADIENT_OP "Gradient"

struct declaration {
    const char *name;
    const oph_type *type; /* or NULL */
    bool is_hint; /* its shape came from a file, and promises nothing; its element type does */
};
typedef LIST(struct declaration) declaration_list;

struct initializer {
    const char *name;
    oph_value *value; /* one of the two is set */
    oph_parameter *parameter;
};

/* In a function: the node's attribute `name` is the caller's attribute `source`. */
struct attribute_reference {
    const char *name;
    const char *source;
    int64_t kind; /* zero if the file does not say */
};

/* What a file can say of a node beyond oph_node. */
struct node_details {
    int64_t line;         /* in a text file, or zero */
    const char *overload; /* which of several functions of one name; NULL or "" for none */
    const struct attribute_reference *references;
    int64_t reference_count;
    bool shares_tensors; /* its tensor attributes lie in values, as attribute_share needs */
};

typedef LIST(const char *) name_list;

/* No string in it is NULL: what is absent is "". ONNX's own domain is "". */
struct node {
    oph_node spec;
    struct node_details details;
    name_list outer_names; /* what it needs beyond its inputs, as its bodies do */
};

bool node_is_gradient(const struct node *node);

/* The name of its first output, or else its op. */
const char *node_first_output(const struct node *node);

/* What messages call it: its own name, or else the above. */
const char *node_label(const struct node *node);

struct import {
    const char *domain;
    int64_t version;
};
typedef LIST(struct import) import_list;

struct function {
    const char *domain;
    const char *name;
    const char *overload;
    oph_graph *body;
};

/* An attribute that a function takes. */
struct formal_attribute {
    const char *name;
    const oph_attribute *default_value; /* or NULL */
};

struct metadata {
    const char *key;
    const char *value;
};

/* Readers of a format may set the plain fields, and append to `metadata`, from `arena`. */
struct oph_graph {
    struct owner owner;
    struct arena arena;
    atomic_bool frozen;
    int32_t depth;   /* of the graphs inside it */
    bool is_lone_op; /* it stands for one op that is called with no graph */

    const char *name;
    const char *source;  /* the file's name as the user gave it, for messages; or NULL */
    const char *folder;  /* absolute; NULL means the current folder */
    int64_t ir_version;  /* as read, or zero */
    const char *refusal; /* why it cannot be used, if its file had a type that we lack; or NULL */

    declaration_list inputs;
    declaration_list outputs;
    declaration_list declared; /* ONNX's value_info */
    LIST(struct initializer) initializers;
    LIST(struct node *) nodes;
    import_list imports; /* of a model or a function; a body uses those around it */
    LIST(struct function) functions;
    LIST(struct formal_attribute) formals; /* of a function's body */
    LIST(struct metadata) metadata;
    struct map redirects; /* from a path as written, to the one to use */
};

/* oph_graph_add_node and oph_graph_add_function, with what only files have. They copy it. */
MUST_USE oph_error *graph_add_node(oph_graph *graph, const oph_node *spec,
                                   const struct node_details *details);
MUST_USE oph_error *graph_add_function(oph_graph *graph, struct function function);
MUST_USE oph_error *graph_add_formal(oph_graph *body, const char *name,
                                     const oph_attribute *default_value);

/* Ends the error about a type, or an op of ONNX's or Microsoft's, that we lack. */
#define BRIDGE_ADVICE                                                                              \
    "; ONNX Runtime may run this model, and gets your plugins through the ONNX Runtime bridge "    \
    "(docs/bridges.md)"

/* Fails with the graph's own refusal, if it has one. Those of its bodies do not count. */
MUST_USE oph_error *graph_check_supported(const oph_graph *graph);

/* oph_graph_import, for a file: of a domain's imports the last counts, as in ONNX Runtime. */
MUST_USE oph_error *graph_import_last(oph_graph *graph, const char *domain, int64_t version);

/* The version that `imports` gives a domain, or zero. */
int64_t import_version(const import_list *imports, const char *domain);

#endif
