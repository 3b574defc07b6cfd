/* Containers. An entry is listed before its resource is made, so that others wait for it. */
#include "resource/container.h"

#include <assert.h>
#include <string.h>

#include "base/hash.h"
#include "base/lock.h"

struct shared_entry {
    struct shared_entry *next;
    struct shared_entry *next_in_bucket;
    uint64_t hash;
    struct arena arena;
    oph_resource *resource; /* NULL while `creator` is making it */
    pthread_t creator;

    const void *scope;
    const char *container;
    const char *name;
    const char *type;
    int64_t type_version;
    const char *op;
    bool is_isolated;
    LIST(const oph_attribute *) attributes;
};

/* A thread that waits for an entry, on that thread's stack. */
struct waiter {
    struct waiter *next;
    pthread_t thread;
    const struct shared_entry *entry; /* NULL once the wait is over */
};

/* ---- The table ---- */

static uint64_t hash_of(const struct shared_request *request) {
    /* The seed differs from process to process, so no model can hold names that all collide. */
    uint64_t hash = hash_add((uintptr_t)hash_of, (uintptr_t)request->scope);
    hash = hash_add_bytes(hash, request->container, strlen(request->container) + 1);
    return hash_add_bytes(hash, request->name, strlen(request->name));
}

static struct shared_entry **bucket_of(const struct resource_manager *manager, uint64_t hash) {
    return &manager->buckets[hash & (manager->bucket_count - 1)];
}

static void put_in_bucket(const struct resource_manager *manager, struct shared_entry *entry) {
    entry->next_in_bucket = *bucket_of(manager, entry->hash);
    *bucket_of(manager, entry->hash) = entry;
}

/* Makes room for one more entry. */
static oph_error *reserve_bucket(oph_host *host) {
    struct resource_manager *manager = host->resources;
    if (manager->entry_count < manager->bucket_count) return NULL;
    size_t count = manager->bucket_count ? 2 * manager->bucket_count : 8;
    struct shared_entry **buckets = host_allocate(host, count * sizeof *buckets);
    NEED(buckets);
    host_free(manager->buckets);
    manager->buckets = buckets;
    manager->bucket_count = count;
    for (struct shared_entry *entry = manager->entries; entry; entry = entry->next)
        put_in_bucket(manager, entry);
    return NULL;
}

/* Takes out the entry that `link`, in the list of all, points to. */
static void unlist(struct resource_manager *manager, struct shared_entry **link) {
    struct shared_entry *entry = *link;
    *link = entry->next;
    for (link = bucket_of(manager, entry->hash); *link != entry;) link = &(*link)->next_in_bucket;
    *link = entry->next_in_bucket;
    manager->entry_count--;
}

/* Any allocation keeps the host alive, so the buckets go with the last entry. */
static void free_empty_buckets(struct resource_manager *manager) {
    if (manager->entry_count) return;
    host_free(manager->buckets);
    manager->buckets = NULL;
    manager->bucket_count = 0;
}

/* ---- Entries ---- */

static bool is_isolated(const struct shared_request *request) {
    return CONTAINER_OF(request->type, struct resource_type, descriptor)->worker != NULL;
}

static oph_error *entry_fill(struct arena *arena, const struct shared_request *request,
                             struct shared_entry *entry) {
    NEED(entry);
    entry->hash = hash_of(request);
    entry->creator = pthread_self();
    entry->scope = request->scope;
    entry->is_isolated = is_isolated(request);
    entry->type_version = request->type->version;
    NEED((entry->container = arena_string(arena, request->container)) &&
         (entry->name = arena_string(arena, request->name)) &&
         (entry->type = arena_string(arena, request->type->name)) &&
         (entry->op = arena_string(arena, request->op)));
    for (int64_t i = 0; i < request->attribute_count; i++) {
        oph_attribute *copy = NULL;
        if (!request->attributes[i]) continue;
        TRY(attribute_copy(arena, request->attributes[i], &copy));
        NEED(LIST_APPEND(arena, &entry->attributes, copy));
    }
    return NULL;
}

