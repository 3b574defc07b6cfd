/* The reasons for a run to end early: cancellation, a deadline, or the embedder's poll. */
#ifndef OPHOST_BASE_STOP_H
#define OPHOST_BASE_STOP_H

#include <pthread.h>

#include "base/error.h"
#include "base/owner.h"

enum {
    STOP_REQUESTED = 1, /* stays set until a run has failed for it */
    STOP_THIS_RUN = 2,  /* dropped when the next run starts */
    STOP_TIMED = 4,     /* always set if there is a deadline or a poll */
};

/* With no reason to stop and no clock to read, `flags` is zero, and a check is one load. */
struct stop {
    _Atomic int32_t flags;
    int64_t allowed_microseconds;
    int32_t (*interrupted)(void *user_data);
    void *user_data;

    int64_t deadline;
    int64_t next_poll;
    pthread_t poller;
};

void stop_init(struct stop *stop, int64_t allowed_microseconds,
               int32_t (*interrupted)(void *user_data), void *user_data);
void stop_start_slow_path(struct stop *stop);
oph_code stop_check_slow_path(struct stop *stop);

static inline bool stop_is_possible(struct stop *stop) {
    return atomic_load_explicit(&stop->flags, memory_order_relaxed);
}

/* At the start of each run, on its thread. */
static inline void stop_start(struct stop *stop) {
    if (stop_is_possible(stop)) stop_start_slow_path(stop);
}

/* OPH_OK, OPH_CANCELLED or OPH_DEADLINE_EXCEEDED. [any thread of the run] */
static inline oph_code stop_check(struct stop *stop) {
    return UNLIKELY(stop_is_possible(stop)) ? stop_check_slow_path(stop) : OPH_OK;
}

/* The error for a code that stop_check gave. */
COLD MUST_USE NON_NULL oph_error *stop_error(const struct stop *stop, oph_code code);

#endif
