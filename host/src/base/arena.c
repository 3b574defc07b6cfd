/* Arenas. */
#include "base/arena.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#if defined(__SANITIZE_ADDRESS__)
#define ONE_CHUNK_EACH 1
#elif defined(__has_feature)
#define ONE_CHUNK_EACH __has_feature(address_sanitizer)
#else
#define ONE_CHUNK_EACH 0
#endif

/* Under ASan each allocation is a chunk of its own: overruns are seen, and the tests that make
 * every allocation fail reach every caller. Otherwise chunks double, up to a size that gets huge
 * pages. Only what is handed out is zeroed, so the rest of a chunk takes no memory. */
enum { FIRST_CHUNK = ONE_CHUNK_EACH ? 0 : 1024, LARGEST_CHUNK = ONE_CHUNK_EACH ? 0 : 16 << 20 };

struct arena_chunk {
    struct arena_chunk *next;
    size_t capacity;
};

struct arena_cleanup {
    struct arena_cleanup *next;
    void (*run)(void *object);
    void *object;
};

void arena_free(struct arena *arena) {
    /* The arena may itself lie in one of its chunks. */
    struct arena old = *arena;
    *arena = (struct arena){.host = old.host};
    for (struct arena_cleanup *cleanup = old.cleanups; cleanup; cleanup = cleanup->next)
        cleanup->run(cleanup->object);
    for (struct arena_chunk *chunk = old.chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        host_free(chunk);
    }
}

static void *take_from_new_chunk(struct arena *arena, size_t bytes) {
    assert(arena->host && bytes % 8 == 0);
    size_t next_capacity = arena->chunks ? 2 * arena->chunks->capacity + FIRST_CHUNK : FIRST_CHUNK;
    if (next_capacity > LARGEST_CHUNK) next_capacity = LARGEST_CHUNK;
    size_t capacity = bytes > next_capacity ? bytes : next_capacity;
    struct arena_chunk *chunk = host_allocate_undefined(arena->host, sizeof *chunk + capacity);
    if (!chunk) return NULL;
    *chunk = (struct arena_chunk){arena->chunks, capacity};
    arena->chunks = chunk;
    if (capacity - bytes >= arena->left) { /* or else the old chunk has more room */
        arena->next = (char *)(chunk + 1) + bytes;
        arena->left = capacity - bytes;
    }
    return memset(chunk + 1, 0, bytes);
}

void *arena_allocate(struct arena *arena, size_t count, size_t item_size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, item_size, &bytes) || bytes > SIZE_MAX / 2) return NULL;
    bytes = (bytes + 7) & ~(size_t)7;
    if (bytes > arena->left || !arena->next) return take_from_new_chunk(arena, bytes);
    void *memory = arena->next;
    arena->next += bytes;
    arena->left -= bytes;
    return memset(memory, 0, bytes);
}

void *arena_copy(struct arena *arena, const void *data, size_t bytes) {
    void *copy = bytes < SIZE_MAX ? arena_allocate(arena, bytes + 1, 1) : NULL;
    return copy && bytes ? memcpy(copy, data, bytes) : copy;
}

char *arena_string(struct arena *arena, const char *string) {
    return arena_copy(arena, string, strlen(string));
}

char *arena_format(struct arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *string = length < 0 ? NULL : arena_allocate(arena, (size_t)length + 1, 1);
    if (!string) return NULL;
    va_start(arguments, format);
    (void)vsnprintf(string, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return string;
}

bool arena_defer(struct arena *arena, void (*cleanup)(void *object), void *object) {
    struct arena_cleanup *entry = ARENA_NEW(arena, struct arena_cleanup, 1);
    if (!entry) {
        cleanup(object);
        return false;
    }
    *entry = (struct arena_cleanup){arena->cleanups, cleanup, object};
    arena->cleanups = entry;
    return true;
}

static void release_owner(void *owner) {
    owner_release(owner);
}

bool arena_adopt(struct arena *arena, struct owner *owner) {
    return arena_defer(arena, release_owner, owner);
}

bool arena_retain(struct arena *arena, struct owner *owner) {
    owner_retain(owner);
    return arena_adopt(arena, owner);
}

bool arena_grow(struct arena *arena, void *items_field, int64_t *capacity, int64_t wanted,
                size_t item_size) {
    assert(wanted > *capacity);
    if (wanted < 2 * *capacity) wanted = 2 * *capacity;
    void *larger = arena_allocate(arena, (size_t)wanted, item_size);
    if (!larger) return false;
    void *items = NULL;
    memcpy(&items, items_field, sizeof items);
    if (*capacity) memcpy(larger, items, (size_t)*capacity * item_size);
    memcpy(items_field, &larger, sizeof larger);
    *capacity = wanted;
    return true;
}
