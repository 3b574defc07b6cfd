/* Memory and references that are all let go at once, and lists that grow in them. An object built
 * in an arena needs no clean-up code for the half-built case. */
#ifndef OPHOST_BASE_ARENA_H
#define OPHOST_BASE_ARENA_H

#include "base/host.h"

/* Start one as `{.host = host}`. */
struct arena {
    oph_host *host;
    struct arena_chunk *chunks;
    struct arena_cleanup *cleanups;
    char *next;
    size_t left;
};

/* Runs the clean-ups, newest first, and frees the memory. The arena can be used again. */
void arena_free(struct arena *arena);

/* Zeroed and aligned to 8 bytes, or NULL. A count of zero still gives a pointer. */
MUST_USE void *arena_allocate(struct arena *arena, size_t count, size_t item_size);
#define ARENA_NEW(arena, type, count) ((type *)arena_allocate(arena, (size_t)(count), sizeof(type)))

/* A copy with a zero byte after it, or NULL. */
MUST_USE void *arena_copy(struct arena *arena, const void *data, size_t bytes);
MUST_USE char *arena_string(struct arena *arena, const char *string);
MUST_USE OPH_PRINTF(2, 3) char *arena_format(struct arena *arena, const char *format, ...);

/* Calls `cleanup(object)` when the arena is freed; or now, returning false, if out of memory. */
MUST_USE bool arena_defer(struct arena *arena, void (*cleanup)(void *object), void *object);

/* The same for one reference that the caller hands over. */
MUST_USE bool arena_adopt(struct arena *arena, struct owner *owner);

/* Takes a new reference, until the arena is freed. */
MUST_USE bool arena_retain(struct arena *arena, struct owner *owner);

/* A list starts zeroed. Appending and reserving may move the items, and give false if out of
 * memory. */
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *items; /* NOLINT(*-macro-parentheses) */                                             \
        int64_t count;                                                                             \
        int64_t capacity;                                                                          \
    }
#define LIST_APPEND(arena, list, ...)                                                              \
    (LIST_RESERVE(arena, list, (list)->count + 1) &&                                               \
     ((list)->items[(list)->count++] = (__VA_ARGS__), true))

/* Makes room for `wanted` items in all. An arena keeps each array that a list has outgrown, so this
 * is worth doing for one that gets an item for each node. */
#define LIST_RESERVE(arena, list, wanted)                                                          \
    ((wanted) <= (list)->capacity || arena_grow(arena, &(list)->items, &(list)->capacity, wanted,  \
                                                sizeof(__typeof__(*(list)->items))))
MUST_USE bool arena_grow(struct arena *arena, void *items_field, int64_t *capacity, int64_t wanted,
                         size_t item_size);

#endif
