/* The requests for one model. */
#include "traffic.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdatomic.h>

#include "serve/base/log.h"

#define BILLION INT64_C(1000000000)

const double latency_bounds[LATENCY_BUCKETS] = {0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03,
                                                0.1,    0.3,    1,     3,     10,   INFINITY};

void traffic_init(model_traffic *traffic, const char *model, const server_settings *settings) {
    *traffic = (model_traffic){.model = model, .settings = settings};
    pthread_mutex_init(&traffic->lock, NULL);
    sem_init(&traffic->turns, 0, (unsigned)settings->runs);
}

void traffic_destroy(model_traffic *traffic) {
    sem_destroy(&traffic->turns);
    pthread_mutex_destroy(&traffic->lock);
}

/* ---- Turns ---- */

static bool wait_for_turn(model_traffic *traffic, problem *why) {
    int64_t allowed = traffic->settings->deadline_milliseconds;
    int64_t end = nanoseconds_on(CLOCK_REALTIME) + allowed * 1000000;
    const struct timespec deadline = timespec_from_nanoseconds(end);
    while (sem_timedwait(&traffic->turns, &deadline) != 0)
        if (errno != EINTR)
            return problem_set(why, "the request waited past its deadline of %" PRId64 " ms",
                               allowed);
    if (!traffic->is_cancelled) return true;
    sem_post(&traffic->turns); /* wakes the next in the queue */
    return problem_set(why, "the server is stopping");
}

bool traffic_try_enter(model_traffic *traffic) {
    bool entered = !traffic->is_cancelled && sem_trywait(&traffic->turns) == 0;
    traffic->running += entered;
    return entered;
}

bool traffic_join_queue(model_traffic *traffic, problem *why) {
    int64_t limit = traffic->settings->queue;
    if (++traffic->waiting <= limit) return true;
    traffic->waiting--;
    return problem_set(why, "the model's queue of %" PRId64 " is full", limit);
}

bool traffic_await_turn(model_traffic *traffic, problem *why) {
    bool entered = wait_for_turn(traffic, why);
    traffic->running += entered;
    return entered;
}

void traffic_leave_queue(model_traffic *traffic) {
    traffic->waiting--;
}

bool traffic_enter(model_traffic *traffic, problem *why) {
    if (!traffic_join_queue(traffic, why)) return false;
    bool entered = traffic_await_turn(traffic, why);
    traffic_leave_queue(traffic);
    return entered;
}

void traffic_leave(model_traffic *traffic, const model_run *run) {
    traffic->running--;
    if (!run->has_lost_turn) sem_post(&traffic->turns);
}

/* ---- Runs ---- */

void traffic_begin_run(model_traffic *traffic, const oph_session *parent, oph_session *session,
                       model_run *run) {
    int64_t allowed = traffic->settings->deadline_milliseconds * 1000000;
    int64_t stuck_time =
        monotonic_nanoseconds() + allowed + (allowed > BILLION ? allowed : BILLION);
    pthread_mutex_lock(&traffic->lock);
    *run =
        (model_run){traffic->runs, parent, session, pthread_self(), stuck_time, run->has_lost_turn};
    traffic->runs = run;
    pthread_mutex_unlock(&traffic->lock);
}

void traffic_end_run(model_traffic *traffic, const model_run *run) {
    pthread_mutex_lock(&traffic->lock);
    model_run **link = &traffic->runs;
    while (*link != run) link = &(*link)->next;
    *link = run->next;
    pthread_mutex_unlock(&traffic->lock);
}

int64_t traffic_count_stuck(model_traffic *traffic, const oph_session *session) {
    int64_t count = 0;
    pthread_mutex_lock(&traffic->lock);
    int64_t now = traffic->runs ? monotonic_nanoseconds() : 0;
    for (model_run *run = traffic->runs; run; run = run->next) {
        if (now < run->stuck_time) continue;
        count += !session || run->parent == session;
        if (run->has_lost_turn) continue;
        run->has_lost_turn = true;
        sem_post(&traffic->turns);
        log_event(OPH_LOG_ERROR, "a run of model \"%s\" is stuck, long past its deadline",
                  traffic->model);
    }
    pthread_mutex_unlock(&traffic->lock);
    return count;
}

void traffic_cancel(model_traffic *traffic) {
    if (!atomic_exchange(&traffic->is_cancelled, true)) sem_post(&traffic->turns);
    pthread_mutex_lock(&traffic->lock);
    for (const model_run *run = traffic->runs; run; run = run->next)
        oph_session_cancel(run->session);
    pthread_mutex_unlock(&traffic->lock);
}

int64_t traffic_signal_runs(model_traffic *traffic, int signal_number) {
    int64_t count = 0;
    pthread_mutex_lock(&traffic->lock);
    for (const model_run *run = traffic->runs; run; run = run->next)
        if (!pthread_equal(run->thread, pthread_self()))
            count += pthread_kill(run->thread, signal_number) == 0;
    pthread_mutex_unlock(&traffic->lock);
    return count;
}

/* ---- Counts ---- */

void traffic_count(model_traffic *traffic, int64_t start, bool failed) {
    int64_t nanoseconds = monotonic_nanoseconds() - start;
    int bucket = 0;
    while ((double)nanoseconds / BILLION > latency_bounds[bucket]) bucket++;
    traffic->latencies[bucket]++;
    traffic->nanoseconds += nanoseconds;
    if (failed) traffic->errors++;
}
