/* The requests for one model: their turns to run, and their counts. [any thread] */
#ifndef OPHOST_SERVE_TRAFFIC_H
#define OPHOST_SERVE_TRAFFIC_H

#include <pthread.h>
#include <semaphore.h>

#include "common/clock.h"
#include "serve/base/settings.h"

/* The upper bounds of the histogram of latencies, in seconds. The last is infinite. */
enum { LATENCY_BUCKETS = 12 };
extern const double latency_bounds[LATENCY_BUCKETS];

/* A run in progress, on the stack of its thread. Nothing can stop a kernel of this process that
 * never polls. Its run counts as stuck once it has taken twice its deadline, and at least a second
 * more than it. */
typedef struct model_run {
    struct model_run *next;
    const oph_session *parent; /* the version's */
    oph_session *session;      /* that one, or a fork of it */
    pthread_t thread;
    int64_t stuck_time;
    bool has_lost_turn;
} model_run;

typedef struct model_traffic {
    const char *model;
    const server_settings *settings;
    sem_t turns;
    _Atomic int64_t waiting;
    _Atomic int64_t running;
    _Atomic bool is_cancelled;
    pthread_mutex_t lock; /* of `runs` */
    model_run *runs;

    _Atomic int64_t errors;
    _Atomic int64_t nanoseconds;
    _Atomic int64_t latencies[LATENCY_BUCKETS]; /* each request is in one */
} model_traffic;

/* It borrows the name of the model. */
void traffic_init(model_traffic *traffic, const char *model, const server_settings *settings);
void traffic_destroy(model_traffic *traffic);

/* Both take a turn to run, for traffic_leave. The first never waits. The second fails at once if
 * the queue is full, and at the deadline otherwise. */
bool traffic_try_enter(model_traffic *traffic);
bool traffic_enter(model_traffic *traffic, problem *why);
void traffic_leave(model_traffic *traffic, const model_run *run);

/* The parts of traffic_enter, for a request that also waits for something else: it holds a place in
 * the queue from the first to the last. */
bool traffic_join_queue(model_traffic *traffic, problem *why);
bool traffic_await_turn(model_traffic *traffic, problem *why);
void traffic_leave_queue(model_traffic *traffic);

/* Around each run of a turn. `run` is zeroed when the turn starts. */
void traffic_begin_run(model_traffic *traffic, const oph_session *parent, oph_session *session,
                       model_run *run);
void traffic_end_run(model_traffic *traffic, const model_run *run);

/* Counts the stuck runs of a session and its forks, or of all for NULL. Each that is found gives up
 * its turn, so that the model's other versions and later loads have all of theirs. */
int64_t traffic_count_stuck(model_traffic *traffic, const oph_session *session);

/* Cancels the runs in progress, and gives no more turns. */
void traffic_cancel(model_traffic *traffic);

/* Sends a signal to the thread of each run but the caller's, and says to how many. */
int64_t traffic_signal_runs(model_traffic *traffic, int signal_number);

/* Counts a request that began at `start`, by monotonic_nanoseconds. */
void traffic_count(model_traffic *traffic, int64_t start, bool failed);

#endif
