/* A bundle: a plugin's file and its private libraries, read but not yet mapped.
 *
 * A library is private if the plugin, or another such library, finds it through a path of its own:
 * DT_RUNPATH, DT_RPATH or a name with a slash. The rest are shared with the process. */
#ifndef OPHOST_LOADER_BUNDLE_H
#define OPHOST_LOADER_BUNDLE_H

#include "base/map.h"
#include "loader/elf.h"
#include "loader/mapped.h"

struct object {
    const char *name; /* that it is needed by; "" for the plugin */
    const char *path;
    struct file_id file;
    uint64_t size;
    struct elf elf;
    const struct object *needed_by; /* the first that needs it */
    LIST(struct object *) uses;     /* those that it needs, or takes a symbol from */
    bool is_copy;
    bool is_the_process_own; /* no host mapped it, but someone has; so it was not read */

    /* For mapping it. */
    uint64_t links_digest;
    int64_t reach;          /* how many objects it uses, directly or not, with itself */
    struct mapping mapping; /* `base` is zero until it is known to be mapped */
    const char *mapped_as;  /* the dynamic linker's name, if this load has mapped it */
    bool is_pinned;         /* a reference that the dynamic linker does not know of leads to it */
};

struct bundle {
    struct arena arena;
    LIST(struct object *) objects; /* the plugin, then its libraries in the order of a look-up */
    LIST(const char *) shared;     /* the names of the other libraries that they need */
    uint64_t digest;               /* of the contents of all the objects */

    /* For mapping it. */
    struct map definitions; /* the first of each name */
    LIST(void *) in_use;    /* handles of the libraries, of both kinds, that were mapped before */
};

/* Reads the plugin at an absolute path. Start with `{.arena.host = host}`, and free the arena
 * whatever happens. */
MUST_USE oph_error *bundle_read(struct bundle *bundle, const char *path);

/* Points an object at another file, which the bundle then closes, and reads that. */
MUST_USE oph_error *bundle_read_object(struct bundle *bundle, struct object *object,
                                       const char *path, int file);

/* Consumes `error`, and puts a library's path in front. The plugin's is left to the caller. */
MUST_USE oph_error *object_error(const struct object *object, oph_error *error);

#endif
