/* The FST searches under the sanitizers: growing, collecting, threads and failing allocations. */
#include <unistd.h>

#include <ophost/testing.h>

enum { BRANCHES = 300, BATCH = 4, FRAMES = 200 };

static char graph_path[] = "fst-graph-XXXXXX";
static char lm_path[] = "fst-lm-XXXXXX";

/* Reading "a" has many branches, which an epsilon arc joins again. Branch k outputs one of the
 * letters b to f and costs k, so the best is b. In the model, b costs 1 and the others 2. */
static bool write_files(void) {
    FILE *graph = fdopen(mkstemp(graph_path), "w"), *lm = fdopen(mkstemp(lm_path), "w");
    if (!graph || !lm) return false;
    for (int k = 0; k < BRANCHES; k++) {
        (void)fprintf(graph, "0 %d %d %d %d\n%d 0 0 0 -1\n", k + 1, 'a', 'b' + k % 5, k + 1, k + 1);
    }
    (void)fprintf(graph, "0\n");
    for (int word = 'b'; word <= 'f'; word++) {
        (void)fprintf(lm, "0 1 %d %d %d\n", word, word, word == 'b' ? 1 : 2);
    }
    (void)fprintf(lm, "1 0 0 0\n0\n");
    return fclose(graph) == 0 && fclose(lm) == 0;
}

/* Nodes that give `costs` from `graph`, `lm` and `x`, which is zeros. */
typedef struct job {
    const char *nodes;
    int64_t batch;
    int64_t frames;
    float cost; /* of each item */
    oph_session *session;
} job;

static oph_error *create_session(oph_host *host, job *work) {
    char text[1024];
    (void)snprintf(text, sizeof text,
                   "<ir_version: 10, opset_import: [\"fst\": 1]>"
                   "test (float[B, T, 1] x) => (float[N] costs)"
                   "<int32[1] boosted = {99}, float[1] boost = {0.5}, bool yes = {1},"
                   " string[2] texts = {\"aaa\", \"aaa\"}> {"
                   "graph = fst.OpenFstLoad<filename = \"%s\">()"
                   "lm = fst.OpenFstLoad<filename = \"%s\">() %s }",
                   graph_path, lm_path, work->nodes);
    return oph_test_create_session(host, text, &work->session);
}

/* Gives an oph_error, as a thread's result. */
static void *run_session(void *context) {
    static float zeros[BATCH * FRAMES];
    const job *work = context;
    int64_t shape[] = {work->batch, work->frames, 1};
    oph_tensor x = {zeros, .rank = 3, .dtype = OPH_FLOAT32, .shape = shape};
    oph_value *value = NULL;
    oph_error *error = oph_session_run(work->session, NULL, OPH_INPUTS(&x), NULL, &value, 1);
    for (int64_t i = 0; !error && i < oph_count(oph_value_tensor(value)); i++) {
        assert_float_equal(oph_f32(oph_value_tensor(value))[i], work->cost, 1e-3);
    }
    oph_value_release(value);
    return error;
}

static oph_error *run(oph_host *host, void *context) {
    job *work = context;
    oph_error *error = create_session(host, work);
    if (error) return error;
    error = run_session(work);
    oph_session_release(work->session);
    return error;
}

#define WIDE "label_offset = 97, beam = 1000.0"
#define PLAIN "labels, costs = fst.OpenFstDecode<" WIDE ", max_active = 150>(graph, x)"
#define N_BEST                                                                                     \
    "a, costs, b, c, d, e, f = fst.OpenFstDecode<" WIDE ", nbest = 3>"                             \
    "(graph, x, , lm, boosted, boost)"
#define CHUNKS                                                                                     \
    "search = fst.OpenFstSearch()"                                                                 \
    "a, b = fst.OpenFstDecodeChunk<" WIDE ", drop_settled = 1>(search, graph, x, , lm)"            \
    "c, costs = fst.OpenFstDecodeChunk<" WIDE ">(search, , x, yes)"
#define REWRITE "results, costs = fst.OpenFstRewrite<token_type = \"utf8\">(graph, texts)"

static oph_test *prepare(void **state) {
    oph_test *test = *state;
    oph_assert_ok(oph_host_load_plugin(test->host, FST_PLUGIN, NULL));
    return test;
}

static void long_searches_share_threads(void **state) {
    oph_test_reopen(*state, 0, 3);
    oph_test *test = prepare(state);
    oph_assert_ok(run(test->host, &(job){PLAIN, BATCH, FRAMES, 0, NULL}));
    oph_assert_ok(run(test->host, &(job){N_BEST, BATCH, FRAMES, FRAMES, NULL}));
    oph_assert_ok(run(test->host, &(job){CHUNKS, 1, FRAMES, 2 * FRAMES, NULL}));
}

static void first_runs_at_once_share_what_they_lay_out(void **state) {
    oph_test *test = prepare(state);
    job jobs[] = {{N_BEST, 2, 3, 3, NULL}, {REWRITE, 0, 0, 0, NULL}};
    for (job *work = jobs; work < jobs + sizeof jobs / sizeof *jobs; work++) {
        oph_assert_ok(create_session(test->host, work));
        pthread_t threads[3];
        for (int i = 0; i < 3; i++) {
            assert_int_equal(pthread_create(&threads[i], NULL, run_session, work), 0);
        }
        for (int i = 0; i < 3; i++) {
            void *error;
            pthread_join(threads[i], &error);
            oph_assert_ok(error);
        }
        oph_session_release(work->session);
    }
}

static job *_Atomic job_to_hold;
static void *waiter_error;

/* Holds a run that allocates the layout's arcs, until a second run has been cancelled. */
static void *allocate_slowly(void *test, uint64_t bytes, uint64_t alignment) {
    enum { ARC_BYTES = 2 * BRANCHES * 16 };
    bool is_layout = bytes > ARC_BYTES && bytes < ARC_BYTES * 3 / 2;
    job *work = is_layout ? atomic_exchange(&job_to_hold, NULL) : NULL;
    pthread_t waiter;
    if (work && pthread_create(&waiter, NULL, run_session, work) == 0) {
        while (pthread_tryjoin_np(waiter, &waiter_error)) {
            usleep(50000);
            oph_session_cancel(work->session);
        }
    }
    return oph_detail_allocate(test, bytes, alignment);
}

static void a_run_that_waits_for_the_layout_can_be_cancelled(void **state) {
    ((oph_test *)*state)->options.allocate = allocate_slowly;
    oph_test_reopen(*state, 0, 1);
    job work = {PLAIN, 1, 1, 0, NULL};
    oph_assert_ok(create_session(prepare(state)->host, &work));
    job_to_hold = &work;
    oph_error_release(run_session(&work));
    oph_assert_error(waiter_error, OPH_CANCELLED, "");
    oph_assert_ok(run_session(&work));
    oph_session_release(work.session);
}

static void each_allocation_may_fail(void **state) {
    oph_test *test = prepare(state);
    job jobs[] = {{N_BEST, 2, 3, 3, NULL}, {CHUNKS, 1, 3, 6, NULL}, {REWRITE, 0, 0, 0, NULL}};
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++) {
        assert_true(oph_test_fail_each_allocation(test, run, &jobs[i]) > 10);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        oph_unit_test(long_searches_share_threads),
        oph_unit_test(first_runs_at_once_share_what_they_lay_out),
        oph_unit_test(a_run_that_waits_for_the_layout_can_be_cancelled),
        oph_unit_test(each_allocation_may_fail),
    };
    int failures = write_files() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
    return (unlink(graph_path) | unlink(lm_path)) != 0 || failures;
}
