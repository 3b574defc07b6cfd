/* Memory that counts against a session's limit: growing buffers, and scratch space. */
#ifndef OPHOST_BASE_BUDGET_H
#define OPHOST_BASE_BUDGET_H

#include "base/host.h"

struct budget {
    oph_host *host;
    uint64_t limit; /* zero means none */
    _Atomic uint64_t used;
    /* Frees what is only cached, before a request is refused. May be NULL. */
    void (*reclaim)(struct budget *budget);
};

/* A counted block, so that a result can outlive the buffer that it was computed in. */
struct storage {
    struct owner owner;
    char *data; /* may be a device's */
};

/* It starts zeroed. */
struct buffer {
    struct storage *storage;
    size_t capacity;
};

/* Gives the buffer new storage of `capacity` bytes that starts with `kept` bytes of the old. If
 * nothing is kept the old storage goes first, so a failure leaves the buffer empty. */
MUST_USE oph_error *buffer_replace(struct buffer *buffer, struct budget *budget, size_t capacity,
                                   size_t kept);

/* Gives an empty buffer storage that was allocated elsewhere. It takes over the reference. */
MUST_USE oph_error *buffer_adopt(struct buffer *buffer, struct budget *budget,
                                 struct storage *storage, size_t capacity);
void buffer_free(struct buffer *buffer, struct budget *budget);

/* Blocks that stay where they are until all are reset. It starts zeroed. After a round that
 * outgrew it, the next round gets one chunk that is large enough, and later ones allocate nothing.
 */
struct scratch {
    struct scratch_chunk *chunks;
    size_t used;       /* of the newest chunk */
    size_t peak;       /* the most that one round has needed */
    bool has_outgrown; /* it has several chunks, or none after a reset that freed several */
};

MUST_USE oph_error *scratch_allocate(struct scratch *scratch, struct budget *budget, size_t bytes,
                                     void **out_memory);
void scratch_reset(struct scratch *scratch, struct budget *budget);

/* Resets it, and allocates now the one chunk that the next round would. */
MUST_USE oph_error *scratch_settle(struct scratch *scratch, struct budget *budget);
void scratch_free(struct scratch *scratch, struct budget *budget);

#endif
