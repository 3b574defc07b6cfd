/* Follows arcs of a shared FST from two threads on one session, and from two processes.
 * Usage: sharing MODEL STATES LABELS, where the model takes `states` and `inputs`. */
#include <inttypes.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "driver.h"

enum { BATCH = 1024 };

typedef struct walker {
    oph_runner *runner;
    int32_t inputs[2][BATCH];
    _Alignas(64) int32_t new_states[BATCH];
    int64_t repeats;
} walker;

static walker walkers[2];
static int to_child[2];
static int from_child[2];

static oph_session *open_session(const char *model) {
    oph_host *host;
    oph_graph *graph;
    oph_session *session;
    bench_check(
        oph_host_create(&(oph_host_options){sizeof(oph_host_options), .threads = 1}, &host));
    bench_check(oph_graph_load(host, model, &graph));
    bench_check(oph_session_create(graph, NULL, &session));
    return session;
}

static void start_walker(walker *self, oph_session *session, char **limits) {
    static const int64_t shape[] = {BATCH};
    oph_tensor view = {.data = self->new_states, .dtype = OPH_INT32, .rank = 1, .shape = shape};
    bench_check(oph_runner_create(session, NULL, &self->runner));
    bench_check(oph_runner_bind_output(self->runner, 0, &view));
    for (int side = 0; side < 2; side++) {
        for (int64_t i = 0; i < BATCH; i++)
            self->inputs[side][i] = (int32_t)(i * 7919 % strtoll(limits[side], NULL, 10));
        view.data = self->inputs[side];
        bench_check(oph_runner_bind_input(self->runner, side, &view));
    }
}

static void *walk(void *argument) {
    const walker *self = argument;
    for (int64_t i = 0; i < self->repeats; i++) bench_check(oph_runner_run(self->runner));
    return NULL;
}

static void in_threads(void *context, int64_t repeats) {
    (void)context;
    pthread_t other;
    walkers[0].repeats = walkers[1].repeats = repeats;
    if (pthread_create(&other, NULL, walk, &walkers[1])) bench_fail("cannot start a thread");
    walk(&walkers[0]);
    pthread_join(other, NULL);
}

static void in_processes(void *context, int64_t repeats) {
    (void)context;
    walker *other = &walkers[1];
    if (write(to_child[1], &repeats, sizeof repeats) < 0) bench_fail("the other process has gone");
    walkers[0].repeats = repeats;
    walk(&walkers[0]);
    if (read(from_child[0], other->new_states, sizeof other->new_states) <= 0)
        bench_fail("the other process has gone");
}

static void serve_parent(char **argv) {
    walker *self = &walkers[1];
    close(to_child[1]);
    start_walker(self, open_session(argv[1]), argv + 2);
    while (read(to_child[0], &self->repeats, sizeof self->repeats) > 0) {
        walk(self);
        if (write(from_child[1], self->new_states, sizeof self->new_states) < 0) break;
    }
    _exit(EXIT_SUCCESS);
}

static void print_states(void *context) {
    (void)context;
    for (int i = 0; i < 2 * BATCH; i++)
        printf("%c%" PRId32, i ? ',' : '[', walkers[i / BATCH].new_states[i % BATCH]);
    putchar(']');
}

int main(int argc, char **argv) {
    if (argc != 4) bench_fail("usage: sharing MODEL STATES LABELS");
    if (pipe(to_child) || pipe(from_child)) bench_fail("cannot make a pipe");
    if (fork() == 0) serve_parent(argv);
    close(from_child[1]);
    oph_session *session = open_session(argv[1]);
    for (int i = 0; i < 2; i++) start_walker(&walkers[i], session, argv + 2);
    const bench_case cases[] = {{"threads", in_threads, print_states, NULL},
                                {"processes", in_processes, print_states, NULL}};
    int status = bench_serve(cases, sizeof cases / sizeof *cases);
    close(to_child[1]);
    wait(NULL);
    return status;
}
