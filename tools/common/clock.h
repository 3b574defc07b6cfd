/* The clock for waits and durations. */
#ifndef OPHOST_COMMON_CLOCK_H
#define OPHOST_COMMON_CLOCK_H

#include <pthread.h>
#include <stdint.h>
#include <time.h>

static inline int64_t nanoseconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline int64_t monotonic_nanoseconds(void) {
    return nanoseconds_on(CLOCK_MONOTONIC);
}

static inline struct timespec timespec_from_nanoseconds(int64_t nanoseconds) {
    return (struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000};
}

/* As pthread_cond_wait, until `end` by monotonic_nanoseconds at the latest. */
static inline void wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t end) {
    const struct timespec time = timespec_from_nanoseconds(end);
    (void)pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &time);
}

#endif
