/* What the files of the lowering pass share. Each section names its file. */
#ifndef OPHOST_COMPILE_LOWER_LOWERING_H
#define OPHOST_COMPILE_LOWER_LOWERING_H

#include "compile/build.h"
#include "compile/compiler.h"

struct lowering {
    struct compiler *compiler;
    struct program *program;
    struct arena *scratch;
    struct map symbols;      /* by name, to the dimension */
    struct map parameters;   /* by address, to the variable */
    bool error_has_location; /* the error being returned already says where it arose */
};

/* Attributes, each with the scope that it was written in, whose names a body sees. */
struct scoped_attributes {
    const oph_attribute **items;
    struct scope **scopes;
    int64_t count;
};

/* One call of a function, or one use of an op's definition. */
struct function_call {
    const struct location *location;
    struct scope *scope;       /* of the function's body, in which its defaults are written */
    const struct map *formals; /* as the survey has them */
    const struct scoped_attributes *arguments;
    struct map given;    /* by name, to the entry among the `items` of those */
    const struct op *op; /* of a definition */
};

/* The names of one use of a graph. Bodies start a block; functions do not. */
struct scope {
    struct lowering *lowering;
    struct arena arena;
    const oph_graph *graph;
    struct scope *parent; /* NULL for the model and for functions */
    struct block *block;
    int64_t depth;
    const struct call_path *call_path;
    struct device *default_device;
    struct map names;
    struct map results; /* of a definition: by name, the variables that its nodes are to give */

    const import_list *imports;       /* of the function that it is in, or the model's */
    const struct function_call *call; /* of that function, or NULL */

    const struct node *last_effect; /* the last node so far that has one */
    int64_t last_effect_index;
};

/* A node on its way to becoming an operation. */
struct use {
    struct scope *scope;
    const struct node *node;
    const struct callee *callee;
    struct location location;
    struct device *device;
    struct scoped_attributes attributes;
    struct variable **inputs;  /* one for each of the node's; NULL if absent */
    struct variable **outputs; /* likewise, to be filled in */
    bool has_effect;
};

static inline struct program *scope_program(const struct scope *scope) {
    return scope->lowering->program;
}

/* The names in a definition are not the model's. */
static inline bool scope_is_in_definition(const struct scope *scope) {
    return scope->call && scope->call->op;
}

/* ---- walk.c ---- */

/* Lowers the scope's graph into its block, and lists the variables of its outputs. */
MUST_USE oph_error *lower_graph(struct scope *scope, struct variable *const *inputs,
                                int64_t input_count, variable_list *out_outputs);

/* Lowers the graph in one of a node's attributes into a new block in `parent`, whose inputs it
 * gives `input_count` variables. After an error the block, if there is one, has no outputs. */
MUST_USE oph_error *lower_body(struct use *use, int64_t attribute, struct block *parent,
                               int64_t input_count, struct block **out_body);

/* Consumes `error`, and returns it with the node's location, unless it has one. */
MUST_USE oph_error *use_locate_error(const struct use *use, oph_error *error);

/* ---- scope.c ---- */

/* Gives a variable a name. In a function, a NULL one is an argument that the caller left out. */
MUST_USE oph_error *scope_define(struct scope *scope, const char *name, struct variable *variable);

/* Notes a name for watch points. `node` is what computes the variable, if anything does. A NULL
 * variable gets no label. */
MUST_USE oph_error *scope_label(struct scope *scope, const char *name, struct variable *variable,
                                const struct node *node);

/* The variable that the scope itself has under that name, or NULL. */
struct variable *scope_own_variable(const struct scope *scope, const char *name);

/* The variable of that name as the scope's block sees it; NULL for "" and absent arguments. */
MUST_USE oph_error *scope_find(struct scope *scope, const char *name,
                               struct variable **out_variable);

/* Defines the graph's constants and parameters. */
MUST_USE oph_error *scope_define_initializers(struct scope *scope);

/* ---- declare.c ---- */

/* Gives an input of the model the type that is declared, or leaves it unknown for NULL. */
MUST_USE oph_error *declare_model_input(struct lowering *lowering, struct variable *input,
                                        const oph_type *type);

/* Gives such an input the value that it has when it is not fed. */
MUST_USE oph_error *declare_default(struct lowering *lowering, struct variable *input,
                                    oph_value *value);

/* Notes any other declaration on its variable, which may be NULL. Inference does the rest. */
MUST_USE oph_error *scope_declare(struct scope *scope, const struct declaration *declaration,
                                  struct variable *variable);

/* ---- definition.c ---- */

/* If `name` is among the scope's results, puts that variable in the place of a node's output. */
void scope_take_result(const struct scope *scope, const char *name, struct variable **variable);

/* ---- attributes.c ---- */

/* Lists the node's own attributes, and those that it takes from the caller of its function. */
MUST_USE oph_error *use_gather_attributes(struct use *use);

/* Gives a call the attributes of its node. */
MUST_USE oph_error *use_bind_formals(const struct use *use, struct function_call *call);

/* As attributes_match, for a node that the host lowers itself; each must be of its very kind. */
MUST_USE oph_error *use_match_attributes(const struct use *use, const oph_attribute_info *taken,
                                         int64_t count, int64_t *out_indexes);

/* ---- nodes.c ---- */

MUST_USE oph_error *lower_op(struct use *use);
MUST_USE oph_error *lower_gradient(struct use *use);

/* ---- control.c ---- */

MUST_USE oph_error *lower_if(struct use *use);
MUST_USE oph_error *lower_loop(struct use *use);
MUST_USE oph_error *lower_scan(struct use *use);

#endif
