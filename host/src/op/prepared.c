/* Prepared blobs. A weight may be read by thousands of nodes with other attributes, so the blobs of
 * a value form a digital search tree: each bit of a hash chooses the child at one level. */
#include "op/prepared.h"

#include <assert.h>

#include "base/hash.h"
#include "base/lock.h"
#include "base/running.h"

struct prepared_cache {
    struct lock lock; /* guards the tree in each value */
};

struct prepared_cache *prepared_cache_create(oph_host *host) {
    struct prepared_cache *cache = host_allocate(host, sizeof *cache);
    if (cache) lock_init(&cache->lock);
    return cache;
}

void prepared_cache_destroy(struct prepared_cache *cache) {
    if (!cache) return;
    lock_destroy(&cache->lock);
    host_free(cache);
}

/* Any leaf below a blob can take its place, since it was reached by the same bits. */
static void take_out(const struct prepared *prepared) {
    assert(lock_is_held(&prepared->arena.host->prepared->lock));
    struct prepared **link = &prepared->value->prepared;
    for (uint64_t bits = prepared->hash; *link && *link != prepared; bits >>= 1)
        link = &(*link)->children[bits & 1];
    if (!*link) return;
    struct prepared **last = link;
    while ((*last)->children[0] || (*last)->children[1])
        last = &(*last)->children[!(*last)->children[0]];
    struct prepared *leaf = *last;
    *last = NULL;
    if (leaf == prepared) return;
    for (int i = 0; i < 2; i++) leaf->children[i] = prepared->children[i];
    *link = leaf;
}

static void destroy(struct owner *owner) {
    struct prepared *prepared = CONTAINER_OF(owner, struct prepared, owner);
    struct prepared_cache *cache = prepared->arena.host->prepared;
    lock_acquire(&cache->lock);
    take_out(prepared);
    lock_release(&cache->lock);
    arena_free(&prepared->arena);
    host_free(prepared);
}

/* What is wanted: a site's form of one input, its result, or a replica. */
struct request {
    const struct site *site;
    int64_t input;
    void *state;
    int64_t threads;
    struct device *device;
    oph_value *const *operands; /* for a result */
    int64_t operand_count;
    oph_value *result;
    uint64_t hash; /* of the site's attributes, and of the operands */
};

static bool serves(const struct prepared *prepared, const struct request *request) {
    const struct site *site = request->site;
    if (!site) return prepared->device == request->device;
    if (prepared->op != site->op || prepared->input != request->input ||
        prepared->operand_count != request->operand_count)
        return false;
    for (int64_t i = 0; i < request->operand_count; i++)
        if (prepared->operands[i] != request->operands[i]) return false;
    for (int64_t i = 0; i < site->op->signature.attributes.count; i++)
        if (!attribute_equal(prepared->attributes[i], site->attributes[i])) return false;
    return true;
}

/* A retained blob from the value's tree; or else `fresh`, which is then listed, if there is one. */
static struct prepared *find_or_list(const struct request *request, oph_value *value,
                                     struct prepared *fresh) {
    struct prepared_cache *cache = value->arena.host->prepared;
    lock_acquire(&cache->lock);
    struct prepared **link = &value->prepared;
    for (uint64_t bits = request->hash; *link; bits >>= 1) {
        if (serves(*link, request) && owner_try_retain(&(*link)->owner)) break;
        link = &(*link)->children[bits & 1];
    }
    if (!*link) *link = fresh;
    struct prepared *found = *link;
    lock_release(&cache->lock);
    return found;
}

static oph_error *replicate(struct prepared *prepared, struct device *device) {
    oph_value *copy = NULL;
    prepared->device = device;
    NEED(arena_retain(&prepared->arena, &prepared->value->owner));
    TRY(device_copy_value(prepared->arena.host, device, NULL, &prepared->value->tensor, &copy));
    prepared->blob = &copy->tensor;
    NEED(arena_adopt(&prepared->arena, &copy->owner));
    return NULL;
}

