/* The runners that threads borrow for one run each, through oph_session_run or a caller.
 *
 * A pool is a list that only grows, to as many runners as have been in use at once. A thread takes
 * the first that is not busy, with no lock, so a lone thread always finds the same warm runner. */
#ifndef OPHOST_SESSION_RUNNER_POOL_H
#define OPHOST_SESSION_RUNNER_POOL_H

#include "session/runner.h"

/* Whoever owns a pool keeps its session and its plan alive. */
struct runner_pool {
    _Atomic(oph_runner *) first;
    oph_session *session;
    const struct plan *plan;
    oph_runner_options options;
};

/* Gives a runner, for runner_pool_return to take back. */
MUST_USE oph_error *runner_pool_borrow(struct runner_pool *pool, oph_runner **out_runner);

/* The same if the first runner is free, and otherwise NULL. */
static inline oph_runner *runner_pool_try_first(struct runner_pool *pool) {
    oph_runner *first = atomic_load_explicit(&pool->first, memory_order_acquire);
    return first && runner_try_claim(first) ? first : NULL;
}

/* The runner's bindings stay, so that the next borrower's views of the same shapes cost no
 * inference. They point at memory that may be gone: every borrower binds all of them again. */
static inline void runner_pool_return(oph_runner *runner) {
    if (UNLIKELY(runner->holds_values)) runner_release_values(runner);
    runner_unclaim(runner);
}

/* None of its runners may be in use. */
void runner_pool_free(struct runner_pool *pool);

#endif
