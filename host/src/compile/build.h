/* Making and changing the parts of a program, for the passes. */
#ifndef OPHOST_COMPILE_BUILD_H
#define OPHOST_COMPILE_BUILD_H

#include "compile/program.h"

/* ---- Variables ---- */

/* Whether two types, whose dimensions are symbols, say just the same. */
bool types_equal(const oph_type *a, const oph_type *b);

/* A variable with nothing known of it, or NULL. */
MUST_USE struct variable *variable_create(struct program *program, struct block *block,
                                          const char *name);

/* A variable of the type of another, with `length` put in as its first dimension unless NULL. */
MUST_USE oph_error *variable_create_like(struct program *program, struct block *block,
                                         const struct variable *like, const oph_dim *length,
                                         struct variable **out_variable);

/* Copies a type, whose dimensions are symbols, into the variable. One whose size overflows is an
 * error, and leaves the rank unknown. */
MUST_USE oph_error *variable_set_type(struct program *program, struct variable *variable,
                                      const oph_type *type);

/* Makes the variable a constant, which has no producer, and retains the value. */
MUST_USE oph_error *variable_set_constant(struct program *program, struct variable *variable,
                                          oph_value *value);

/* Says of `variable` all that is known of `source`, whose value it has. */
void variable_copy_fact(struct variable *variable, const struct variable *source);

/* Whether it is a float, or may turn out to be one. Nothing else has a gradient. */
bool variable_may_be_float(const struct variable *variable);

/* The captures that one pass has made, so that a body captures a variable once. Start it with its
 * first two fields. */
struct capturer {
    struct program *program;
    struct arena *scratch;
    variable_list latest; /* by the id of the outer variable */
};

/* Replaces a variable of `block`, or of one around it, with what stands for it in `block`. */
MUST_USE oph_error *variable_capture(struct capturer *capturer, struct block *block,
                                     struct variable **variable);

/* ---- Blocks and operations ---- */

/* An empty body, or NULL. */
MUST_USE struct block *block_create(struct program *program, struct block *parent);

/* Gives the block one more input, with nothing known of it; or returns NULL. */
MUST_USE struct variable *block_add_input(struct program *program, struct block *block,
                                          const char *name);

/* Appends an operation whose inputs and outputs, as many as the site counts, are all absent. */
MUST_USE oph_error *block_add_operation(struct program *program, struct block *block,
                                        enum operation_kind kind, const struct site *site,
                                        struct operation **out_operation);

/* Gives an operation of `block` a variable for one output, with nothing known of it. */
MUST_USE oph_error *operation_add_output(struct program *program, struct block *block,
                                         struct operation *operation, int64_t output,
                                         const char *name);

/* One use of a plugin's op. */
struct op_use {
    struct location location;
    const struct op *op;
    kernel_list kernels;
    const oph_attribute *const *attributes; /* they must last as long as the program */
    int64_t attribute_count;
    struct variable *const *inputs;
    int64_t input_count;
    const char *const *output_names; /* "" leaves an optional one out */
    int64_t output_count;
    struct device *wanted_device;
};

/* Binds the use to its op's signature, and appends it. Its outputs are yet to be inferred. */
MUST_USE oph_error *block_add_op(struct program *program, struct block *block,
                                 const struct op_use *use, struct operation **out_operation);

/* Runs an op's signature and shape function on the facts of its inputs, and changes nothing. The
 * outputs' types lie in the call's scratch memory. `symbols` is as in struct inferring. */
MUST_USE oph_error *operation_infer_types(const struct operation *operation, struct call *call,
                                          const symbol_list *symbols,
                                          struct inferring *out_inferring);

/* In fit.c: whether inputs that the op's signature may take, it takes in every run. */
bool operation_surely_fits(const struct operation *operation);

/* Whether only a run can tell the element type of some input. */
bool operation_has_open_dtype(const struct operation *operation);

/* Whether running it would do nothing, since each of its outputs is a constant. */
bool operation_is_spent(const struct operation *operation);

/* The body that an If takes in every run, or NULL if that is not known or it is no If. */
struct block *operation_certain_branch(const struct operation *operation);

/* Whether the host can run the op without a kernel. With no definition, a spelling may serve. */
static inline bool op_can_be_expanded(const struct op *op) {
    return op_has(op, OPH_OP_HAS_DEFINITION) ||
           (op->descriptor.spellings && !op->descriptor.compute);
}

/* Whether a name of the op, or of one of its outputs, is one that no model file may use. In ONNX's
 * domain and in ophost's own, those that start with an underscore are kept for gradients. */
bool op_name_is_internal(const struct op *op, const char *name);

enum cast_kind { NOT_A_CAST, CAST, CAST_LIKE, IDENTITY };

/* ONNX's ops that change nothing when their input already has the type of their output. */
enum cast_kind cast_kind_of(const char *domain, const char *op);

#endif
