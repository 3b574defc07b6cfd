/* Growing and freeing a pool of runners. */
#include "session/runner_pool.h"

oph_error *runner_pool_borrow(struct runner_pool *pool, oph_runner **out_runner) {
    _Atomic(oph_runner *) *link = &pool->first;
    for (oph_runner *runner; (runner = *link); link = &runner->next_in_pool) {
        /* Reading first spares a busy runner's cache line a write. */
        if (runner->is_busy || !runner_try_claim(runner)) continue;
        *out_runner = runner;
        return NULL;
    }
    TRY(runner_create(pool->session, pool->plan, &pool->options, out_runner));
    for (oph_runner *last = NULL; !atomic_compare_exchange_strong(link, &last, *out_runner);) {
        link = &last->next_in_pool;
        last = NULL;
    }
    return NULL;
}

void runner_pool_free(struct runner_pool *pool) {
    for (oph_runner *runner = pool->first, *next; runner; runner = next) {
        next = runner->next_in_pool;
        runner_free(runner);
    }
}