static oph_error *entry_create(oph_host *host, const struct shared_request *request,
                               struct shared_entry **out_entry) {
    struct arena arena = {.host = host};
    struct shared_entry *entry = ARENA_NEW(&arena, struct shared_entry, 1);
    oph_error *error = entry_fill(&arena, request, entry);
    if (!error) error = reserve_bucket(host);
    if (error) {
        arena_free(&arena);
        return error;
    }
    entry->arena = arena;
    *out_entry = entry;
    return NULL;
}

/* Code with another layout of the same type, as after a reload, gets an entry of its own. So does
 * the same op in the other kind of process, as when a plugin is run both isolated and not. */
static struct shared_entry *find(const struct resource_manager *manager,
                                 const struct shared_request *request) {
    assert(lock_is_held(&manager->lock));
    struct shared_entry *entry = manager->buckets ? *bucket_of(manager, hash_of(request)) : NULL;
    for (; entry; entry = entry->next_in_bucket)
        if (entry->scope == request->scope && !strcmp(entry->name, request->name) &&
            !strcmp(entry->container, request->container) &&
            (entry->type_version == request->type->version ||
             strcmp(entry->type, request->type->name) != 0) &&
            (entry->is_isolated == is_isolated(request) || strcmp(entry->op, request->op) != 0))
            break;
    return entry;
}

static oph_error *conflict(const struct shared_entry *entry, const char *what, const char *old,
                           const char *new) {
    return error_new(OPH_ALREADY_EXISTS,
                     "shared_name \"%s\" in container \"%s\" was loaded with %s %s, but this node "
                     "has %s; use another name, or clear the container",
                     entry->name, entry->container, what, old, new);
}

static oph_error *check_same(const struct shared_entry *entry,
                             const struct shared_request *request) {
    if (strcmp(entry->type, request->type->name) != 0)
        return conflict(entry, "type", entry->type, request->type->name);
    if (strcmp(entry->op, request->op) != 0) return conflict(entry, "op", entry->op, request->op);
    const oph_attribute *const *lists[] = {entry->attributes.items, request->attributes};
    const int64_t counts[] = {entry->attributes.count, request->attribute_count};
    for (int side = 0; side < 2; side++) {
        for (int64_t i = 0; i < counts[side]; i++) {
            if (!lists[side][i]) continue;
            const char *name = lists[side][i]->name;
            const oph_attribute *old = attribute_find(lists[0], counts[0], name);
            const oph_attribute *new = attribute_find(lists[1], counts[1], name);
            if (!attribute_equal(old, new))
                return conflict(entry, name, attribute_format(TEXT(1024), old),
                                attribute_format(TEXT(1024), new));
        }
    }
    return NULL;
}

/* Whether the entry's creator is this thread, or waits through others for this thread. */
static bool would_deadlock(const struct resource_manager *manager,
                           const struct shared_entry *entry) {
    while (entry && !pthread_equal(entry->creator, pthread_self())) {
        const struct waiter *waiter = manager->waiters;
        while (waiter && !pthread_equal(waiter->thread, entry->creator)) waiter = waiter->next;
        entry = waiter ? waiter->entry : NULL;
    }
    return entry != NULL;
}

static void wait_for(struct resource_manager *manager, const struct shared_entry *entry) {
    assert(lock_is_held(&manager->lock) && !entry->resource);
    struct waiter self = {manager->waiters, pthread_self(), entry};
    manager->waiters = &self;
    while (self.entry) lock_wait(&manager->lock, &manager->loaded);
    struct waiter **link = &manager->waiters;
    while (*link != &self) link = &(*link)->next;
    *link = self.next;
}

/* It gives up the lock while the plugin works. */
static oph_error *create(oph_host *host, const struct shared_request *request,
                         struct shared_entry **out_entry) {
    struct resource_manager *manager = host->resources;
    assert(lock_is_held(&manager->lock));
    struct shared_entry *entry = NULL;
    TRY(entry_create(host, request, &entry));
    entry->next = manager->entries;
    manager->entries = entry;
    manager->entry_count++;
    put_in_bucket(manager, entry);

    oph_resource *resource = NULL;
    lock_release(&manager->lock);
    oph_error *error = request->create(request->context, &resource);
    lock_acquire(&manager->lock);

    for (struct waiter *waiter = manager->waiters; waiter; waiter = waiter->next)
        if (waiter->entry == entry) waiter->entry = NULL;
    pthread_cond_broadcast(&manager->loaded);
    if (error) {
        struct shared_entry **link = &manager->entries;
        while (*link != entry) link = &(*link)->next;
        unlist(manager, link);
        free_empty_buckets(manager);
        arena_free(&entry->arena);
        return error;
    }
    resource_transfer(resource, HOLDER_RUN, HOLDER_CONTAINER);
    entry->resource = resource;
    *out_entry = entry;
    return NULL;
}

