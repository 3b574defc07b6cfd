/* A hash table from strings to pointers, in an arena. It starts zeroed, and borrows its keys. */
#ifndef OPHOST_BASE_MAP_H
#define OPHOST_BASE_MAP_H

#include "base/arena.h"

struct map {
    struct map_entry {
        const char *key; /* NULL in an empty entry */
        void *value;
    } * entries;
    size_t capacity;
    size_t count;
};

/* NULL if the key is absent. */
void *map_get(const struct map *map, const char *key);

/* Adds or replaces; false if out of memory. */
MUST_USE bool map_put(struct arena *arena, struct map *map, const char *key, const void *value);

#endif
