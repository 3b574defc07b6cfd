/* The way out. */
#include "shutdown.h"

#include <signal.h>
#include <unistd.h>

#include "crash.h"
#include "serve/base/log.h"

#define MILLISECOND INT64_C(1000000)

enum {
    POLL_MILLISECONDS = 10,
    /* After the drain time: for the last replies, for all threads to end, and for the exit. */
    REPLY_MILLISECONDS = 1000,
    STOP_MILLISECONDS = 3000,
    EXIT_MILLISECONDS = 6000,
};

static struct {
    pthread_t main_thread;
    int64_t drain_milliseconds;
    _Atomic enum { SERVING, DRAINING, CLOSING } stage;
    pthread_mutex_t lock; /* of what follows */
    http_server *server;
    model_repository *repository;
} state = {.lock = PTHREAD_MUTEX_INITIALIZER};

static sigset_t signal_set(int first, int second) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, first);
    sigaddset(&signals, second);
    return signals;
}

/* Nothing can be released while other threads go on, and no plugin's destructor may run. The alarm
 * is for a log that blocks. */
static _Noreturn void abandon(const char *message) {
    alarm(1);
    log_event(OPH_LOG_ERROR, "%s", message);
    _exit(STATUS_FAILURE);
}

static _Noreturn void abandon_what_is_stuck(void) {
    alarm(CRASH_ALARM_SECONDS);
    abandon(state.repository && crash_log_stuck_runs(state.repository)
                ? "stopped without the runs that are stuck"
                : "stopped past the drain time, while still loading or releasing");
}

/* `late` is the time since the drain time ended. Runs that begin meanwhile need cancelling too, so
 * this is repeated. */
static void drain(int64_t late) {
    http_refuse_requests(state.server);
    int64_t in_flight = http_count_requests(state.server);
    int64_t stuck = repository_count_stuck_runs(state.repository);
    if (stuck && stuck >= in_flight) abandon_what_is_stuck();
    if (late >= 0) {
        http_cancel_waits(state.server);
        for (served_model *model = NULL; (model = repository_next(state.repository, model));)
            traffic_cancel(model_traffic_of(model));
    }
    if (state.stage == DRAINING && (!in_flight || late >= REPLY_MILLISECONDS * MILLISECOND)) {
        state.stage = CLOSING;
        pthread_kill(state.main_thread, SIGHUP);
    }
}

static void *watch(void *unused) {
    (void)unused;
    const sigset_t signals = signal_set(SIGINT, SIGTERM);
    while (sigwaitinfo(&signals, NULL) < 0) continue;
    int64_t end = monotonic_nanoseconds() + state.drain_milliseconds * MILLISECOND;
    state.stage = DRAINING;
    log_event(OPH_LOG_INFO, "draining");
    const struct timespec period = {.tv_nsec = POLL_MILLISECONDS * MILLISECOND};
    do {
        int64_t late = monotonic_nanoseconds() - end;
        pthread_mutex_lock(&state.lock);
        if (late >= (state.server ? STOP_MILLISECONDS : EXIT_MILLISECONDS) * MILLISECOND)
            abandon_what_is_stuck();
        if (state.server) drain(late);
        pthread_mutex_unlock(&state.lock);
    } while (sigtimedwait(&signals, NULL, &period) < 0);
    abandon("stopped at once by a second signal");
}

/* Every thread inherits the mask, so these signals arrive only where they are waited for. */
bool shutdown_watch(const server_settings *settings, problem *why) {
    sigset_t signals = signal_set(SIGINT, SIGTERM);
    sigaddset(&signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    state.main_thread = pthread_self();
    state.drain_milliseconds = settings->drain_milliseconds;
    pthread_t thread;
    if (pthread_create(&thread, NULL, watch, NULL) != 0)
        return problem_set(why, "cannot start a thread");
    pthread_detach(thread);
    return true;
}

void shutdown_attach(http_server *server, model_repository *repository) {
    pthread_mutex_lock(&state.lock);
    state.server = server;
    state.repository = repository;
    pthread_mutex_unlock(&state.lock);
}

bool shutdown_wait_for_hangup(void) {
    const sigset_t hangup = signal_set(SIGHUP, SIGHUP);
    while (sigwaitinfo(&hangup, NULL) < 0 || state.stage == DRAINING) continue;
    return state.stage == SERVING;
}
