/* The blobs that `prepare` makes. One is shared by every site with the same op, attributes and
 * value, and goes with the last of them. */
#ifndef OPHOST_OP_PREPARED_H
#define OPHOST_OP_PREPARED_H

#include "op/call.h"

struct prepared {
    struct owner owner;
    const void *blob; /* NULL if the op wanted none */
    oph_value *value;

    struct prepared *next; /* in the value's list, under the cache's lock */
    struct arena arena;
    const struct op *op;
    int64_t input;
    const oph_attribute **attributes;
};

MUST_USE struct prepared_cache *prepared_cache_create(oph_host *host);
void prepared_cache_destroy(struct prepared_cache *cache);

/* Finds or makes the blob for an input. The caller releases its owner. */
MUST_USE oph_error *prepared_acquire(const struct site *site, void *state, int64_t threads,
                                     int64_t input, oph_value *value,
                                     struct prepared **out_prepared);

#endif
