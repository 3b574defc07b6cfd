/* Runs a model with one float32 input and one output, both [ROWS, 1], on a runner with both bound.
 * Usage: executor_ours MODEL ROWS PLUGIN */
#include <errno.h>
#include <inttypes.h>

#include "driver.h"
#include "executor.h"

/* These stand in for glibc's, so an allocation is counted whoever makes it. */
static int64_t allocation_count;
void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t bytes);
void *__libc_realloc(void *memory, size_t bytes);
void *__libc_memalign(size_t alignment, size_t bytes);

void *malloc(size_t bytes) {
    allocation_count++;
    return __libc_malloc(bytes);
}

void *calloc(size_t count, size_t bytes) {
    allocation_count++;
    return __libc_calloc(count, bytes);
}

void *realloc(void *memory, size_t bytes) {
    allocation_count++;
    return __libc_realloc(memory, bytes);
}

void *aligned_alloc(size_t alignment, size_t bytes) {
    allocation_count++;
    return __libc_memalign(alignment, bytes);
}

int posix_memalign(void **out_memory, size_t alignment, size_t bytes) {
    *out_memory = aligned_alloc(alignment, bytes);
    return *out_memory ? 0 : ENOMEM;
}

static oph_runner *runner;

static void run(void *context, int64_t repeats) {
    (void)context;
    for (int64_t i = 0; i < repeats; i++) bench_check(oph_runner_run(runner));
}

static void print_allocations(void *context) {
    enum { RUNS = 1000 };
    if (allocation_count == 0) bench_fail("the host's allocations are not being counted");
    int64_t before = allocation_count;
    run(context, RUNS);
    printf("\"%" PRId64 " allocations in %d warm runs\"", allocation_count - before, RUNS);
}

int main(int argc, char **argv) {
    if (argc != 4) bench_fail("usage: executor_ours MODEL ROWS PLUGIN");
    buffers data = make_buffers(argv[2]);
    oph_host *host;
    oph_graph *graph;
    oph_session *session;
    bench_check(
        oph_host_create(&(oph_host_options){sizeof(oph_host_options), .threads = 1}, &host));
    bench_check(oph_host_load_plugin(host, argv[3], NULL));
    bench_check(oph_graph_load(host, argv[1], &graph));
    bench_check(oph_session_create(graph, NULL, &session));
    bench_check(oph_runner_create(session, NULL, &runner));
    oph_tensor view = {.data = data.input, .dtype = OPH_FLOAT32, .rank = 2, .shape = data.shape};
    bench_check(oph_runner_bind_input(runner, 0, &view));
    view.data = data.output;
    bench_check(oph_runner_bind_output(runner, 0, &view));

    const bench_case cases[] = {{"run", run, print_output, &data},
                                {"allocations", run, print_allocations, &data}};
    return bench_serve(cases, sizeof cases / sizeof *cases);
}
