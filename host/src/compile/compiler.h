/* The compiler: a list of passes over one program, in compiler.c.
 *
 * A pass keeps what it works out in side arrays, by the `id` of a variable, an operation or a
 * block, and leaves in the program only what later passes or a run need. To add one, write it with
 * build.h, replace.h and infer/infer.h, declare it here and put it in the list. */
#ifndef OPHOST_COMPILE_COMPILER_H
#define OPHOST_COMPILE_COMPILER_H

#include "compile/build.h"
#include "compile/evaluate.h"
#include "compile/survey.h"

struct compiler {
    struct program *program;
    struct arena arena; /* lasts through all the passes */
    struct survey survey;
    struct evaluator evaluator;
    struct workspace *workspace; /* for shape functions */
    int64_t work;                /* so far, in nodes, arguments, attributes and the like */
    /* By the address of a block, the error of each branch that could not be lowered. Such a branch
     * refuses the model, unless a constant condition rules it out. */
    struct map malformed_branches;
    struct capturer capturer; /* of the bodies that are lowered */
    struct map definitions;   /* by text, to the graph */
    operation_list expanded;  /* each is an OPERATION_CHECK, but its block may not have kept it */
    bool has_inlined_ifs;
};

/* Counts work before it is done, so that no model takes long to refuse. The survey cannot see all
 * of it: a body may be passed to a function that uses it often, and gradients add to the graph. */
MUST_USE oph_error *compiler_spend(struct compiler *compiler, int64_t work);

/* `scratch` is freed when the pass ends. An error says where in the model it arose. */
typedef oph_error *compiler_pass(struct compiler *compiler, struct arena *scratch);

/* Turns names into variables, nodes into operations and bodies into blocks, and expands functions.
 * Only the model's inputs, its constants and its parameters have types afterwards. */
compiler_pass lower;

/* Appends the nodes of an op's definition, which has been surveyed, to a block. They take over the
 * output variables of `operation`, and are yet to be inferred. */
MUST_USE oph_error *lower_definition(struct compiler *compiler, struct block *block,
                                     const struct operation *operation, const oph_graph *graph);

/* Finds the inputs that are declared as int64 scalars, but are used as handles. */
compiler_pass find_handles;

/* Gives every variable its fact, and evaluates the constants that may decide a shape. */
compiler_pass infer;

/* Replaces each op that has no kernel for its type or its device with its definition. */
compiler_pass expand;

/* Replaces each If whose condition is a constant with the branch that it takes. */
compiler_pass inline_ifs;

/* Replaces each gradient with operations that compute it. */
compiler_pass differentiate;

/* Evaluates the remaining constants, and drops the operations and captures that are then needless.
 */
compiler_pass fold;

/* Finds the nodes that spell out an op with OPH_OP_REPLACES_DEFINITION, and makes them a fusion. */
compiler_pass rewrite;

/* Chooses each op's device, and checks that it has a kernel there. */
compiler_pass assign_devices;

/* Whether an op has a kernel on the device that is wanted, for any type that it may get. */
bool operation_has_kernel(const struct operation *operation);

/* The plugin whose code an op runs on the CPU. */
const oph_library *operation_cpu_library(const struct operation *operation);

/* Numbers variables, labels and states, and sums up each block for the planner. Until now no pass
 * has had to keep these in step. */
compiler_pass finish;

/* Marks the loaded and the fed resources that some node may change. */
compiler_pass find_mutable;

#endif
