/* The threads behind parallel loops. They start on first need, and serve one loop at a time. */
#ifndef OPHOST_BASE_POOL_H
#define OPHOST_BASE_POOL_H

#include "base/host.h"

enum { THREAD_LIMIT = 256 };

MUST_USE struct pool *pool_create(oph_host *host);

/* Ends the threads. No loop may be running, and none may follow. Free the pool with host_free. */
void pool_stop(struct pool *pool);

/* Runs the loop on the caller and up to `threads` - 1 others; on the caller alone if the pool is
 * busy, which is what makes nesting safe. */
void pool_run(struct pool *pool, int64_t threads, int64_t count, int64_t grain, oph_task task,
              void *context);

#endif
