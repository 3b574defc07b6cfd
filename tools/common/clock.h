/* The clock for waits and durations. */
#ifndef OPHOST_COMMON_CLOCK_H
#define OPHOST_COMMON_CLOCK_H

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

#endif
