/* The registry. */
#include "op/registry.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "base/lock.h"
#include "op/device.h"

struct registry {
    struct lock lock;
    struct catalog *catalog; /* NULL while it is empty */
    oph_error *(*check)(const oph_library *library);
    bool closed;
};

struct registry *registry_create(oph_host *host, oph_error *(*check)(const oph_library *library)) {
    struct registry *registry = host_allocate(host, sizeof *registry);
    if (!registry) return NULL;
    lock_init(&registry->lock);
    registry->check = check;
    return registry;
}

void registry_destroy(struct registry *registry) {
    if (!registry) return;
    lock_destroy(&registry->lock);
    host_free(registry);
}

static void destroy_catalog(struct owner *owner) {
    struct catalog *catalog = CONTAINER_OF(owner, struct catalog, owner);
    while (catalog->count) oph_library_release(catalog->libraries[--catalog->count]);
    host_free(catalog);
}

static struct catalog *create_catalog(oph_host *host, int64_t capacity) {
    struct catalog *catalog =
        host_allocate(host, sizeof *catalog + (size_t)capacity * sizeof(oph_library *));
    if (catalog) owner_init(&catalog->owner, destroy_catalog);
    return catalog;
}

static void add_to_catalog(struct catalog *catalog, oph_library *library) {
    oph_library_retain(library);
    catalog->libraries[catalog->count++] = library;
}

void registry_close(struct registry *registry) {
    lock_acquire(&registry->lock);
    struct catalog *catalog = registry->catalog;
    registry->catalog = NULL;
    registry->closed = true;
    lock_release(&registry->lock);
    if (catalog) owner_release(&catalog->owner);
}

static void release_rival(void *library) {
    oph_library_release(library);
}

oph_error *error_with_rival(oph_error *error, oph_library *rival) {
    oph_library_retain(rival);
    error_set_cause(error, rival, release_rival);
    return error;
}

oph_library *oph_error_clashing_library(const oph_error *error) {
    return oph_error_cause(error, release_rival);
}

static oph_error *check_ops(const oph_library *old, const oph_library *added) {
    for (int64_t i = 0; i < added->info.op_count; i++) {
        const struct op *op = CONTAINER_OF(added->info.ops[i], struct op, info);
        for (const struct op *other = map_get(&old->ops, op->full_name); other;
             other = other->namesake)
            if (other->info.since == op->info.since)
                return error_new(OPH_ALREADY_EXISTS,
                                 "op \"%s\" (version %" PRId64 ") is already registered by %s; "
                                 "nothing was loaded",
                                 op->full_name, op->info.since, old->info.path);
    }
    return NULL;
}

static oph_error *check_kernels(const oph_library *old, const oph_library *added) {
    for (int64_t i = 0; i < added->kernels.count; i++) {
        const oph_kernel *a = &added->kernels.items[i].descriptor;
        for (int64_t j = 0; j < (old == added ? i : old->kernels.count); j++) {
            const oph_kernel *b = &old->kernels.items[j].descriptor;
            if (a->dtype == b->dtype && (a->since == b->since || !a->since || !b->since) &&
                !strcmp(a->op, b->op) && !strcmp(a->device, b->device))
                return error_new(OPH_ALREADY_EXISTS,
                                 "a %s kernel of \"%s\" for %s is already registered by %s; "
                                 "nothing was loaded",
                                 a->device, a->op,
                                 a->dtype ? oph_dtype_name(a->dtype) : "all types", old->info.path);
        }
    }
    return NULL;
}

static struct device_kind *find_device_kind(const oph_library *library, const char *name,
                                            int64_t type) {
    for (int64_t i = 0; i < library->device_kinds.count; i++) {
        struct device_kind *kind = library->device_kinds.items[i];
        if (kind->descriptor.type == type || (name && strcmp(kind->descriptor.name, name) == 0))
            return kind;
    }
    return NULL;
}

static oph_error *check_devices(const oph_library *old, const oph_library *added) {
    for (int64_t i = 0; i < added->device_kinds.count; i++) {
        const struct device_kind *kind = added->device_kinds.items[i];
        const struct device_kind *other =
            find_device_kind(old, kind->descriptor.name, kind->descriptor.type);
        if (other && other != kind)
            return error_new(
                OPH_ALREADY_EXISTS,
                "device \"%s\" has the name or DLPack type of \"%s\" in %s; nothing was loaded",
                kind->descriptor.name, other->descriptor.name, old->info.path);
    }
    return NULL;
}

