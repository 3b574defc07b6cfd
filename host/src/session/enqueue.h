/* Runs that are left on the embedder's stream, with no wait.
 *
 * A stream runner has a flight for each run whose work is not known to be done. While it has any it
 * serves only the same stream, in the same capture or in none, so its buffers are reused in order.
 * The host lists them all, to let go of what their finished flights keep. */
#ifndef OPHOST_SESSION_ENQUEUE_H
#define OPHOST_SESSION_ENQUEUE_H

#include "session/runner_pool.h"

/* The stream runners of one caller. The caller keeps what these point to alive. */
struct stream_pool {
    const struct runner_pool *like; /* has their session and options */
    struct cached_plan *fetched;    /* has the names of their outputs */
    struct stream_runner *first;    /* under the host's `streams_lock` */
};

/* Gives a runner whose device work goes to `stream`, for enqueue_end to take back. */
MUST_USE oph_error *enqueue_begin(struct stream_pool *pool, void *stream,
                                  struct stream_runner **out_borrowed, oph_runner **out_runner);

/* Takes over the run's error, and returns the call's. */
MUST_USE oph_error *enqueue_end(struct stream_runner *borrowed, oph_error *error);

/* Waits for the pool's work. A runner that a capture still needs is left to the host. */
void stream_pool_free(struct stream_pool *pool);

#endif
