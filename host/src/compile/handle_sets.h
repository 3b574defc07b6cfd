/* Sets of variables that may hold the same handle, since they pass through a type variable, an
 * alias, a capture or a loop. */
#ifndef OPHOST_COMPILE_HANDLE_SETS_H
#define OPHOST_COMPILE_HANDLE_SETS_H

#include "compile/program.h"

/* A union-find node for each variable, by its id. */
struct handle_set {
    struct handle_set *leader; /* NULL in the one that stands for the set */
    const char *resource_type; /* if some op takes or gives a member of the set as a resource */
};

/* NULL if out of memory. */
MUST_USE struct handle_set *handle_sets_create(struct arena *arena, const struct program *program);

struct handle_set *handle_set_of(struct handle_set *members, const struct variable *variable);

#endif
