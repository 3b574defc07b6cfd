/* Reading a struct that starts with its size, from code built with an older or newer header. */
#ifndef OPHOST_BASE_SIZED_H
#define OPHOST_BASE_SIZED_H

#include "base/error.h"

/* Fills `*ours` from `theirs`, with zeros for what it lacks, or for all of it if it is NULL. A
 * field beyond ours that is set asks for something that this host does not have. */
#define SIZED_READ(type, ours, theirs) sized_read(#type, ours, sizeof(type), theirs)
MUST_USE oph_error *sized_read(const char *name, void *ours, size_t size, const void *theirs);

/* Whether `theirs` reaches to the end of a field, for one that is needed before it has been read.
 */
#define SIZED_HAS(type, theirs, field)                                                             \
    ((theirs)->size >= offsetof(type, field) + sizeof(__typeof__((theirs)->field)))

/* Refuses flags that this host does not know. */
MUST_USE oph_error *sized_check_flags(const char *name, uint64_t flags, uint64_t known);

#endif
