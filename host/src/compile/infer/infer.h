/* Inference, for its own pass and for the passes that add operations afterwards. It changes facts,
 * and never the form of the program, so it can go over a loop's body more than once. */
#ifndef OPHOST_COMPILE_INFER_INFER_H
#define OPHOST_COMPILE_INFER_INFER_H

#include "compile/build.h"
#include "compile/compiler.h"

/* Gives the outputs of an op in `block` their facts. An error does not say where it arose. In a
 * conditional block, inputs that the op refuses are no error: see `is_refused`. */
MUST_USE oph_error *infer_op(struct compiler *compiler, const struct block *block,
                             struct operation *operation);

/* Start one with its first two fields. */
struct inference_pass {
    struct compiler *compiler;
    struct arena *scratch;
    struct map loops; /* by the address of a Loop; see control.c */
};

/* Infers any operation of `block`, with its bodies and what is declared of its outputs. */
MUST_USE oph_error *infer_operation(struct inference_pass *pass, const struct block *block,
                                    struct operation *operation);

/* The only body of an If that is inferred, since it will be inlined; or NULL. */
struct block *branch_to_inline(const struct compiler *compiler, const struct operation *operation);

/* ---- For the files of the pass ---- */

/* Infers a block whose inputs have their types. */
MUST_USE oph_error *infer_block(struct inference_pass *pass, struct block *block);

/* The same for If, Loop or Scan, with its bodies. */
MUST_USE oph_error *infer_control(struct inference_pass *pass, const struct block *block,
                                  struct operation *operation);

/* Consumes an error that inference met in `block`, or NULL. If the block is conditional it returns
 * NULL: a run makes every check that inference does, so it fails if it gets that far. */
MUST_USE oph_error *defer_to_run(const struct block *block, oph_error *error);

/* Adds to a variable's fact what the model declares of it, but for the shapes that are hints. */
MUST_USE oph_error *apply_declared_types(struct program *program, struct variable *variable);

#endif
