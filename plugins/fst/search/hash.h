/* Hashes of sequences, which stand for them where comparing them whole would be too slow. */
#ifndef FST_SEARCH_HASH_H
#define FST_SEARCH_HASH_H

#include <stdint.h>
#include <string.h>

/* The hash of a sequence that has the hash `before`, followed by `value`. */
static inline uint64_t hash_append(uint64_t before, uint64_t value) {
    uint64_t hash = (before + value + 1) * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return hash ^ hash >> 29;
}

static inline uint64_t hash_append_cost(uint64_t before, int32_t label, float cost) {
    uint32_t bits;
    memcpy(&bits, &cost, sizeof bits);
    return hash_append(before, (uint64_t)(uint32_t)label << 32 | bits);
}

#endif
