/* The libraries of a host. A change swaps in a new immutable catalog, so whoever reads one sees
 * each plugin wholly or not at all, and in a single generation. */
#ifndef OPHOST_OP_REGISTRY_H
#define OPHOST_OP_REGISTRY_H

#include "op/library.h"

struct catalog {
    struct owner owner;
    int64_t count;
    oph_library *libraries[];
};

/* `check` is what a higher layer has to say of each library that is added. */
MUST_USE struct registry *registry_create(oph_host *host,
                                          oph_error *(*check)(const oph_library *library));
void registry_destroy(struct registry *registry);

/* Drops every library, and refuses any later use. */
void registry_close(struct registry *registry);

/* The current catalog, whose owner the caller releases. */
MUST_USE oph_error *registry_read(oph_host *host, struct catalog **out_catalog);

/* A catalog of the libraries of `base`, and of the current ones that serve a domain which it lacks.
 */
MUST_USE oph_error *registry_extend(oph_host *host, const struct catalog *base, const char *domain,
                                    struct catalog **out_catalog);

/* Takes `old` out and puts `added` in, as one step; either may be NULL. Fails if `added` clashes.
 */
MUST_USE oph_error *registry_replace(oph_host *host, const oph_library *old, oph_library *added);

/* Returns the error of a plugin that was refused, with the loaded one that is in its way. */
MUST_USE oph_error *error_with_rival(oph_error *error, oph_library *rival);

/* The op of that full name with the greatest `since` that is not above `version`, or NULL. */
const struct op *catalog_find_op(const struct catalog *catalog, const char *name, int64_t version);

/* The newest version of a domain that is served, or zero if it is not loaded. */
int64_t catalog_domain_version(const struct catalog *catalog, const char *domain);

/* The kind of device with that name, which may be NULL, or with that DLPack type; or NULL. */
struct device_kind *catalog_find_device_kind(const struct catalog *catalog, const char *name,
                                             int64_t type);

/* The kernels that serve one version of an op, on any device. */
typedef LIST(const struct kernel *) kernel_list;
MUST_USE oph_error *catalog_find_kernels(const struct catalog *catalog, const struct op *op,
                                         struct arena *arena, kernel_list *out_kernels);

#endif
