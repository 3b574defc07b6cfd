/* Putting an op's definition in its place, for its own pass and for gradients. */
#ifndef OPHOST_COMPILE_EXPAND_H
#define OPHOST_COMPILE_EXPAND_H

#include "compile/compiler.h"

/* Each takes the last operation of the block, an op that has been inferred. If it is replaced, its
 * definition is appended, inferred and expanded in turn, and gives the same output variables. An
 * error says where it arose. */

/* Replaces it if it has a definition and no kernel. */
MUST_USE oph_error *expand_if_needed(struct compiler *compiler, struct block *block);

/* Replaces it in any case. Its inputs must be those that another use of the op has checked. */
MUST_USE oph_error *expand_copy(struct compiler *compiler, struct block *block);

#endif
