/* A program: a graph that has been checked and inferred. Ops are resolved, functions expanded,
 * constants folded, and names replaced by variables. It never changes once it is made.
 * compile/compiler.h has the passes that make it. */
#ifndef OPHOST_COMPILE_PROGRAM_H
#define OPHOST_COMPILE_PROGRAM_H

#include "compile/control_rules.h"
#include "graph/graph.h"
#include "op/infer.h"

struct variable {
    struct fact fact; /* true in every run that succeeds, so no hint is part of it */
    const char *name; /* "" for an output that its node leaves out */
    struct block *block;
    int64_t id;    /* in the program's `variables` */
    int64_t index; /* in its block */

    /* Where its value comes from: at most one of these, or else it is an input of its block. */
    struct operation *producer;
    oph_value *constant;
    oph_parameter *parameter; /* only in the outermost block, so that a run sees one value */
    struct variable *outer;   /* the variable of the enclosing block that it stands for */

    struct operation *folded_from; /* what was evaluated to give the constant, or NULL */
    oph_value *fallback;           /* for an input of the model that is not fed */
    /* Of such an input, if its rank is known: the dimensions that a fed value must have. Its fact
     * has symbols of its own for them, since the default is not held to other inputs' sizes. */
    const oph_dim *fed_dims;
    struct device *device; /* where its producer leaves it, or its loop keeps it */
    struct label *labels;  /* its names, the last first */
    struct declared_type *declared_types;
    /* Its fact is true only if what was declared, of it or of a value before it, is. */
    bool relies_on_declaration;
    /* A value that one branch of an If hands to a gradient, or a stack of such. As a constant, it
     * is the blank that the other branch gives instead. See session/control.h. */
    bool may_be_blank;
    bool is_kept_for_gradient; /* it is a result of its body because a gradient needs it */
    /* Of a loading node's output or a model's input: a handle that some node may take as `mut`. */
    bool is_mutable;
};
typedef LIST(struct variable *) variable_list;

/* What the model says of a variable. The element type must be true. So must the shape, unless it is
 * a hint: inference then ignores it, and a run that contradicts it only warns. */
struct declared_type {
    const char *name;
    const oph_type *written;
    oph_type type; /* the same, with symbols for the names of its dimensions */
    bool is_hint;
    struct variable *variable;
    struct declared_type *next; /* of the same variable */
    /* NULL, or for each axis of a hint, an earlier one in the block that has the same name. */
    struct declared_axis *namesakes;
};

struct declared_axis {
    const struct declared_type *declared; /* or NULL */
    int32_t axis;
};

/* Whether a value of this type can have the declared element type. */
bool declared_dtype_fits(const struct declared_type *declared, const oph_type *type);

/* The error for a value whose type is not the declared one. */
COLD MUST_USE NON_NULL oph_error *declared_type_error(const struct declared_type *declared,
                                                      const oph_type *type,
                                                      const symbol_list *symbols);

/* One use of a function or a body, and the uses that lead to it. */
struct call_path {
    const struct call_path *parent; /* NULL in the outermost graph */
    const struct node *node;
    const char *branch; /* the attribute of an If; otherwise NULL */
    bool starts_block;
    bool repeats; /* it is a loop's body, or lies in one */
};

/* A name that the model gives to a variable, at any depth. The inputs of functions have none. */
struct label {
    const char *name;
    const struct call_path *call_path;
    struct variable *variable;
    struct label *next_of_variable;
    const struct node *node; /* that computes it, or first reads an initializer; or NULL */
    int64_t index;           /* in the program's `labels` */
    /* Rises in the order of computation, in which an initializer comes with its first reader. */
    int64_t position;
    bool is_initializer;
};
typedef LIST(struct label *) label_list;

enum operation_kind {
    OPERATION_OP,
    OPERATION_IF,
    OPERATION_LOOP,
    OPERATION_SCAN,
    /* Its inputs are the x's and then y. None is left in a finished program. */
    OPERATION_GRADIENT,
    /* A tensor as one string, and back. A stack's items have one shape, but strings may differ in
     * length, so this is how a loop keeps values of changing shapes for its gradient. */
    OPERATION_PACK,
    OPERATION_UNPACK,
    /* An op whose definition follows it. It only infers, so that a run refuses the inputs that the
     * op does. It is needed whenever one of its outputs is, but is not their producer. */
    OPERATION_CHECK,
    OPERATION_COPY, /* only the planner makes these */
};

/* How Scan walks one of its sequences. */
struct scan_axis {
    int64_t axis; /* may be negative */
    bool reversed;
};

