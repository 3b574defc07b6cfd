/* Counted resources. Each reference is taken in the name of a holder, for the ledger. */
#ifndef OPHOST_RESOURCE_RESOURCE_H
#define OPHOST_RESOURCE_RESOURCE_H

#include <assert.h>

#include "base/lock.h"
#include "tensor/attribute.h"

/* Who can hold a reference. */
enum { HOLDER_CONTAINER, HOLDER_SESSION, HOLDER_RUN, HOLDER_HANDLE, HOLDER_PLUGIN, HOLDER_COUNT };

struct state_record;
struct state_writer;

/* A plugin's type. The op layer supplies the functions, which call into the plugin. */
struct resource_type {
    oph_resource_type descriptor;
    struct owner *code;          /* keeps this struct and the plugin alive */
    const struct worker *worker; /* where its instances live; NULL for this process */
    void (*destroy)(const struct resource_type *type, void *instance);
    void (*describe)(const struct resource_type *type, const void *instance, char *text,
                     size_t capacity);
    uint64_t (*bytes)(const struct resource_type *type, const void *instance);
    oph_error *(*save)(const struct resource_type *type, const void *instance,
                       struct state_writer *writer);
    oph_error *(*restore)(const struct resource_type *type, void *instance,
                          const struct state_record *record);
};

/* A part of a resource on a device. */
struct upload {
    struct upload *next;
    const void *source;
    oph_value *copy;
};

struct oph_resource {
    void *instance;
    const struct resource_type *type;
    oph_host *host;
    struct owner owner;
    _Atomic int64_t references[HOLDER_COUNT];
    struct kernel_lock lock;            /* unused for a thread-safe type */
    atomic_bool is_changed;             /* it has been restored, or taken as `mut` */
    _Atomic uint64_t restored_checksum; /* of the data of its last restore */
    _Atomic int64_t capture_count;      /* its uses in work that may yet be replayed */

    int64_t id;
    const char *container;
    const char *name;
    const char *creator;
    const char *device;               /* "" for the CPU */
    _Atomic(struct upload *) uploads; /* only grows */
    struct lock upload_lock;
    /* Under the manager's lock: the list of live resources, and the last plugin to retain it. */
    oph_resource *older;
    oph_resource *newer;
    char retainer[96];
    char strings[];
};

struct resource_manager {
    struct lock lock;
    oph_resource *oldest;
    oph_resource *newest;
    int64_t created_count;
    int64_t destroyed_count;

    /* For resource/container.c. */
    pthread_cond_t loaded;
    struct shared_entry *entries;  /* newest first */
    struct shared_entry **buckets; /* the same, by hash; NULL while there are none */
    size_t bucket_count;
    size_t entry_count;
    struct waiter *waiters;
    int64_t epoch; /* grows whenever a container lets go of a resource */
};

MUST_USE struct resource_manager *resource_manager_create(oph_host *host);
void resource_manager_destroy(struct resource_manager *manager);

struct resource_origin {
    const char *creator;
    const char *container;
    const char *name;
    const char *device;
};

/* A resource with one reference, held by the run. It owns `instance`, also if this fails. */
MUST_USE oph_error *resource_create(oph_host *host, const struct resource_type *type,
                                    void *instance, struct resource_origin origin,
                                    oph_resource **out_resource);

void resource_retain(oph_resource *resource, int holder);
void resource_release(oph_resource *resource, int holder); /* NULL is ignored */

/* Passes one reference from one holder to another. */
void resource_transfer(oph_resource *resource, int from, int to);

/* References that plugins take. Releasing gives false, and does nothing, if plugins hold none. */
void resource_retain_for_plugin(oph_resource *resource, const char *plugin);
MUST_USE bool resource_release_for_plugin(oph_resource *resource);

static inline bool resource_needs_lock(const oph_resource *resource) {
    return !(resource->type->descriptor.flags & OPH_RESOURCE_THREAD_SAFE);
}

/* Reading first spares the cache line of a thread-safe resource a write. */
static inline void resource_note_change(oph_resource *resource) {
    if (!atomic_load_explicit(&resource->is_changed, memory_order_relaxed))
        resource->is_changed = true;
}

/* Refuses to change a resource that captured work reads, as a replay would not see the change. */
MUST_USE oph_error *resource_check_not_captured(oph_resource *resource);

/* What the plugin says of the instance, read under its lock. Either result may be NULL. */
void resource_describe(oph_resource *resource, struct text *description, uint64_t *out_bytes);

/* The error for `what`, a resource that lives in another process than the op that wants it. NULL is
 * this process. */
COLD MUST_USE NON_NULL oph_error *resource_elsewhere(const char *what, const struct worker *owner,
                                                     const struct worker *user);

/* The resource in a tensor of type OPH_HANDLE. */
static inline oph_resource *handle_of(const oph_tensor *tensor) {
    assert(tensor->dtype == OPH_HANDLE);
    return *(oph_resource *const *)tensor->data;
}

/* Checks a view of a handle that comes from the embedder. */
MUST_USE oph_error *handle_check(oph_host *host, const oph_tensor *view,
                                 oph_resource **out_resource);

/* A value that holds a new reference. */
MUST_USE oph_error *handle_create(oph_resource *resource, oph_value **out_value);

/* Logs a warning for each live resource. */
void ledger_report(oph_host *host);

#endif
