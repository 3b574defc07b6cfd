/* Making a plugin's own functions and data win over those of the process.
 *
 * The dynamic linker looks for each name in the process first, so a plugin's step() is glibc's.
 * RTLD_DEEPBIND would also take malloc and libc's data from the wrong place, and the sanitizers
 * refuse it. So the dynamic linker does its work as always, and then each reference to a name that
 * the bundle defines, but which was bound outside it, is written again. */
#ifndef OPHOST_LOADER_BIND_H
#define OPHOST_LOADER_BIND_H

#include "loader/bundle.h"

/* Finds the bundle's definitions, and adds to each object's `uses`. Says whether any reference is
 * to one of them. */
MUST_USE oph_error *bind_prepare(struct bundle *bundle, bool *out_is_needed);

/* Binds the references of an object that has been relocated, and has run no code yet. */
MUST_USE oph_error *bind_object(const struct bundle *bundle, const struct object *object);

#endif