struct operation {
    enum operation_kind kind;
    bool has_effect;
    /* Inference refused its inputs, in a conditional block. A run that reaches it fails there. */
    bool is_refused;
    /* A run chooses between a kernel and the op's definition, once it knows the inputs' types. */
    bool is_deferred;
    bool names_device; /* its node does, which makes `wanted_device` a demand */
    bool follows_data; /* a gradient's sum or fill, which goes where the values around it are */
    struct site site;  /* if it is not an op, only its location and counts */
    /* NULL for an optional one that is absent. */
    struct variable **inputs;
    struct variable **outputs;
    int64_t id;                   /* below the program's `operation_count` */
    int64_t state_index;          /* in the program's `stateful`, or -1 */
    struct device *wanted_device; /* the site has the one that it got */

    struct fusion *fusion; /* that it is a member of, or NULL */

    const struct variable *packed; /* of an unpacking: what it gives again */

    struct block *bodies[2];      /* If has two */
    int64_t carried_count;        /* of Loop and Scan */
    const struct scan_axis *axes; /* of Scan: its scanned inputs, then its scanned outputs */
};
typedef LIST(struct operation *) operation_list;

/* An op that computes in one step what some operations of a block do. Those stay in the block, and
 * remain the producers: a plan takes the op in their place unless it needs a value within them. */
struct fusion {
    struct operation operation;
    operation_list members; /* in the block's order */
    int64_t index;          /* in the block's `fusions` */
};
typedef LIST(struct fusion *) fusion_list;

static inline bool operation_loads_mutable(const struct operation *operation) {
    return operation->outputs[0] && operation->outputs[0]->is_mutable;
}

/* Where the carried values start among the inputs of a loop and its body, and the body's outputs.
 */
static inline int64_t operation_first_input(const struct operation *operation) {
    return operation->kind == OPERATION_LOOP ? 2 : 0;
}
static inline int64_t operation_first_result(const struct operation *operation) {
    return operation->kind == OPERATION_LOOP ? 1 : 0;
}

/* A Scan's other inputs are its sequences. */
static inline int64_t operation_unscanned_count(const struct operation *operation) {
    return operation->kind == OPERATION_SCAN ? operation->carried_count
                                             : operation->site.input_count;
}

/* Where control flow needs a result of its body: with its own output, or a condition on the CPU. */
static inline struct device *operation_result_device(const struct operation *operation,
                                                     int64_t result) {
    int64_t output = result - operation_first_result(operation);
    return output < 0 ? NULL : operation->outputs[output]->device;
}

/* Where the operation needs an input that it does not scan. False if it is absent, or if any device
 * will do. */
bool operation_reads_on(const struct operation *operation, int64_t input,
                        struct device **out_device);

/* The model, or one body in it. */
struct block {
    struct block *parent;
    struct call_path *call_path; /* of a body that the model has; otherwise NULL */
    int64_t id;                  /* below the program's `block_count` */
    variable_list inputs;
    variable_list outputs;
    variable_list captures;    /* the variables that have an `outer` */
    operation_list operations; /* in an order in which they can run */
    fusion_list fusions;
    label_list labels;
    LIST(const struct declared_type *) unproven; /* what only a run can confirm */
    int64_t variable_count;
    bool is_conditional; /* a full run of the model may never enter it */
    bool has_effect;
    bool is_serial; /* it has an effect, or state that one thread at a time may use */
};

/* What an operation reads: its inputs, which may be NULL, and then what its bodies capture. */
int64_t operation_read_count(const struct operation *operation);
const struct variable *operation_read_at(const struct operation *operation, int64_t index);

struct program {
    struct arena arena;
    oph_graph *graph;
    struct block block;
    struct map names;        /* of the outermost graph, to variables, in the order of computation */
    variable_list variables; /* the model's inputs first; one that was dropped has no block */
    int64_t operation_count;
    int64_t block_count;
    label_list labels;
    fusion_list fusions; /* of all the blocks */
    symbol_list symbols;
    operation_list stateful; /* those with per-node state or a resource to load */
    LIST(oph_library *) libraries;
    name_list paths; /* as written, once for each use */
    LIST(struct device *) devices;
    struct catalog *catalog; /* if an operation is deferred */
    uint64_t flags;          /* of the session */
    uint64_t load_bytes;     /* the budget that folding had, which preparing constants gets too */
};

/* Compiles a graph, and freezes it. Of the `options`, which are whole, it follows the device and
 * keeps folding within the limits. With NULL the program is only to be described, and no device is
 * looked for. */
MUST_USE oph_error *program_create(oph_graph *graph, const oph_session_options *options,
                                   struct program **out_program);

/* A program of one deferred operation of `outer`, which must outlive it. Its inputs and outputs are
 * those that `call` has, and it is for the types and shapes of those inputs alone. */
MUST_USE oph_error *program_create_for_call(const struct program *outer,
                                            const struct operation *operation, const oph_call *call,
                                            struct program **out_program);
void program_free(struct program *program);

/* Parses a plugin's definitions and spellings, so that one with a fault is refused as it loads. */
MUST_USE oph_error *library_check_definitions(const oph_library *library);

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

MUST_USE oph_error *inference_create(oph_graph *graph, const oph_session_options *options,
                                     oph_inference **out_inference);

#endif
