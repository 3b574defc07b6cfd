/* The requests for one model. */
#include "traffic.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>

#define BILLION INT64_C(1000000000)

const double latency_bounds[LATENCY_BUCKETS] = {0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03,
                                                0.1,    0.3,    1,     3,     10,   INFINITY};

void traffic_init(model_traffic *traffic, const server_settings *settings) {
    *traffic = (model_traffic){.settings = settings};
    sem_init(&traffic->turns, 0, (unsigned)settings->runs);
}

void traffic_destroy(model_traffic *traffic) {
    sem_destroy(&traffic->turns);
}

static bool wait_for_turn(model_traffic *traffic, problem *why) {
    int64_t allowed = traffic->settings->deadline_milliseconds;
    int64_t end = nanoseconds_on(CLOCK_REALTIME) + allowed * 1000000;
    const struct timespec deadline = {end / BILLION, end % BILLION};
    while (sem_timedwait(&traffic->turns, &deadline) != 0)
        if (errno != EINTR)
            return problem_set(why, "the request waited past its deadline of %" PRId64 " ms",
                               allowed);
    return true;
}

bool traffic_enter(model_traffic *traffic, problem *why) {
    bool entered = sem_trywait(&traffic->turns) == 0;
    if (!entered) {
        int64_t limit = traffic->settings->queue;
        entered = ++traffic->waiting <= limit
                      ? wait_for_turn(traffic, why)
                      : problem_set(why, "the model's queue of %" PRId64 " is full", limit);
        traffic->waiting--;
    }
    traffic->running += entered;
    return entered;
}

void traffic_leave(model_traffic *traffic) {
    traffic->running--;
    sem_post(&traffic->turns);
}

void traffic_count(model_traffic *traffic, int64_t start, bool failed) {
    int64_t nanoseconds = monotonic_nanoseconds() - start;
    int bucket = 0;
    while ((double)nanoseconds / BILLION > latency_bounds[bucket]) bucket++;
    traffic->latencies[bucket]++;
    traffic->nanoseconds += nanoseconds;
    if (failed) traffic->errors++;
}
