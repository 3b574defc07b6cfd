/* Hidden copies of shared objects. One lies beside its original, which keeps $ORIGIN, debuggers and
 * profilers working. */
#ifndef OPHOST_LOADER_COPY_H
#define OPHOST_LOADER_COPY_H

#include "base/arena.h"

/* Copies the open file that is at `path`, and gives the open copy, which is deleted when the arena
 * is freed. In a folder that cannot be written there is none, and `*out_file` is -1. */
MUST_USE oph_error *copy_create(struct arena *arena, const char *path, int file,
                                const char **out_path, int *out_file);

/* For a file name that may be a copy's: where the original's name lies in it, and its length. */
const char *copy_original_name(const char *name, size_t *out_length);

#endif
