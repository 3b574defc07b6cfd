/* The server's last words. The process is lost by then, so this uses functions that a signal
 * handler should not, under an alarm that ends it if one of them hangs. */
#include "crash.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <uninstalled/host_private.h>

#include "serve/base/log.h"
#include "serve/base/signal_stack.h"

enum {
    ANSWER_SECONDS = 3,
    HANDLER_FRAMES = 2, /* its own, and the system's that calls it */
    MOST_FRAMES = 12,
    OP_TEXT_BYTES = 4096,
};

static const int fatal_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};
static struct sigaction earlier_actions[NSIG]; /* the default, or a sanitizer's */
static _Atomic(const model_repository *) served;
static sem_t answers;
static const char *_Atomic preamble; /* of each answer */

/* ---- The runs of other threads ---- */

static void tell_running_op(int number) {
    (void)number;
    char op[OP_TEXT_BYTES];
    if (oph_running_op_format(op, sizeof op)) log_event(OPH_LOG_ERROR, "%s %s", preamble, op);
    sem_post(&answers);
    for (;;) pause();
}

/* A thread that has blocked the signal never answers. */
static int64_t log_other_threads(const model_repository *repository, const char *words) {
    preamble = words;
    sem_init(&answers, 0, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = tell_running_op}, NULL);
    int64_t asked = 0;
    for (served_model *model = NULL; (model = repository_next(repository, model));)
        asked += traffic_signal_runs(model_traffic_of(model), SIGUSR1);
    const struct timespec end = {.tv_sec = time(NULL) + ANSWER_SECONDS};
    for (int64_t left = asked; left > 0 && sem_timedwait(&answers, &end) == 0;) left--;
    return asked;
}

bool crash_log_stuck_runs(const model_repository *repository) {
    for (served_model *model = NULL; (model = repository_next(repository, model));)
        if (model_traffic_of(model)->running)
            log_event(OPH_LOG_ERROR, "a run of model \"%s\" did not stop", model_name(model));
    return log_other_threads(repository, "a run is stuck in") > 0;
}

/* ---- Handlers ---- */

/* A plugin's file shows under the name of its hidden copy. addr2line takes the offsets. */
static void log_backtrace(void *const *frames, int count) {
    for (int i = 0; i < count; i++) {
        Dl_info where;
        if (dladdr(frames[i], &where))
            log_event(OPH_LOG_ERROR, "frame %d: %s+0x%tx%s%s", i, where.dli_fname,
                      (char *)frames[i] - (char *)where.dli_fbase, where.dli_sname ? " in " : "",
                      where.dli_sname ? where.dli_sname : "");
    }
}

/* The backtrace comes last, since taking it may fail on a broken stack. */
static void handle_signal(int number) {
    static atomic_flag is_reporting = ATOMIC_FLAG_INIT;
    while (atomic_flag_test_and_set(&is_reporting)) pause();
    alarm(CRASH_ALARM_SECONDS);
    char op[OP_TEXT_BYTES];
    bool is_in_op = oph_running_op_format(op, sizeof op) > 0;
    log_event(OPH_LOG_ERROR, "the server died of SIG%s (%s) %s%s", sigabbrev_np(number),
              sigdescr_np(number), is_in_op ? "in " : "on a thread that was in no op", op);
    /* A thread that a plugin started, as OpenMP does, works for one of the runs. */
    if (!is_in_op && served) log_other_threads(served, "another thread was in");
    void *frames[HANDLER_FRAMES + MOST_FRAMES];
    int count = backtrace(frames, HANDLER_FRAMES + MOST_FRAMES);
    log_backtrace(frames + HANDLER_FRAMES, count - HANDLER_FRAMES);
    sigaction(number, &earlier_actions[number], NULL);
    (void)raise(number);
}

static void handle_exit(int status, void *unused) {
    (void)unused;
    char op[OP_TEXT_BYTES];
    if (oph_running_op_format(op, sizeof op))
        log_event(OPH_LOG_ERROR, "the server exited with status %d in %s", status, op);
}

/* ---- Installing them ---- */

void crash_watch(void) {
    backtrace(&(void *){NULL}, 1); /* loads the unwinder while that is safe */
    signal_stacks_start();
    struct sigaction action = {.sa_handler = handle_signal, .sa_flags = SA_ONSTACK};
    sigfillset(&action.sa_mask);
    sigdelset(&action.sa_mask, SIGALRM);
    for (size_t i = 0; i < sizeof fatal_signals / sizeof *fatal_signals; i++)
        sigaction(fatal_signals[i], &action, &earlier_actions[fatal_signals[i]]);
    on_exit(handle_exit, NULL);
}

void crash_set_repository(const model_repository *repository) {
    served = repository;
}
