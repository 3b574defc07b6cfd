/* Several threads run one session, each with a runner and buffers of its own. */
#include <pthread.h>

#include "example.h"

enum { THREADS = 4, RUNS = 1000 };

typedef struct worker {
    pthread_t thread;
    oph_session *session;
    float total;
} worker;

static void *work(void *argument) {
    worker *self = argument;
    float x = 0;
    float y = 0;
    oph_runner *runner = NULL;
    check(oph_runner_create(self->session, NULL, &runner));
    check(oph_runner_bind_input(runner, 0, &(oph_tensor){.data = &x, .dtype = OPH_FLOAT32}));
    check(oph_runner_bind_output(runner, 0, &(oph_tensor){.data = &y, .dtype = OPH_FLOAT32}));
    for (int i = 0; i < RUNS; i++) {
        x = (float)i;
        check(oph_runner_run(runner));
        self->total += y;
    }
    oph_runner_release(runner);
    return NULL;
}

int main(void) {
    oph_host *host = NULL;
    check(oph_host_create(NULL, &host));
    const oph_session_options options = {.size = sizeof options, .threads = 1};
    oph_session *session =
        open_text(host, "twice (float x) => (float y) { y = Add(x, x) }", &options);

    worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){.session = session};
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0) return 1;
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        printf("%g\n", workers[i].total);
    }
    oph_session_release(session);
    oph_host_release(host);
    return 0;
}
