/* A hash map from 32-bit keys to indices, with linear probing. */
#include "map.h"

#include <string.h>

#include "arrays.h"

/* The slot that has `key`, or the empty one where it belongs. */
static map_slot *probe(const map *indices, uint32_t key) {
    uint64_t position = (key * UINT64_C(0x9e3779b97f4a7c15)) >> 32;
    for (;; position++) {
        map_slot *slot = &indices->slots[position & (indices->capacity - 1)];
        if (slot->index < 0 || slot->key == key) return slot;
    }
}

int32_t map_find(const map *indices, uint32_t key) {
    return indices->count ? probe(indices, key)->index : -1;
}

static oph_code grow(oph_call *call, map *indices) {
    map larger = {NULL, indices->capacity ? indices->capacity * 2 : 16, indices->count};
    larger.slots = array_create(call, larger.capacity, sizeof(map_slot));
    if (!larger.slots) return OPH_OUT_OF_MEMORY;
    memset(larger.slots, 0xff, larger.capacity * sizeof(map_slot));
    for (uint64_t i = 0; i < indices->capacity; i++) {
        map_slot slot = indices->slots[i];
        if (slot.index >= 0) *probe(&larger, slot.key) = slot;
    }
    oph_free(call, indices->slots);
    *indices = larger;
    return OPH_OK;
}

oph_code map_add(oph_call *call, map *indices, uint32_t key, int32_t index) {
    if (indices->count >= indices->capacity / 2) TRY(grow(call, indices));
    *probe(indices, key) = (map_slot){key, index};
    indices->count++;
    return OPH_OK;
}

void map_clear(oph_call *call, map *indices) {
    if (indices->capacity > 16 * indices->count) {
        oph_free(call, indices->slots);
        *indices = (map){0};
    } else if (indices->count) {
        memset(indices->slots, 0xff, indices->capacity * sizeof(map_slot));
        indices->count = 0;
    }
}