/* Gives the previous catalog, for the caller to release without the lock. */
static oph_error *replace(oph_host *host, const oph_library *old, oph_library *added,
                          struct catalog **out_previous) {
    struct registry *registry = host->registry;
    assert(lock_is_held(&registry->lock));
    if (registry->closed) return error_new(OPH_INVALID_ARGUMENT, "the host has been closed");
    const struct catalog *current = registry->catalog;
    int64_t count = current ? current->count : 0;
    if (added) TRY(check_kernels(added, added));
    if (added) TRY(check_devices(added, added));
    for (int64_t i = 0; added && i < count; i++) {
        if (current->libraries[i] == old) continue;
        oph_error *error = check_ops(current->libraries[i], added);
        if (!error) error = check_kernels(current->libraries[i], added);
        if (!error) error = check_devices(current->libraries[i], added);
        if (error) return error_with_rival(error, current->libraries[i]);
    }
    struct catalog *next = create_catalog(host, count + 1);
    NEED(next);
    for (int64_t i = 0; i < count; i++)
        if (current->libraries[i] != old) add_to_catalog(next, current->libraries[i]);
    if (added) add_to_catalog(next, added);
    *out_previous = registry->catalog;
    registry->catalog = next;
    return NULL;
}

oph_error *registry_replace(oph_host *host, const oph_library *old, oph_library *added) {
    struct catalog *previous = NULL;
    if (added) TRY(host->registry->check(added));
    lock_acquire(&host->registry->lock);
    oph_error *error = replace(host, old, added, &previous);
    lock_release(&host->registry->lock);
    if (previous) owner_release(&previous->owner);
    return error;
}

oph_error *registry_read(oph_host *host, struct catalog **out_catalog) {
    struct registry *registry = host->registry;
    struct catalog *none = NULL;
    lock_acquire(&registry->lock);
    oph_error *error = registry->catalog ? NULL : replace(host, NULL, NULL, &none);
    if (!error) {
        *out_catalog = registry->catalog;
        owner_retain(&registry->catalog->owner);
    }
    lock_release(&registry->lock);
    return error;
}

oph_error *registry_extend(oph_host *host, const struct catalog *base, const char *domain,
                           struct catalog **out_catalog) {
    struct catalog *current = NULL;
    TRY(registry_read(host, &current));
    struct catalog *both = create_catalog(host, base->count + current->count);
    for (int64_t i = 0; both && i < base->count; i++) add_to_catalog(both, base->libraries[i]);
    for (int64_t i = 0; both && i < current->count; i++)
        if (map_get(&current->libraries[i]->domains, domain))
            add_to_catalog(both, current->libraries[i]);
    owner_release(&current->owner);
    NEED(*out_catalog = both);
    return NULL;
}

const struct op *catalog_find_op(const struct catalog *catalog, const char *name, int64_t version) {
    const struct op *best = NULL;
    for (int64_t i = 0; i < catalog->count; i++)
        for (const struct op *op = map_get(&catalog->libraries[i]->ops, name); op;
             op = op->namesake)
            if (op->info.since <= version && (!best || op->info.since > best->info.since))
                best = op;
    return best;
}

int64_t catalog_domain_version(const struct catalog *catalog, const char *domain) {
    int64_t newest = 0;
    for (int64_t i = 0; i < catalog->count; i++) {
        const int64_t *version = map_get(&catalog->libraries[i]->domains, domain);
        if (version && *version > newest) newest = *version;
    }
    return newest;
}

struct device_kind *catalog_find_device_kind(const struct catalog *catalog, const char *name,
                                             int64_t type) {
    struct device_kind *kind = NULL;
    for (int64_t i = 0; i < catalog->count && !kind; i++)
        kind = find_device_kind(catalog->libraries[i], name, type);
    return kind;
}

/* An old version that is only a definition leads to one that has kernels, and may take other
 * arguments than the author of a kernel for all versions ever saw. */
static bool only_adapts(const struct catalog *catalog, const struct op *op) {
    if (op->descriptor.compute || !op_has(op, OPH_OP_HAS_DEFINITION)) return false;
    const struct op *newest = catalog_find_op(catalog, op->full_name, INT64_MAX);
    return newest && newest->descriptor.compute;
}

oph_error *catalog_find_kernels(const struct catalog *catalog, const struct op *op,
                                struct arena *arena, kernel_list *out_kernels) {
    *out_kernels = (kernel_list){0};
    const bool takes_any_version = !only_adapts(catalog, op);
    for (int64_t i = 0; i < catalog->count; i++) {
        for (int64_t j = 0; j < catalog->libraries[i]->kernels.count; j++) {
            const struct kernel *kernel = &catalog->libraries[i]->kernels.items[j];
            int64_t since = kernel->descriptor.since;
            if ((since ? since == op->info.since : takes_any_version) &&
                !strcmp(kernel->descriptor.op, op->full_name))
                NEED(LIST_APPEND(arena, out_kernels, kernel));
        }
    }
    return NULL;
}
