/* A hash table from strings to pointers, in an arena. It starts zeroed, borrows its keys, and keeps
 * its entries in the order in which they were added. */
#ifndef OPHOST_BASE_MAP_H
#define OPHOST_BASE_MAP_H

#include "base/arena.h"
#include "base/text.h"

struct map_entry {
    const char *key;
    void *value;
};

struct map {
    struct map_entry *entries;
    int64_t count;
    int64_t capacity;
    struct map_bucket *buckets; /* twice the capacity */
};

/* Where the key is among the entries, or -1. */
int64_t map_position(const struct map *map, const char *key);

/* NULL if the key is absent. */
void *map_get(const struct map *map, const char *key);

/* Adds or replaces; false if out of memory. */
MUST_USE bool map_put(struct arena *arena, struct map *map, const char *key, const void *value);

/* The same for a key that does not last. */
MUST_USE bool map_put_copy(struct arena *arena, struct map *map, const char *key,
                           const void *value);

/* The key for an object, in a buffer that lasts until the end of the enclosing block. */
#define ADDRESS_KEY(object) text_add(TEXT(24), "%p", (const void *)(object))

/* Makes room for `count` entries in all, which spares a large map its growing. */
MUST_USE bool map_reserve(struct arena *arena, struct map *map, int64_t count);

#endif
