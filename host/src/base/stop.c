/* Cancellation and deadlines. */
#include "base/stop.h"

#include <assert.h>

#include "base/clock.h"

enum { POLL_NANOSECONDS = 20000000 };

void stop_init(struct stop *stop, int64_t allowed_microseconds,
               int32_t (*interrupted)(void *user_data), void *user_data) {
    /* A century is as good as no deadline, and cannot overflow in nanoseconds. */
    const int64_t century = INT64_C(1000000) * 3600 * 24 * 365 * 100;
    stop->allowed_microseconds = allowed_microseconds < century ? allowed_microseconds : 0;
    stop->interrupted = interrupted;
    stop->user_data = user_data;
    atomic_init(&stop->flags, stop->allowed_microseconds || interrupted ? STOP_TIMED : 0);
}

void stop_start_slow_path(struct stop *stop) {
    if (stop->flags & STOP_THIS_RUN) stop->flags &= ~STOP_THIS_RUN;
    stop->deadline = stop->allowed_microseconds
                         ? clock_precise() + stop->allowed_microseconds * 1000
                         : INT64_MAX;
    if (!stop->interrupted) return;
    stop->poller = pthread_self();
    stop->next_poll = clock_coarse() + POLL_NANOSECONDS;
}

oph_code stop_check_slow_path(struct stop *stop) {
    if (stop->flags & ~STOP_TIMED) return OPH_CANCELLED;
    int64_t now = clock_coarse();
    if (now >= stop->deadline) return OPH_DEADLINE_EXCEEDED;
    if (!stop->interrupted || !pthread_equal(stop->poller, pthread_self()) || now < stop->next_poll)
        return OPH_OK;
    stop->next_poll = now + POLL_NANOSECONDS;
    if (!stop->interrupted(stop->user_data)) return OPH_OK;
    stop->flags |= STOP_THIS_RUN;
    return OPH_CANCELLED;
}

oph_error *stop_error(const struct stop *stop, oph_code code) {
    assert(code == OPH_CANCELLED || code == OPH_DEADLINE_EXCEEDED);
    if (code == OPH_CANCELLED) return error_new(code, "the run was cancelled");
    return error_new(code, "the run passed its deadline of %g ms",
                     (double)stop->allowed_microseconds / 1000);
}
