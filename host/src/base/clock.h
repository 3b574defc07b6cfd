/* Monotonic time, in nanoseconds. */
#ifndef OPHOST_BASE_CLOCK_H
#define OPHOST_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline int64_t clock_read(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline int64_t clock_precise(void) {
    return clock_read(CLOCK_MONOTONIC);
}

/* Several times cheaper, and up to a scheduler tick behind. */
static inline int64_t clock_coarse(void) {
    return clock_read(CLOCK_MONOTONIC_COARSE);
}

#endif
