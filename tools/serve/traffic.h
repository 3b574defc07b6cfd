/* The requests for one model: their turns to run, and their counts. [any thread] */
#ifndef OPHOST_SERVE_TRAFFIC_H
#define OPHOST_SERVE_TRAFFIC_H

#include <semaphore.h>

#include "common/clock.h"
#include "settings.h"

/* The upper bounds of the histogram of latencies, in seconds. The last is infinite. */
enum { LATENCY_BUCKETS = 12 };
extern const double latency_bounds[LATENCY_BUCKETS];

typedef struct model_traffic {
    const server_settings *settings;
    sem_t turns;
    _Atomic int64_t waiting;
    _Atomic int64_t running;

    _Atomic int64_t errors;
    _Atomic int64_t nanoseconds;
    _Atomic int64_t latencies[LATENCY_BUCKETS]; /* each request is in one */
} model_traffic;

void traffic_init(model_traffic *traffic, const server_settings *settings);
void traffic_destroy(model_traffic *traffic);

/* Waits for a turn to run. Fails at once if the queue is full, and at the deadline otherwise. */
bool traffic_enter(model_traffic *traffic, problem *why);
void traffic_leave(model_traffic *traffic);

/* Counts a request that began at `start`, by monotonic_nanoseconds. */
void traffic_count(model_traffic *traffic, int64_t start, bool failed);

#endif
