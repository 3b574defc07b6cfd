/* Hashing, for tables and for telling files apart. It is no defence against forgery. */
#ifndef OPHOST_BASE_HASH_H
#define OPHOST_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

static inline uint64_t hash_add(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

static inline uint64_t hash_add_bytes(uint64_t hash, const void *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++) hash = hash_add(hash, ((const uint8_t *)data)[i]);
    return hash;
}

#endif
