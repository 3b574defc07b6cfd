/* Two ways to end a run that would go on for ever: a deadline, and cancelling it. */
#include <pthread.h>

#include "example.h"

static const char endless[] = "endless () => (int64 last) <int64 first = {0}, bool yes = {1}> {"
                              "    last = Loop(\"\", yes, first) <body = step (int64 i, bool more,"
                              "        int64 x) => (bool again, int64 y) {"
                              "        again = Identity(more)"
                              "        y = Max(x, i)"
                              "    }>"
                              "}";

static void *run_and_report(void *runner) {
    oph_error *error = oph_runner_run(runner);
    puts(oph_code_name(oph_error_code(error)));
    oph_error_release(error);
    return NULL;
}

int main(void) {
    oph_host *host = NULL;
    check(oph_host_create(NULL, &host));
    oph_session *session = open_text(host, endless, NULL);

    oph_runner *runner = NULL;
    const oph_runner_options options = {.size = sizeof options, .deadline_microseconds = 20000};
    check(oph_runner_create(session, &options, &runner));
    run_and_report(runner);
    oph_runner_release(runner);

    pthread_t thread;
    check(oph_runner_create(session, NULL, &runner));
    if (pthread_create(&thread, NULL, run_and_report, runner) != 0) return 1;
    oph_runner_cancel(runner);
    pthread_join(thread, NULL);
    oph_runner_release(runner);

    oph_session_release(session);
    oph_host_release(host);
    return 0;
}