/* Keeps all that `serves` compares. */
static oph_error *keep_request(struct prepared *prepared, const struct request *request) {
    const struct site *site = request->site;
    prepared->op = site->op;
    prepared->input = request->input;
    struct arena *arena = &prepared->arena;
    int64_t count = site->op->signature.attributes.count;
    NEED(arena_retain(arena, &prepared->value->owner) &&
         arena_retain(arena, &site->op->library->owner) &&
         (prepared->attributes = ARENA_NEW(arena, const oph_attribute *, count)));
    for (int64_t i = 0; i < count; i++) {
        oph_attribute *copy = NULL;
        if (site->attributes[i]) TRY(attribute_copy(arena, site->attributes[i], &copy));
        prepared->attributes[i] = copy;
    }
    return NULL;
}

static oph_error *keep_result(struct prepared *prepared, const struct request *request) {
    struct arena *arena = &prepared->arena;
    TRY(keep_request(prepared, request));
    prepared->result = request->result;
    NEED(arena_retain(arena, &request->result->owner) &&
         (prepared->operands = ARENA_NEW(arena, oph_value *, request->operand_count)));
    for (int64_t i = 0; i < request->operand_count; i++) {
        oph_value *operand = prepared->operands[prepared->operand_count++] = request->operands[i];
        if (operand) NEED(arena_retain(arena, &operand->owner));
    }
    return NULL;
}

static oph_error *prepare(struct prepared *prepared, const struct request *request) {
    const struct site *site = request->site;
    struct arena *arena = &prepared->arena;
    TRY(keep_request(prepared, request));
    struct workspace *workspace = WORKSPACE(arena->host);
    workspace->threads = request->threads;
    struct buffer buffer = {0};
    struct call call = call_for(site, workspace);
    call.base.state = request->state;
    call.prepared = &buffer;
    RUNNING(&call);
    oph_error *error = call_check(
        &call, site->op->descriptor.prepare(&call.base, prepared->input, &prepared->value->tensor));
    workspace_free(workspace);
    if (!buffer.storage) return error;
    prepared->blob = buffer.storage->data;
    return arena_adopt(arena, &buffer.storage->owner) || error ? error : error_no_memory();
}

/* Made outside the lock. Of two threads that race, one throws its work away. */
static oph_error *create(const struct request *request, oph_value *value,
                         struct prepared **out_prepared) {
    oph_host *host = value->arena.host;
    struct prepared *fresh = host_allocate(host, sizeof *fresh);
    NEED(fresh);
    *fresh = (struct prepared){.value = value, .hash = request->hash, .arena = {.host = host}};
    owner_init(&fresh->owner, destroy);
    oph_error *error = request->result ? keep_result(fresh, request)
                       : request->site ? prepare(fresh, request)
                                       : replicate(fresh, request->device);
    if (!error) *out_prepared = find_or_list(request, value, fresh);
    if (*out_prepared != fresh) owner_release(&fresh->owner);
    return error;
}

static uint64_t hash_attributes(const struct site *site) {
    uint64_t hash = 0;
    for (int64_t i = 0; i < site->op->signature.attributes.count; i++)
        hash = attribute_hash(hash, site->attributes[i]);
    return hash;
}

oph_error *prepared_acquire(const struct site *site, void *state, int64_t threads, int64_t input,
                            oph_value *value, struct prepared **out_prepared) {
    struct request request = {.site = site,
                              .input = input,
                              .state = state,
                              .threads = threads,
                              .hash = hash_attributes(site)};
    *out_prepared = find_or_list(&request, value, NULL);
    return *out_prepared ? NULL : create(&request, value, out_prepared);
}

oph_error *prepared_acquire_replica(struct device *device, oph_value *value,
                                    struct prepared **out_prepared, bool *out_copied) {
    const struct request request = {.device = device};
    *out_copied = !(*out_prepared = find_or_list(&request, value, NULL));
    return *out_copied ? create(&request, value, out_prepared) : NULL;
}

oph_error *prepared_acquire_result(const struct site *site, oph_value *const *operands,
                                   oph_value *fresh, struct prepared **out_prepared) {
    struct request request = {.site = site,
                              .operands = operands,
                              .operand_count = site->input_count,
                              .result = fresh,
                              .hash = hash_attributes(site)};
    for (int64_t i = 0; i < site->input_count; i++)
        request.hash = hash_add(request.hash, (uintptr_t)operands[i]);
    *out_prepared = find_or_list(&request, operands[0], NULL);
    return *out_prepared || !fresh ? NULL : create(&request, operands[0], out_prepared);
}
