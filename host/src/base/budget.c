/* Buffers and scratch space. */
#include "base/budget.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

static bool try_charge(struct budget *budget, size_t bytes) {
    uint64_t used = budget->used;
    while (bytes <= budget->limit - used)
        if (atomic_compare_exchange_weak(&budget->used, &used, used + bytes)) return true;
    return false;
}

static void refund(struct budget *budget, size_t bytes) {
    assert(!budget->limit || bytes <= budget->used);
    if (budget->limit) budget->used -= bytes;
}

static oph_error *charge(struct budget *budget, size_t bytes) {
    if (budget->limit && !try_charge(budget, bytes)) {
        if (budget->reclaim) budget->reclaim(budget);
        if (!try_charge(budget, bytes))
            return error_new(OPH_LIMIT_EXCEEDED,
                             "%zu more bytes are needed, but %" PRIu64
                             " are in use and the session's memory limit is %" PRIu64,
                             bytes, (uint64_t)budget->used, budget->limit);
    }
    return NULL;
}

/* A block of `header` + `bytes`, of which `bytes` are charged. */
static oph_error *allocate(struct budget *budget, size_t header, size_t bytes, void **out_block) {
    TRY(charge(budget, bytes));
    *out_block =
        bytes <= SIZE_MAX - header ? host_allocate_data(budget->host, header + bytes) : NULL;
    if (*out_block) return NULL;
    refund(budget, bytes);
    return error_no_memory_for(bytes);
}

static void destroy_storage(struct owner *owner) {
    host_free(CONTAINER_OF(owner, struct storage, owner));
}

oph_error *buffer_replace(struct buffer *buffer, struct budget *budget, size_t capacity,
                          size_t kept) {
    assert(kept <= capacity && kept <= buffer->capacity);
    if (!kept) buffer_free(buffer, budget);
    void *block = NULL;
    TRY(allocate(budget, DATA_ALIGNMENT, capacity, &block));
    struct storage *storage = block;
    owner_init(&storage->owner, destroy_storage);
    storage->data = (char *)block + DATA_ALIGNMENT;
    if (kept) memcpy(storage->data, buffer->storage->data, kept);
    buffer_free(buffer, budget);
    *buffer = (struct buffer){storage, capacity};
    return NULL;
}

oph_error *buffer_adopt(struct buffer *buffer, struct budget *budget, struct storage *storage,
                        size_t capacity) {
    assert(!buffer->storage);
    oph_error *error = charge(budget, capacity);
    if (error)
        owner_release(&storage->owner);
    else
        *buffer = (struct buffer){storage, capacity};
    return error;
}

void buffer_free(struct buffer *buffer, struct budget *budget) {
    if (!buffer->storage) return;
    refund(budget, buffer->capacity);
    owner_release(&buffer->storage->owner);
    *buffer = (struct buffer){0};
}

struct scratch_chunk {
    struct scratch_chunk *next;
    size_t capacity;
    _Alignas(DATA_ALIGNMENT) char data[];
};

oph_error *scratch_allocate(struct scratch *scratch, struct budget *budget, size_t bytes,
                            void **out_memory) {
    enum { SMALLEST_CHUNK = 2048, LARGEST_GROWTH = 1 << 20 };
    if (bytes > SIZE_MAX / 2) return error_no_memory_for(bytes);
    bytes = (bytes + DATA_ALIGNMENT - 1) / DATA_ALIGNMENT * DATA_ALIGNMENT;
    struct scratch_chunk *chunk = scratch->chunks;
    if (!chunk || bytes > chunk->capacity - scratch->used) {
        size_t capacity = chunk ? 2 * chunk->capacity : SMALLEST_CHUNK;
        if (capacity > LARGEST_GROWTH) capacity = LARGEST_GROWTH;
        if (!chunk && capacity < scratch->peak) capacity = scratch->peak;
        if (capacity < bytes) capacity = bytes;
        void *block = NULL;
        TRY(allocate(budget, sizeof *chunk, capacity, &block));
        chunk = block;
        chunk->next = scratch->chunks;
        chunk->capacity = capacity;
        scratch->has_outgrown = chunk->next != NULL;
        scratch->chunks = chunk;
        scratch->used = 0;
    }
    assert(scratch->used % DATA_ALIGNMENT == 0 && scratch->used + bytes <= chunk->capacity);
    *out_memory = chunk->data + scratch->used;
    scratch->used += bytes;
    return NULL;
}

void scratch_reset(struct scratch *scratch, struct budget *budget) {
    if (scratch->chunks && scratch->chunks->next) {
        size_t peak = scratch->used;
        for (const struct scratch_chunk *chunk = scratch->chunks->next; chunk; chunk = chunk->next)
            peak += chunk->capacity;
        scratch_free(scratch, budget);
        scratch->peak = peak;
        scratch->has_outgrown = true;
    }
    scratch->used = 0;
}

oph_error *scratch_settle(struct scratch *scratch, struct budget *budget) {
    scratch_reset(scratch, budget);
    void *unused = NULL;
    return scratch_allocate(scratch, budget, 0, &unused);
}

void scratch_free(struct scratch *scratch, struct budget *budget) {
    for (struct scratch_chunk *chunk = scratch->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        refund(budget, chunk->capacity);
        host_free(chunk);
    }
    *scratch = (struct scratch){0};
}
