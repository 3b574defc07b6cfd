/* Hash tables, by linear probing. */
#include "base/map.h"

#include <string.h>

static struct map_entry *find(const struct map *map, const char *key) {
    uint64_t hash = 0;
    for (const char *c = key; *c; c++) {
        hash = (hash ^ (uint8_t)*c) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 29;
    }
    for (;; hash++) {
        struct map_entry *entry = &map->entries[hash & (map->capacity - 1)];
        if (!entry->key || strcmp(entry->key, key) == 0) return entry;
    }
}

void *map_get(const struct map *map, const char *key) {
    return map->count ? find(map, key)->value : NULL;
}

bool map_put(struct arena *arena, struct map *map, const char *key, const void *value) {
    if (2 * map->count >= map->capacity) {
        struct map larger = {.capacity = map->capacity ? 2 * map->capacity : 8,
                             .count = map->count};
        larger.entries = ARENA_NEW(arena, struct map_entry, larger.capacity);
        if (!larger.entries) return false;
        for (size_t i = 0; i < map->capacity; i++)
            if (map->entries[i].key) *find(&larger, map->entries[i].key) = map->entries[i];
        *map = larger;
    }
    struct map_entry *entry = find(map, key);
    map->count += !entry->key;
    *entry = (struct map_entry){key, (void *)value};
    return true;
}
