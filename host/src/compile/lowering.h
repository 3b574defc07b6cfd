/* What the files that lower a graph to a program share. Each section names its file. */
#ifndef OPHOST_GRAPH_LOWERING_H
#define OPHOST_GRAPH_LOWERING_H

#include "compile/survey.h"

struct lowering {
    struct program *program;
    struct survey *survey;
    struct workspace *workspace;
    struct map symbols;    /* by name, to the dimension */
    struct map parameters; /* by address, to the variable */
    int64_t work;          /* so far, in nodes, calls, arguments and attributes */
    int64_t gradient_count;
    uint64_t fold_allowance; /* the bytes that folded constants may still take */

    /* A file declares a handle as an int64 scalar. When an op turns out to take an input of the
     * model as a resource, its type is noted here, and lowering is done again knowing it. */
    const char **handle_inputs;
    bool found_handle;
};

/* An attribute, and the scope that it was written in, whose names a body sees. */
struct scoped_attributes {
    const oph_attribute **items;
    struct scope **scopes;
    int64_t count;
};

/* Where a node should run. */
struct placement {
    struct device *device;
    bool is_named; /* by the node itself, which makes it a demand */
};

/* The names of one use of a graph. Bodies start a block; functions do not. */
struct scope {
    struct lowering *lowering;
    struct arena arena;
    struct scope *parent; /* NULL for the model and for functions */
    struct block *block;
    int64_t depth;
    const struct nest *nest;
    struct device *default_device;
    struct map names;
    struct map output_types;
    struct map declared_types;

    /* Of the function that it is in, if any. */
    const import_list *imports;
    const struct location *caller;
    const struct scoped_attributes *arguments;
};

/* A node on its way to becoming an operation. */
struct use {
    struct scope *scope;
    const struct node *node;
    const struct callee *callee;
    struct location location;
    struct placement placement;
    struct scoped_attributes attributes;
    struct variable **inputs;  /* one for each of the node's; NULL if absent */
    struct variable **outputs; /* likewise, to be filled in */
    bool has_effect;
    bool error_has_location; /* the error being returned already says where it arose */
};

static inline struct arena *program_arena(const struct scope *scope) {
    return &scope->lowering->program->arena;
}

/* ---- program.c ---- */

/* Counts work before it is done, so that no model takes long to refuse. The survey cannot see all
 * of it: a body may be passed to a function that uses it often, and gradients add to the graph. */
MUST_USE oph_error *lowering_spend(struct lowering *lowering, int64_t work);
COLD MUST_USE NON_NULL oph_error *program_too_large(void);

/* ---- variable.c ---- */

/* A variable with nothing known of it, or NULL. */
MUST_USE struct variable *variable_create(struct program *program, struct block *block,
                                          const char *name);

/* A variable of the type of another, with `length` put in as its first dimension unless NULL. */
MUST_USE oph_error *variable_create_like(struct program *program, struct block *block,
                                         const struct variable *like, const oph_dim *length,
                                         struct variable **out_variable);

/* Copies a type, whose dimensions are symbols, into the variable. */
MUST_USE oph_error *variable_set_type(struct program *program, struct variable *variable,
                                      const oph_type *type);

/* Makes the variable a constant, and retains the value. */
MUST_USE oph_error *variable_set_constant(struct program *program, struct variable *variable,
                                          oph_value *value);

/* Replaces a variable of `block`, or of one around it, with what stands for it in `block`. */
MUST_USE oph_error *variable_capture(struct program *program, struct block *block,
                                     struct variable **variable);

/* ---- scope.c ---- */

/* Adds a type that the graph declares, or NULL, to what is known of a variable. */
MUST_USE oph_error *scope_refine(struct scope *scope, struct variable *variable, const char *name,
                                 const oph_type *declared);

/* Gives a variable a name, and applies what is declared of that name. In a function, a NULL
 * variable is an argument that the caller left out. */
MUST_USE oph_error *scope_define(struct scope *scope, const char *name, struct variable *variable);

/* Notes a name for watch points. `node` is what computes the variable, if anything does. A NULL
 * variable gets no label. */
MUST_USE oph_error *scope_label(struct scope *scope, const char *name, struct variable *variable,
                                const struct node *node);

/* The variable of that name as the scope's block sees it; NULL for "" and absent arguments. */
MUST_USE oph_error *scope_find(struct scope *scope, const char *name,
                               struct variable **out_variable);

/* Reads the graph's declarations, and defines its constants and parameters. */
MUST_USE oph_error *scope_open(struct scope *scope, const oph_graph *graph);

/* ---- lower_attributes.c ---- */

/* Lists the node's own attributes, and those that it takes from the caller of its function. */
MUST_USE oph_error *use_gather_attributes(struct use *use);

/* Gives the scope of a function the attributes of the node that calls it, and its defaults. */
MUST_USE oph_error *use_bind_formals(struct use *use, struct scope *inner,
                                     struct scoped_attributes *arguments);

/* As attributes_match, for a node that the host lowers itself; each must be of its very kind. */
MUST_USE oph_error *use_match_attributes(const struct use *use, const oph_attribute_info *taken,
                                         int64_t count, int64_t *out_indexes);

/* ---- lower.c ---- */

/* Sets the lowering's `program`, which the caller frees also after a failure. */
MUST_USE oph_error *lower_model(struct lowering *lowering, oph_graph *graph);

/* Lowers the graph in one of a node's attributes into `block`, which is either a new one whose
 * `inputs` are set, or the node's own. Gives the variables of its outputs. */
MUST_USE oph_error *lower_body(struct use *use, int64_t attribute, struct block *block,
                               variable_list *out_outputs);

/* ---- lower_op.c ---- */

MUST_USE oph_error *lower_op(struct use *use);

/* Refuses, in a model that was read, an op or an output that std.so keeps for its gradients. */
MUST_USE oph_error *use_check_public(const struct use *use);

/* Says that the variable is used as a resource of this type, unless NULL. See `handle_inputs`. */
void notice_handle(struct lowering *lowering, struct variable *variable, const char *resource_type);

/* An operation with the node's location and inputs, and room for `input_count` and `output_count`.
 */
MUST_USE struct operation *operation_create(const struct use *use, int64_t input_count,
                                            int64_t output_count);

/* Gives the operation a variable for one output, and hands it to the node. */
MUST_USE oph_error *operation_add_output(struct operation *operation, struct use *use,
                                         int64_t output, const oph_type *type);

/* Puts the operation at the end of a block, which takes on its effects and those of its bodies. */
MUST_USE oph_error *block_append(struct program *program, struct block *block,
                                 struct operation *operation);

/* Gives an op's operation an optional output that its node left out. */
MUST_USE oph_error *operation_want_output(struct lowering *lowering, struct block *block,
                                          struct operation *operation, int64_t output);

/* ---- fold.c ---- */

/* Makes constants of the outputs whose contents are already decided, if it is safe and cheap. */
MUST_USE oph_error *fold_operation(struct lowering *lowering, const struct operation *operation,
                                   oph_dtype dtype);

/* ---- place.c ---- */

/* Sets the devices of an op's operation and of its outputs, and checks that it has a kernel. */
MUST_USE oph_error *place_operation(struct operation *operation, struct use *use, oph_dtype dtype);

/* ---- lower_control.c ---- */

MUST_USE oph_error *lower_control(struct use *use);

/* ---- gradient.c ---- */

MUST_USE oph_error *lower_gradient(struct use *use);

#endif
