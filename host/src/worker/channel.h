/* A channel: memory that one thread of the host shares with one thread of a worker, in which they
 * take turns to leave a message. Each side has a struct channel of its own.
 *
 * Either side may grow the memory, but it is sealed against shrinking, so that no access can fault.
 * All in it may have been overwritten by a plugin, and is read once and then checked. */
#ifndef OPHOST_WORKER_CHANNEL_H
#define OPHOST_WORKER_CHANNEL_H

#include "base/host.h"

/* What one side writes, at the start of the memory. */
struct channel_side {
    _Alignas(64) _Atomic uint32_t sequence; /* counts its messages; the other side waits on it */
    _Atomic uint32_t is_sleeping;
    _Atomic int32_t processor; /* that it last ran on */
    _Atomic uint64_t end;      /* of its last message */

    _Atomic oph_code stop_code;      /* the host's: what oph_cancelled gives */
    _Atomic uint32_t begun_sequence; /* the worker's: that of the last request that it has seen */
    _Atomic uint32_t has_polled;     /* the worker's: set by oph_cancelled, cleared by the host */
};

enum { CHANNEL_START = 2 * sizeof(struct channel_side), CHANNEL_MAPPING_LIMIT = 48 };

struct channel {
    int file;
    struct channel_side *ours;
    struct channel_side *theirs;
    uint32_t sent;
    uint32_t received;

    /* Growing maps the file again. The old mappings stay until channel_trim, since a kernel may
     * point into them. The first is for the two sides, and stays for good. */
    char *memory;
    size_t size;
    int mapping_count;
    struct {
        char *start;
        size_t size;
    } mappings[CHANNEL_MAPPING_LIMIT];
};

/* The host's side of a new channel, and the worker's side of one. The second takes over `file`.
 * After a failure there is nothing to close. */
MUST_USE oph_error *channel_create(struct channel *channel);
MUST_USE oph_error *channel_attach(struct channel *channel, int file);
void channel_close(struct channel *channel);

/* Makes `memory` reach to `end`. Only a writer grows the file. */
MUST_USE bool channel_reach(struct channel *channel, size_t end, bool is_writing);
void channel_trim(struct channel *channel);

/* Gives the system back most of the memory of very long messages, which reached to `end`. */
void channel_discard(const struct channel *channel, size_t end);

/* Hands the turn to the other side, with a message that ends at `end`. */
void channel_send(struct channel *channel, size_t end);

enum channel_status { CHANNEL_READY, CHANNEL_SILENT, CHANNEL_OVERWRITTEN };

/* Waits for the other side's message, for good if `nanoseconds` is negative. */
enum channel_status channel_wait(struct channel *channel, int64_t nanoseconds, size_t *out_end);

#endif
