/* Putting one variable in the place of another, wherever it is read or named. A pass notes its
 * replacements as it goes, and one walk at its end applies them all. */
#ifndef OPHOST_COMPILE_REPLACE_H
#define OPHOST_COMPILE_REPLACE_H

#include "compile/program.h"

struct replacements {
    struct program *program;
    struct variable **by_id;
    int64_t count; /* variables that are made later cannot be replaced */
};

MUST_USE oph_error *replacements_init(struct replacements *replacements, struct program *program,
                                      struct arena *scratch);

/* `replacement` takes over the labels and declared types of `variable`, which is dropped. It must
 * come to lie in the same block, be computed before the readers, and not be replaced later. */
void replace_variable(struct replacements *replacements, struct variable *variable,
                      struct variable *replacement);

/* Applies those so far to what one operation reads: its inputs, and what its bodies capture. */
void replacements_apply(const struct replacements *replacements, struct operation *operation);

/* Applies them to the whole program. */
void replacements_finish(const struct replacements *replacements);

#endif
