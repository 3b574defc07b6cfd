/* A hash map from 32-bit keys to indices. */
#ifndef FST_MAP_H
#define FST_MAP_H

#include <ophost/plugin.h>

typedef struct map_slot {
    uint32_t key;
    int32_t index; /* -1 in an empty slot */
} map_slot;

/* All zeros is an empty map. Give `slots` to oph_free. */
typedef struct map {
    map_slot *slots;
    uint64_t capacity;
    uint64_t count;
} map;

/* The index of `key`, or -1. */
int32_t map_find(const map *indices, uint32_t key);

/* `key` must not be in the map yet. */
oph_code map_add(oph_call *call, map *indices, uint32_t key, int32_t index);

/* Empties it, in time that its count bounds. */
void map_clear(oph_call *call, map *indices);

#endif
