/* What is being checked: the user's settings, the plugins, and one op of theirs. */
#ifndef OPHOST_CHECK_SUBJECT_H
#define OPHOST_CHECK_SUBJECT_H

#include <ophost/host.h>
#include <stdbool.h>

enum { MOST_PLUGINS = 16, MOST_OVERRIDES = 64 };

/* An --attr OP.NAME=VALUE. */
struct override {
    const char *op, *name, *value;
};

struct settings {
    const char *plugins[MOST_PLUGINS]; /* those that it needs, then the one to check */
    int plugin_count;
    struct override overrides[MOST_OVERRIDES];
    int override_count;
    const char *only_op;     /* or NULL */
    const char *user_folder; /* where the paths in overrides start from */
    uint64_t seed;
};

struct example;

struct subject {
    const struct settings *settings;
    /* An ordinary host that lasts as long as the process. It holds descriptions, examples and
     * copies of results, so that the hosts under test hold only what is being tested. */
    oph_host *catalog;
    const oph_library_info *libraries[MOST_PLUGINS];
    const oph_library_info *library; /* the one to check */
    const oph_op_info *op;
    struct example *accepted; /* the examples that the op has run on, samples first */
};

/* Loads the plugins into the catalog. */
void subject_open(struct subject *subject, const struct settings *settings);

/* The ops to check are the plugin's own, and those of the others that it has kernels for. Returns
 * NULL past the last. */
const oph_op_info *subject_find_op(const struct subject *subject, int64_t index);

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

/* A host on the guarded allocator, with the plugins loaded. The check fails as soon as it logs a
 * release of a reference that was not held. */
oph_host *subject_open_host(const struct subject *subject);

#endif
