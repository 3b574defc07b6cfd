/* The blobs that `prepare` makes. One is shared by every site with the same op, attributes and
 * value, and goes with the last of them. A value's copies on devices are shared in the same way,
 * and so are the results of ops on values. */
#ifndef OPHOST_OP_PREPARED_H
#define OPHOST_OP_PREPARED_H

#include "op/call.h"

struct prepared {
    struct owner owner;
    const void *blob;  /* NULL if the op wanted none; for a replica, its oph_tensor */
    oph_value *result; /* of the op on `value` and `operands`, in place of a blob */
    oph_value *value;

    uint64_t hash;
    struct prepared *children[2]; /* in the value's tree, under the cache's lock */
    struct arena arena;
    const struct device *device; /* of a replica, which has no op */
    const struct op *op;
    int64_t input;
    const oph_attribute **attributes;
    oph_value **operands; /* by input, which is NULL if absent */
    int64_t operand_count;
};

MUST_USE struct prepared_cache *prepared_cache_create(oph_host *host);
void prepared_cache_destroy(struct prepared_cache *cache);

/* Finds or makes the blob for an input. The caller releases its owner. */
MUST_USE oph_error *prepared_acquire(const struct site *site, void *state, int64_t threads,
                                     int64_t input, oph_value *value,
                                     struct prepared **out_prepared);

/* The same for the value's copy on a device. Sets `*out_copied` if this call made it. */
MUST_USE oph_error *prepared_acquire_replica(struct device *device, oph_value *value,
                                             struct prepared **out_prepared, bool *out_copied);

/* The result of the site's op on `operands`, of which the first is not NULL. The caller releases
 * its owner. If no result is listed, this lists `fresh`; or gives NULL, if that is NULL. */
MUST_USE oph_error *prepared_acquire_result(const struct site *site, oph_value *const *operands,
                                            oph_value *fresh, struct prepared **out_prepared);

#endif
