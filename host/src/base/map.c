/* Hash tables, by linear probing. A bucket keeps its key's hash, so that passing it by, or moving
 * it to a larger table, touches neither the entry nor the key: in a large graph each is a cache
 * miss. */
#include "base/map.h"

#include <assert.h>
#include <string.h>

#include "base/hash.h"

struct map_bucket {
    uint32_t hash;
    uint32_t number; /* 1 + the entry's position; zero in an empty bucket */
};

static uint32_t hash_of(const char *key) {
    /* The seed differs from process to process, so no file can hold names that all collide. */
    uint64_t hash = (uintptr_t)hash_of;
    for (const char *c = key; *c; c++) hash = hash_add(hash, (uint8_t)*c);
    return (uint32_t)hash;
}

/* The key's bucket, or else the empty one where it belongs. NULL is a key that is in no bucket. */
static struct map_bucket *find_bucket(const struct map *map, const char *key, uint32_t hash) {
    /* A power of two, with half of the buckets empty, so the search ends. */
    assert(map->capacity && !(map->capacity & (map->capacity - 1)) && map->count <= map->capacity);
    for (int64_t i = hash;; i++) {
        struct map_bucket *bucket = &map->buckets[i & (2 * map->capacity - 1)];
        if (!bucket->number) return bucket;
        if (bucket->hash == hash && key && strcmp(map->entries[bucket->number - 1].key, key) == 0)
            return bucket;
    }
}

int64_t map_position(const struct map *map, const char *key) {
    return map->count ? (int64_t)find_bucket(map, key, hash_of(key))->number - 1 : -1;
}

void *map_get(const struct map *map, const char *key) {
    int64_t position = map_position(map, key);
    return position < 0 ? NULL : map->entries[position].value;
}

bool map_reserve(struct arena *arena, struct map *map, int64_t count) {
    if (count <= map->capacity) return true;
    if (count > INT32_MAX) return false;
    struct map larger = {.count = map->count, .capacity = 4};
    while (larger.capacity < count) larger.capacity *= 2;
    larger.entries = ARENA_NEW(arena, struct map_entry, larger.capacity);
    larger.buckets = ARENA_NEW(arena, struct map_bucket, 2 * larger.capacity);
    if (!larger.entries || !larger.buckets) return false;
    for (int64_t i = 0; i < map->count; i++) larger.entries[i] = map->entries[i];
    for (int64_t i = 0; i < 2 * map->capacity; i++)
        if (map->buckets[i].number)
            *find_bucket(&larger, NULL, map->buckets[i].hash) = map->buckets[i];
    *map = larger;
    return true;
}

bool map_put(struct arena *arena, struct map *map, const char *key, const void *value) {
    if (!map_reserve(arena, map, map->count + 1)) return false;
    uint32_t hash = hash_of(key);
    struct map_bucket *bucket = find_bucket(map, key, hash);
    if (!bucket->number) *bucket = (struct map_bucket){hash, (uint32_t)++map->count};
    map->entries[bucket->number - 1] = (struct map_entry){key, (void *)value};
    return true;
}

bool map_put_copy(struct arena *arena, struct map *map, const char *key, const void *value) {
    const char *copy = arena_string(arena, key);
    return copy && map_put(arena, map, copy, value);
}
