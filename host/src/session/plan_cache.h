/* A session's plans, by the list of values that each one fetches. */
#ifndef OPHOST_SESSION_PLAN_CACHE_H
#define OPHOST_SESSION_PLAN_CACHE_H

#include "session/plan.h"
#include "session/runner_pool.h"

/* It is counted, so a plan that the cache has dropped lasts until its last run has ended. */
struct cached_plan {
    struct owner owner;
    struct arena arena;
    struct cached_plan *next; /* in the cache, the most recently used first */
    bool is_full_run;
    name_list names;
    const struct plan *plan;
    struct runner_pool runners; /* those of oph_session_run */
};

/* Finds or makes the plan for a list of names, or for a full run if that is NULL, and retains it.
 */
MUST_USE oph_error *plan_cache_acquire(oph_session *session, const char *const *names,
                                       int64_t count, struct cached_plan **out_plan);

/* The same, for a plan that is never shared. `watched` is as for plan_create. */
MUST_USE oph_error *plan_cache_create_private(oph_session *session, const char *const *names,
                                              int64_t count, const bool *watched,
                                              struct cached_plan **out_plan);

void plan_cache_clear(oph_session *session);

#endif
