/* A stub: a shared object with no code, made in memory, whose dlopen loads others. It gives two
 * things that dlopen has no flag for: a library can be named by its path, ahead of a namesake that
 * is mapped already, and a function is called after all are relocated but before any constructor.
 */
#ifndef OPHOST_LOADER_STUB_H
#define OPHOST_LOADER_STUB_H

#include "base/arena.h"

/* Makes a stub that needs these files, and calls `hook` first. Symbols are looked up in their
 * order, and constructors run in the reverse. The path lasts until the arena is freed, and the stub
 * must be closed by then. */
MUST_USE oph_error *stub_create(struct arena *arena, const char *const *paths, int64_t count,
                                void (*hook)(void), const char **out_path);

#endif
