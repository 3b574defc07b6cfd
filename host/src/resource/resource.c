/* The life of one resource. */
#include "resource/resource.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "resource/container.h"

struct resource_manager *resource_manager_create(oph_host *host) {
    struct resource_manager *manager = host_allocate(host, sizeof *manager);
    if (!manager) return NULL;
    lock_init_repairable(&manager->lock, container_forget_other_threads);
    pthread_cond_init(&manager->loaded, NULL);
    manager->epoch = 1;
    return manager;
}

void resource_manager_destroy(struct resource_manager *manager) {
    if (!manager) return;
    assert(!manager->oldest && !manager->waiters);
    pthread_cond_destroy(&manager->loaded);
    lock_destroy(&manager->lock);
    host_free(manager);
}

static void destroy(struct owner *owner) {
    oph_resource *resource = CONTAINER_OF(owner, oph_resource, owner);
    for (int holder = 0; holder < HOLDER_COUNT; holder++) assert(!resource->references[holder]);
    struct resource_manager *manager = resource->host->resources;
    lock_acquire(&manager->lock);
    *(resource->older ? &resource->older->newer : &manager->oldest) = resource->newer;
    *(resource->newer ? &resource->newer->older : &manager->newest) = resource->older;
    manager->destroyed_count++;
    lock_release(&manager->lock);

    for (struct upload *upload = resource->uploads, *next; upload; upload = next) {
        next = upload->next;
        oph_value_release(upload->copy);
        host_free(upload);
    }
    lock_destroy(&resource->upload_lock);
    resource->type->destroy(resource->type, resource->instance);
    owner_release(resource->type->code);
    kernel_lock_destroy(&resource->lock);
    host_free(resource);
}

/* Copies `string` to `*at`, and moves past it. */
static const char *pack_string(char **at, const char *string) {
    char *copy = *at;
    *at = stpcpy(copy, string) + 1;
    return copy;
}

oph_error *resource_create(oph_host *host, const struct resource_type *type, void *instance,
                           struct resource_origin origin, oph_resource **out_resource) {
    size_t text = strlen(origin.creator) + strlen(origin.container) + strlen(origin.name) +
                  strlen(origin.device) + 4;
    oph_resource *resource = host_allocate(host, sizeof *resource + text);
    if (!resource) {
        type->destroy(type, instance);
        return error_no_memory();
    }
    resource->instance = instance;
    resource->type = type;
    resource->host = host;
    owner_init(&resource->owner, destroy);
    owner_retain(type->code);
    resource->references[HOLDER_RUN] = 1;
    kernel_lock_init(&resource->lock);
    lock_init(&resource->upload_lock);
    char *at = resource->strings;
    resource->creator = pack_string(&at, origin.creator);
    resource->container = pack_string(&at, origin.container);
    resource->name = pack_string(&at, origin.name);
    resource->device = pack_string(&at, origin.device);

    struct resource_manager *manager = host->resources;
    lock_acquire(&manager->lock);
    resource->id = ++manager->created_count;
    resource->older = manager->newest;
    *(manager->newest ? &manager->newest->newer : &manager->oldest) = resource;
    manager->newest = resource;
    lock_release(&manager->lock);
    *out_resource = resource;
    return NULL;
}

static void count(oph_resource *resource, int holder, int64_t change) {
    assert(resource->references[holder] + change >= 0);
    atomic_fetch_add_explicit(&resource->references[holder], change, memory_order_relaxed);
}

void resource_retain(oph_resource *resource, int holder) {
    owner_retain(&resource->owner);
    count(resource, holder, 1);
}

void resource_release(oph_resource *resource, int holder) {
    if (!resource) return;
    count(resource, holder, -1);
    owner_release(&resource->owner);
}

void resource_transfer(oph_resource *resource, int from, int to) {
    count(resource, to, 1);
    count(resource, from, -1);
}

oph_error *resource_check_not_captured(oph_resource *resource) {
    if (resource->capture_count) host_settle(resource->host, SETTLE_POLLING);
    if (!resource->capture_count) return NULL;
    return error_new(
        OPH_UNSUPPORTED,
        "the %s cannot change while a captured graph reads it; destroy the graph first",
        resource->type->descriptor.name);
}

void resource_retain_for_plugin(oph_resource *resource, const char *plugin) {
    struct resource_manager *manager = resource->host->resources;
    lock_acquire(&manager->lock);
    (void)snprintf(resource->retainer, sizeof resource->retainer, "%s", plugin);
    resource_retain(resource, HOLDER_PLUGIN);
    lock_release(&manager->lock);
}

bool resource_release_for_plugin(oph_resource *resource) {
    _Atomic int64_t *held = &resource->references[HOLDER_PLUGIN];
    for (int64_t seen = *held; seen > 0;) {
        if (!atomic_compare_exchange_weak(held, &seen, seen - 1)) continue;
        owner_release(&resource->owner);
        return true;
    }
    return false;
}

void resource_describe(oph_resource *resource, struct text *description, uint64_t *out_bytes) {
    const struct resource_type *type = resource->type;
    char words[512] = "";
    /* Locking fails for a kernel that is changing the resource, whose lock must then stay. */
    bool locked = resource_needs_lock(resource) && !kernel_lock_acquire(&resource->lock, false);
    if (resource->lock.is_lost) {
        if (description) text_add(description, "lost in a fork");
        if (out_bytes) *out_bytes = 0;
        return;
    }
    if (description) type->describe(type, resource->instance, words, sizeof words);
    if (out_bytes) *out_bytes = type->bytes(type, resource->instance);
    if (locked) kernel_lock_release(&resource->lock);
    words[sizeof words - 1] = '\0';
    if (description) text_add(description, "%s", words);
}

oph_error *resource_elsewhere(const char *what, const struct worker *owner,
                              const struct worker *user) {
    return error_new(
        OPH_INVALID_ARGUMENT,
        "%s lives in %s, but the op runs in %s; isolate both plugins, which then share "
        "a worker, or neither",
        what, owner ? "a worker" : "the host's process",
        !user   ? "the host's process"
        : owner ? "another worker"
                : "a worker");
}
