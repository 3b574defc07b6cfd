/* What is being checked: the plugins, and one op of theirs. */
#ifndef OPHOST_CHECK_SUBJECT_H
#define OPHOST_CHECK_SUBJECT_H

#include <ophost/host.h>

#include "monitor/objects.h"
#include "settings.h"

struct subject {
    const struct settings *settings;
    /* An ordinary host. It loads the plugins and holds copies of results, and runs nothing. */
    oph_host *catalog;
    /* The host that runs them, through the monitor and on guarded memory. */
    oph_host *host;
    const oph_library_info *libraries[MOST_PLUGINS];
    int library_count;
    const oph_library_info *library; /* the one to check */
    const struct object *object;     /* its shared object */
    int64_t blocks_at_load;
    const oph_op_info *op;
};

void subject_open(struct subject *subject, const struct settings *settings);

/* Whether running has left memory in a static cache or the like. */
bool subject_keeps_memory(const struct subject *subject);

/* ---- Ops ---- */

/* Every op of every plugin; NULL past the last. */
const oph_op_info *subject_op_at(const struct subject *subject, int64_t index);

/* The ops to check are the plugin's own, and those of the others that it has kernels for. */
const oph_op_info *subject_find_op(const struct subject *subject, int64_t index);

const oph_library_info *subject_library_of(const struct subject *subject, const oph_op_info *op);

/* "fst.OpenFstLoad", or with several versions "Add-14". */
const char *subject_name_op(const struct subject *subject, const oph_op_info *op);

/* Whether `name` is the op's, with or without its domain. */
bool op_is_called(const oph_op_info *op, const char *name);

/* Whether a kernel is for this version of the op. */
bool kernel_serves(const oph_kernel *kernel, const oph_op_info *op);

static inline bool op_is_pure(const oph_op_info *op) {
    return !(op->flags & OPH_OP_EFFECT);
}

/* Its position in the signature, or -1. */
int64_t op_find_attribute(const oph_op_info *op, const char *name);

/* ---- Resource types ---- */

/* A `type` of NULL means any. An op needs what it takes, unless that input is optional. */
bool op_takes(const oph_op_info *op, const char *type);
bool op_needs(const oph_op_info *op, const char *type);
bool op_gives(const oph_op_info *op, const char *type);

/* The first that it names, or NULL. */
const char *op_resource_type(const oph_op_info *op);

const oph_resource_type *subject_find_type(const struct subject *subject, const char *name);

/* The ops that resource types join, however indirectly. An op that names none is alone in its. */
enum { MOST_FAMILY_OPS = 64 };
struct family {
    const oph_op_info *ops[MOST_FAMILY_OPS];
    int count;
};

struct family subject_find_family(const struct subject *subject, const oph_op_info *op);
bool family_has(const struct family *family, const oph_op_info *op);

#endif