static oph_error *find_or_create(oph_host *host, const struct shared_request *request,
                                 struct shared_entry **out_entry) {
    struct resource_manager *manager = host->resources;
    while ((*out_entry = find(manager, request))) {
        if ((*out_entry)->resource) return check_same(*out_entry, request);
        if (would_deadlock(manager, *out_entry))
            return error_new(
                OPH_INVALID_ARGUMENT,
                "shared_name \"%s\" is needed to load itself: its loaders form a cycle",
                request->name);
        wait_for(manager, *out_entry);
    }
    return create(host, request, out_entry);
}

oph_error *container_acquire(oph_host *host, const struct shared_request *request,
                             struct shared_memo *memo, oph_resource **out_resource) {
    struct resource_manager *manager = host->resources;
    struct shared_entry *entry = NULL;
    lock_acquire(&manager->lock);
    oph_error *error = find_or_create(host, request, &entry);
    if (!error) {
        *memo = (struct shared_memo){entry->resource, manager->epoch};
        *out_resource = entry->resource;
        resource_retain(entry->resource, HOLDER_RUN);
    }
    lock_release(&manager->lock);
    return error;
}

oph_resource *container_recall(oph_host *host, const struct shared_memo *memo) {
    struct resource_manager *manager = host->resources;
    lock_acquire(&manager->lock);
    oph_resource *resource = memo->epoch == manager->epoch ? memo->resource : NULL;
    if (resource) resource_retain(resource, HOLDER_RUN);
    lock_release(&manager->lock);
    return resource;
}

oph_error *container_list(struct arena *arena, const void *scope, resource_list *list) {
    struct resource_manager *manager = arena->host->resources;
    bool is_whole = true;
    lock_acquire(&manager->lock);
    for (struct shared_entry *entry = manager->entries; entry && is_whole; entry = entry->next)
        if (entry->resource && entry->scope == scope)
            is_whole = arena_retain(arena, &entry->resource->owner) &&
                       LIST_APPEND(arena, list, entry->resource);
    lock_release(&manager->lock);
    return is_whole ? NULL : error_no_memory();
}

void container_clear(oph_host *host, const void *scope, const char *container) {
    struct resource_manager *manager = host->resources;
    struct shared_entry *cleared = NULL;
    lock_acquire(&manager->lock);
    for (struct shared_entry **link = &manager->entries, *entry; (entry = *link);) {
        /* One that is still being made counts as loaded after this clear. */
        if (!entry->resource || entry->scope != scope ||
            (container && strcmp(entry->container, container) != 0)) {
            link = &entry->next;
            continue;
        }
        unlist(manager, link);
        entry->next = cleared;
        cleared = entry;
        manager->epoch++;
    }
    free_empty_buckets(manager);
    lock_release(&manager->lock);
    for (struct shared_entry *next; cleared; cleared = next) {
        next = cleared->next;
        resource_release(cleared->resource, HOLDER_CONTAINER);
        arena_free(&cleared->arena);
    }
}

/* The entries are not freed, since the embedder's allocator may not work yet. */
void container_forget_other_threads(struct lock *lock) {
    struct resource_manager *manager = CONTAINER_OF(lock, struct resource_manager, lock);
    manager->waiters = NULL;
    manager->loaded = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    for (struct shared_entry **link = &manager->entries, *entry; (entry = *link);)
        if (entry->resource || pthread_equal(entry->creator, pthread_self()))
            link = &entry->next;
        else
            unlist(manager, link);
}

void oph_host_clear_container(oph_host *host, const char *container) {
    if (host) container_clear(host, NULL, container ? container : "");
}
