/* The root that every object hangs from: the embedder's allocator and logger, and one pointer for
 * each layer that keeps state per host. session/host.c puts it together. */
#ifndef OPHOST_BASE_HOST_H
#define OPHOST_BASE_HOST_H

#include "base/error.h"
#include "base/lock.h"
#include "base/owner.h"

/* What host_settle does about work that was left on the embedder's streams. Each lets go of what
 * the finished work needed. */
enum settling {
    SETTLE_POLLING,
    SETTLE_WAITING, /* first waits for it */
    SETTLE_TRIMMING /* also frees the buffers of runners that are then idle */
};

struct oph_host {
    /* One for each live allocation, so no object has to pin the host by hand. */
    struct owner allocations;
    /* The embedder, until it closes the host, and each session. The last stops the threads. */
    struct owner users;
    oph_host_options options;

    struct pool *pool;
    struct resource_manager *resources;
    struct prepared_cache *prepared;
    struct registry *registry;
    struct loader *loader;
    struct plugin_proxy *isolated; /* a list of the live isolated plugins, registered or not */
    oph_library *libraries;        /* likewise of all plugins, newest first */
    struct lock isolated_lock;     /* of both lists */
    struct stream_runner *stream_runners;
    struct lock streams_lock;
    void (*_Atomic settle)(oph_host *host, enum settling how); /* NULL until there is one */

    _Atomic int64_t state_count;
    _Atomic int64_t session_count;
    _Atomic int64_t library_count;
};

/* It may destroy resources and sessions, so no lock may be held. */
static inline void host_settle(oph_host *host, enum settling how) {
    void (*settle)(oph_host * host, enum settling how) = host->settle;
    if (settle) settle(host, how);
}

enum { DATA_ALIGNMENT = 64 };

/* Memory aligned to 16 bytes, or NULL. The first zeroes it. */
MUST_USE void *host_allocate(oph_host *host, size_t bytes);
MUST_USE void *host_allocate_undefined(oph_host *host, size_t bytes);

/* Memory with undefined contents, aligned to DATA_ALIGNMENT, or NULL. */
MUST_USE void *host_allocate_data(oph_host *host, size_t bytes);

/* A count of the bytes that someone holds. Each of its blocks keeps it alive. */
struct tally {
    struct owner owner;
    _Atomic uint64_t bytes;
};

/* As host_allocate_data, and counted in `tally` until it is freed. */
MUST_USE void *host_allocate_counted(oph_host *host, size_t bytes, struct tally *tally);

/* Frees any of these; NULL is ignored. This may be the end of the host. */
void host_free(void *memory);

/* The allocator for an embedder that gives none. */
void *host_default_allocate(void *user_data, uint64_t bytes, uint64_t alignment);
void host_default_free(void *user_data, void *memory, uint64_t bytes);

OPH_PRINTF(3, 4) void host_log(const oph_host *host, int32_t level, const char *format, ...);
void host_log_list(const oph_host *host, int32_t level, const char *format, va_list arguments);

#endif
