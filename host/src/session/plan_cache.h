/* Plans, by the list of values that each one fetches. A family's cache has the plans. That of each
 * of its sessions borrows them, and adds the runners. */
#ifndef OPHOST_SESSION_PLAN_CACHE_H
#define OPHOST_SESSION_PLAN_CACHE_H

#include "session/plan.h"
#include "session/runner_pool.h"

struct family;

/* It is counted, so a plan that the cache has dropped lasts until its last run has ended. */
struct cached_plan {
    struct owner owner;
    struct arena arena;
    struct cached_plan *next; /* in the cache, the most recently used first */
    const char *const *names; /* NULL for a full run */
    int64_t name_count;
    const struct plan *plan;
    struct runner_pool runners; /* those of oph_session_run */
};

/* Finds or makes the plan for a list of names, or for a full run if that is NULL, and retains it.
 */
MUST_USE oph_error *plan_cache_acquire(oph_session *session, const char *const *names,
                                       int64_t count, struct cached_plan **out_plan);

/* The same, for a plan that is never shared. `watched` is as for plan_create. */
MUST_USE oph_error *plan_cache_create_private(const struct family *family, const char *const *names,
                                              int64_t count, int flags, const bool *watched,
                                              struct cached_plan **out_plan);

void plan_cache_clear(struct family *family, struct cached_plan **cache);

#endif
