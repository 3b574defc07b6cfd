/* Calls on a caller's streams and in its captures, and the pool of device memory. A stream that is
 * held runs nothing, so whatever the host lets go of meanwhile is let go too early. */
#include <pthread.h>

#include <uninstalled/host_private.h>

#include "vectors.h"

static void *streams[2];

static oph_host *host_of(void **state) {
    return ((oph_test *)*state)->host;
}

static int setup(void **state) {
    int status = oph_test_setup(state);
    for (int i = 0; i < 2; i++) streams[i] = mock_stream_create();
    before = mock_counts();
    return status;
}

static int teardown(void **state) {
    int status = oph_test_teardown(state);
    for (int i = 0; i < 2; i++) mock_stream_destroy(streams[i]);
    free_vectors();
    return status || mock_counts().live_blocks || mock_counts().live_streams;
}

static oph_error *create_session(oph_host *host, const char *graph, const char *device,
                                 oph_session **out_session) {
    char text[512];
    (void)snprintf(text, sizeof text,
                   "<ir_version: 10, opset_import: [\"\" : 21, \"queued\" : 1]>\ng %s", graph);
    const oph_session_options options = {.size = sizeof options, .device = device};
    oph_graph *parsed = NULL;
    oph_error *error =
        oph_graph_parse(host, text, strlen(text), OPH_FORMAT_ONNX_TEXT, NULL, &parsed);
    if (!error) error = oph_session_create(parsed, &options, out_session);
    oph_graph_release(parsed);
    return error;
}

static oph_caller *caller_on(oph_test *test, const char *graph, const char *device) {
    oph_session *session = NULL;
    oph_caller *caller = NULL;
    oph_assert_ok(create_session(test->host, graph, device, &session));
    oph_assert_ok(oph_caller_create(session, NULL, &caller));
    oph_session_release(session);
    return caller;
}

#define UNARY(nodes) "(float[N] x) => (float[N] y) {" nodes "}"
#define CALLER(graph) caller_on(*state, graph, "cuda")
#define SHIFT "(int64 h, float[N] x) => (float[N] y) { y = queued.Shift(h, x) }"
#define SCALE "(float[N] x, int64[1] k) => (float[N] y) { y = queued.Scale(x, k) }"
#define ENQUEUE(caller, stream, output, ...)                                                       \
    oph_caller_enqueue(caller, stream, OPH_INPUTS(__VA_ARGS__), (const oph_tensor *[]){output}, 1, \
                       NULL)

static oph_value *load_offset(oph_test *test) {
    oph_session *session = NULL;
    oph_assert_ok(create_session(
        test->host, "() => (int64 h) { h = queued.LoadOffset<value = 10.0>() }", NULL, &session));
    oph_value *handle = oph_test_run(session, NULL, 0);
    oph_session_release(session);
    return handle;
}

/* ---- Streams ---- */

static void a_call_queues_its_work_with_no_copy_and_no_wait(void **state) {
    oph_caller *caller = CALLER(UNARY("a = queued.Cube(x) b = queued.Twice(a) y = Add(a, b)"));
    void *const both[] = {streams[0], NULL};
    for (int i = 0; i < 2; i++) {
        const oph_tensor *x = vector(5, 2), *y = vector(5, -1);
        mock_stream_hold(both[i]);
        oph_assert_ok(ENQUEUE(caller, both[i], y, x));
        assert_holds(y, -1);
        assert_finishes(both[i]);
        assert_holds(y, 24);
    }
    assert_no_copy_or_wait();
    assert_int_equal(SINCE_BEFORE(live_streams), 0);
    oph_caller_release(caller);
}

static void one_stream_reuses_its_scratch_and_another_gets_its_own(void **state) {
    oph_caller *caller = CALLER(UNARY("y = queued.Twice(x)"));
    const oph_tensor *x[] = {vector(4, 1), vector(4, 2)}, *y[] = {vector(4, 0), vector(4, 0)};
    before = mock_counts();
    for (int i = 0; i < 2; i++) mock_stream_hold(streams[i]);
    for (int i = 0; i < 6; i++) oph_assert_ok(ENQUEUE(caller, streams[i % 2], y[i % 2], x[i % 2]));
    assert_int_equal(SINCE_BEFORE(allocations), 2);
    assert_finishes(streams[1]);
    assert_holds(y[1], 4);
    assert_holds(y[0], 0); /* the second stream did not have to wait for the first */
    assert_finishes(streams[0]);
    assert_holds(y[0], 2);
    oph_assert_ok(ENQUEUE(caller, NULL, y[0], x[1]));
    assert_int_equal(SINCE_BEFORE(allocations), 2);
    assert_no_copy_or_wait();
    oph_caller_release(caller);
}

static void buffers_that_are_outgrown_last_until_their_work_is_done(void **state) {
    oph_host *host = host_of(state);
    oph_caller *caller = CALLER(UNARY("a = queued.Twice(x) y = queued.Twice(a)"));
    const oph_tensor *small = vector(4, 1), *large = vector(4000, 1);
    const oph_tensor *y[] = {vector(4, 0), vector(4000, 0)};
    before = mock_counts();
    mock_stream_hold(streams[0]);
    oph_assert_ok(ENQUEUE(caller, streams[0], y[0], small));
    oph_assert_ok(ENQUEUE(caller, streams[0], y[1], large));
    oph_host_trim_devices(host);
    assert_int_equal(SINCE_BEFORE(live_blocks), 4);
    assert_no_copy_or_wait();
    assert_finishes(streams[0]);
    for (int i = 0; i < 2; i++) assert_holds(y[i], 4);
    oph_host_trim_devices(host);
    assert_int_equal(SINCE_BEFORE(live_blocks), 0);
    oph_assert_ok(ENQUEUE(caller, streams[0], y[0], vector(4, 2)));
    assert_finishes(streams[0]);
    assert_holds(y[0], 8);
    oph_caller_release(caller);
}

static void the_upload_of_a_default_lasts_until_its_work_is_done(void **state) {
    oph_caller *caller = CALLER("(float[2] x) => (float[2] y) <float[2] x = {2, 2}> {"
                                "y = queued.Cube(x) }");
    const oph_tensor *y[] = {vector(2, 0), vector(2, 0)};
    mock_stream_hold(streams[0]);
    oph_assert_ok(ENQUEUE(caller, streams[0], y[0], NULL));
    oph_assert_ok(ENQUEUE(caller, streams[0], y[1], vector(2, 3)));
    oph_host_trim_devices(host_of(state));
    assert_finishes(streams[0]);
    assert_holds(y[0], 8);
    assert_holds(y[1], 27);
    oph_caller_release(caller);
}

static void a_resource_lasts_until_the_work_that_reads_it_is_done(void **state) {
    oph_test *test = *state;
    oph_caller *caller = CALLER(SHIFT);
    oph_value *handle = load_offset(test);
    const oph_tensor *x = vector(3, 1), *y[] = {vector(3, 0), vector(3, 0)};
    for (int i = 0; i < 2; i++) {
        mock_stream_hold(streams[i]);
        oph_assert_ok(ENQUEUE(caller, streams[i], y[i], oph_value_tensor(handle), x));
    }
    assert_int_equal(SINCE_BEFORE(uploads), 1);
    oph_value_release(handle);
    for (int i = 0; i < 2; i++) {
        oph_host_trim_devices(test->host);
        oph_assert_live(test, 1);
        assert_finishes(streams[i]);
        assert_holds(y[i], 11);
    }
    oph_assert_live(test, 0);
    oph_caller_release(caller);
}

static void releasing_a_caller_waits_for_its_work(void **state) {
    oph_caller *caller = CALLER(UNARY("y = queued.Twice(x)"));
    const oph_tensor *y = vector(3, 0);
    mock_stream_hold(streams[0]);
    oph_assert_ok(ENQUEUE(caller, streams[0], y, vector(3, 1)));
    oph_caller_release(caller);
    assert_holds(y, 2);
    oph_assert_sessions(*state, 0);
}

static void work_on_one_state_keeps_its_order_across_streams(void **state) {
    oph_caller *caller = CALLER(UNARY("y = queued.Tally(x)"));
    const oph_tensor *y[] = {vector(1, 0), vector(1, 0)};
    mock_stream_hold(streams[0]);
    oph_assert_ok(ENQUEUE(caller, streams[0], y[0], vector(1, 1)));
    oph_assert_ok(ENQUEUE(caller, streams[1], y[1], vector(1, 10)));
    assert_no_copy_or_wait();
    assert_finishes(streams[1]);
    assert_holds(y[0], 1);
    assert_holds(y[1], 11);
    oph_caller_release(caller);
}

static void results_that_no_kernel_writes_are_copied_on_the_stream(void **state) {
    const char *const graphs[] = {
        UNARY("y = Identity(x)"),
        "(float[N] x) => (float[N] x) {}",
        "(float[N] x) => (float[2] y) { y = Constant<value = float[2] {3, 3}>() }",
    };
    for (size_t i = 0; i < sizeof graphs / sizeof *graphs; i++) {
        oph_caller *caller = CALLER(graphs[i]);
        for (int run = 0; run < 2; run++) {
            const oph_tensor *x = vector(2, 3), *y = vector(2, 0);
            before = mock_counts();
            oph_assert_ok(ENQUEUE(caller, streams[0], y, x));
            assert_finishes(streams[0]);
            assert_holds(y, 3);
            assert_int_equal(SINCE_BEFORE(device_copies), 1);
            assert_int_equal(SINCE_BEFORE(downloads), 0);
        }
        oph_caller_release(caller);
    }
}

static const oph_tensor *factor_on_device(int64_t factor) {
    oph_tensor *view = vector(2, 0);
    *(int64_t *)view->shape = 1;
    view->dtype = OPH_INT64;
    memcpy(mock_memory_peek(view->data), &factor, sizeof factor);
    return view;
}

static void a_host_input_is_read_in_place_or_else_fetched_in_order(void **state) {
    oph_caller *caller = CALLER(SCALE);
    const oph_tensor *x = vector(3, 2), *y = vector(3, 0), *factor = factor_on_device(0);
    oph_assert_ok(ENQUEUE(caller, streams[0], y, x, OPH_VECTOR(int64_t, 3)));
    assert_no_copy_or_wait();
    assert_finishes(streams[0]);
    assert_holds(y, 6);
    mock_stream_hold(streams[0]);
    oph_host *host = host_of(state);
    oph_assert_ok(oph_host_copy_on_stream(host, streams[0], factor, OPH_VECTOR(int64_t, 5)));
    oph_assert_ok(ENQUEUE(caller, streams[0], y, x, factor));
    assert_int_equal(SINCE_BEFORE(downloads), 1);
    const oph_tensor *fetched = OPH_VECTOR(float, 0, 0, 0);
    oph_assert_ok(oph_host_copy_on_stream(host, streams[0], fetched, y));
    oph_assert_tensor_equal(fetched, OPH_VECTOR(float, 10, 10, 10));
    oph_assert_error(oph_host_copy_on_stream(host, streams[0], x, y), OPH_INVALID_ARGUMENT,
                     "of which one is in host memory");
    oph_caller_release(caller);
}

static void only_a_scalar_may_come_from_another_device(void **state) {
    oph_caller *caller = CALLER("(float[] x, float[] k) => (float[N] y) { y = Mul(x, k) }");
    const oph_tensor *x = vector(2, 2), *y = vector(2, 0);
    oph_assert_error(ENQUEUE(caller, streams[0], y, x, OPH_VECTOR(float, 1, 2)),
                     OPH_INVALID_ARGUMENT, "\"k\" is on cpu, but the call is on cuda:0");
    oph_assert_error(ENQUEUE(caller, streams[0], y, x, vector_on(1, 2, 0)), OPH_INVALID_ARGUMENT,
                     "input \"k\" is on cuda:1, but the call is on cuda:0");
    oph_assert_error(ENQUEUE(caller, streams[0], OPH_VECTOR(float, 1, 2), x, x),
                     OPH_INVALID_ARGUMENT, "output \"y\" is on cpu, but the call is on cuda:0");
    oph_tensor strided = *x;
    strided.strides = (int64_t[]){0};
    oph_assert_error(ENQUEUE(caller, streams[0], y, x, &strided), OPH_UNSUPPORTED,
                     "make it contiguous");
    assert_no_copy_or_wait();
    oph_assert_ok(ENQUEUE(caller, streams[0], y, x, OPH_SCALAR(float, 4)));
    assert_finishes(streams[0]);
    assert_holds(y, 8);
    oph_caller_release(caller);
}

static void a_node_with_no_kernel_is_refused_and_nothing_is_downloaded(void **state) {
    oph_caller *caller = CALLER(UNARY("a = queued.Cube(x) y = queued.CubeOnCpu(a)"));
    oph_assert_error(ENQUEUE(caller, streams[0], vector(2, 0), vector(2, 2)), OPH_UNSUPPORTED,
                     "CubeOnCpu): it has no cuda kernel");
    assert_no_copy_or_wait();
    oph_caller_release(caller);
    caller = caller_on(*state, UNARY("y = queued.Cube(x)"), NULL);
    oph_assert_error(ENQUEUE(caller, streams[0], vector(2, 0), vector(2, 2)), OPH_INVALID_ARGUMENT,
                     "needs a session with one device, but this has 0");
    oph_caller_release(caller);
}

struct worker {
    oph_host *host;
    oph_caller *caller;
    void *stream;
    const oph_tensor *x, *y;
    int failures;
};

static void *enqueue_often(void *context) {
    struct worker *worker = context;
    for (int i = 0; i < 20; i++) {
        oph_error *error = ENQUEUE(worker->caller, worker->stream, worker->y, worker->x);
        worker->failures += error != NULL;
        oph_error_release(error);
        if (i % 4 == 0) oph_host_trim_devices(worker->host);
    }
    return NULL;
}

static void threads_share_a_caller_and_streams(void **state) {
    enum { THREADS = 4 };
    oph_caller *caller = CALLER(UNARY("y = queued.Twice(x)"));
    struct worker workers[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){host_of(state),      caller,        streams[i % 2],
                                     vector(8, (float)i), vector(8, -1), 0};
        assert_int_equal(pthread_create(&threads[i], NULL, enqueue_often, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++) {
        assert_finishes(workers[i].stream);
        assert_int_equal(workers[i].failures, 0);
        assert_holds(workers[i].y, 2 * (float)i);
    }
    oph_caller_release(caller);
}

static oph_error *shift_and_grow(oph_host *host, void *handle) {
    oph_session *session = NULL;
    oph_caller *caller = NULL;
    oph_error *error = create_session(
        host, "(int64 h, float[N] x) => (float[N] y) { a = queued.Shift(h, x) y = Neg(a) }", "cuda",
        &session);
    if (!error) error = oph_caller_create(session, NULL, &caller);
    for (int64_t length = 1; !error && length <= 100; length *= 100)
        error = ENQUEUE(caller, streams[0], vector(length, 0), handle, vector(length, 1));
    oph_caller_release(caller);
    oph_session_release(session);
    assert_finishes(streams[0]);
    free_vectors();
    return error;
}

static void running_out_of_host_memory_leaks_nothing(void **state) {
    oph_value *handle = load_offset(*state);
    oph_assert_ok(shift_and_grow(host_of(state), (void *)oph_value_tensor(handle)));
    oph_test_fail_each_allocation(*state, shift_and_grow, (void *)oph_value_tensor(handle));
    oph_value_release(handle);
}

/* ---- Captures ---- */

static void a_graph_keeps_its_scratch_and_resources_to_itself(void **state) {
    oph_test *test = *state;
    oph_caller *caller = CALLER("(int64 h, float[N] x) => (float[N] y) {"
                                "a = queued.Shift(h, x) y = queued.Twice(a) }");
    oph_value *handle = load_offset(test);
    const oph_tensor *h = oph_value_tensor(handle), *x = vector(3, 1), *y = vector(3, 0);
    const oph_tensor *large = vector(3000, 2), *large_y = vector(3000, 0);
    before = mock_counts();
    mock_capture_begin(streams[0]);
    oph_assert_ok(ENQUEUE(caller, streams[0], y, h, x));
    oph_assert_ok(ENQUEUE(caller, streams[0], large_y, h, large));
    void *graph = mock_capture_end(streams[0]);
    assert_non_null(graph);
    const int64_t blocks = SINCE_BEFORE(allocations);
    oph_assert_ok(ENQUEUE(caller, streams[0], y, h, x));
    assert_int_equal(SINCE_BEFORE(allocations), blocks + 2);
    oph_value_release(handle);
    oph_caller_release(caller);
    oph_host_trim_devices(test->host);
    oph_assert_live(test, 1);

    ((float *)mock_memory_peek(x->data))[2] = 5;
    mock_graph_replay(graph, streams[1]);
    assert_finishes(streams[1]);
    assert_holds(y, 30);
    assert_holds(large_y, 24);
    mock_graph_destroy(graph);
    oph_assert_live(test, 0);
    oph_assert_sessions(test, 0);
}

static void a_loop_is_captured_step_by_step(void **state) {
    oph_caller *caller = CALLER(UNARY(
        "n = Constant<value = int64 {9}>()"
        "z, all = Loop<body = b (int64 i, bool c, float[N] s) => (bool c, float[N] t, float[N] u) {"
        "    t = queued.Twice(s) u = Neg(t) }>(n, \"\", x)"
        "a = Constant<value = int64[1] {0}>() y = ReduceSum<keepdims = 0>(all, a)"));
    const oph_tensor *x = vector(100, 1), *y = vector(100, 0);
    mock_capture_begin(streams[0]);
    oph_assert_ok(ENQUEUE(caller, streams[0], y, x));
    void *graph = mock_capture_end(streams[0]);
    assert_non_null(graph);
    oph_host_trim_devices(host_of(state));
    mock_graph_replay(graph, streams[0]);
    assert_finishes(streams[0]);
    assert_holds(y, -1022);
    mock_graph_destroy(graph);
    oph_caller_release(caller);
}

static void a_resource_that_a_graph_reads_cannot_change(void **state) {
    oph_caller *caller = CALLER(SHIFT);
    oph_caller *toucher = caller_on(*state, "(int64 h) => () { = queued.Touch(h) }", NULL);
    oph_value *handle = load_offset(*state);
    const oph_tensor *h = oph_value_tensor(handle);
    mock_capture_begin(streams[0]);
    oph_assert_ok(ENQUEUE(caller, streams[0], vector(1, 0), h, vector(1, 1)));
    void *graph = mock_capture_end(streams[0]);
    oph_assert_error(oph_caller_call(toucher, &h, 1, NULL, 0, NULL), OPH_UNSUPPORTED,
                     "the Offset cannot change while a captured graph reads it");
    mock_graph_destroy(graph);
    oph_assert_ok(oph_caller_call(toucher, &h, 1, NULL, 0, NULL));
    oph_value_release(handle);
    oph_caller_release(toucher);
    oph_caller_release(caller);
}

static void what_a_replay_would_miss_is_refused_and_the_capture_survives(void **state) {
    oph_caller *callers[] = {
        CALLER(UNARY("y = queued.Tally(x)")),
        CALLER(SCALE),
        CALLER("(float[N] x, float k) => (float[N] y) { y = Mul(x, k) }"),
    };
    const oph_tensor *x = vector(2, 2), *y = vector(2, 0);
    void *stream = streams[0];
    mock_capture_begin(stream);
    oph_assert_error(ENQUEUE(callers[0], stream, y, x), OPH_UNSUPPORTED,
                     "changes a state or a resource, which a replay cannot do");
    oph_assert_error(ENQUEUE(callers[1], stream, y, x, factor_on_device(3)), OPH_UNSUPPORTED,
                     "reads \"k\" on the host");
    oph_assert_error(ENQUEUE(callers[2], stream, y, x, OPH_SCALAR(float, 1)), OPH_UNSUPPORTED,
                     "copies \"k\" from cpu to cuda:0");
    oph_assert_error(oph_host_copy_on_stream(host_of(state), stream, y, OPH_VECTOR(float, 1, 2)),
                     OPH_UNSUPPORTED, "cannot be captured");
    oph_assert_ok(ENQUEUE(callers[1], stream, y, x, OPH_VECTOR(int64_t, 3)));
    void *graph = mock_capture_end(stream);
    assert_non_null(graph);
    mock_graph_replay(graph, stream);
    assert_finishes(stream);
    assert_holds(y, 6);
    mock_graph_destroy(graph);
    for (int i = 0; i < 3; i++) oph_caller_release(callers[i]);
}

/* ---- The pool ---- */

static oph_value *value_of(oph_test *test, int64_t megabytes) {
    oph_value *value = NULL;
    const int64_t bytes = megabytes << 20;
    void *zeros = calloc(1, (size_t)bytes);
    const oph_tensor view = {zeros, OPH_DEVICE_CPU, .rank = 1, .dtype = OPH_UINT8, .shape = &bytes};
    oph_assert_ok(oph_value_copy(test->host, &view, "cuda", &value));
    free(zeros);
    return value;
}

static void the_pool_keeps_little_and_gives_the_rest_back_on_request(void **state) {
    oph_value *values[] = {value_of(*state, 33), value_of(*state, 33)};
    for (int i = 0; i < 2; i++) oph_value_release(values[i]);
    assert_int_equal(SINCE_BEFORE(live_blocks), 1);
    oph_host_trim_devices(host_of(state));
    assert_int_equal(SINCE_BEFORE(live_blocks), 0);
}

static void a_kernel_whose_library_runs_short_gets_the_memory_of_the_pool(void **state) {
    oph_session *session = NULL;
    oph_assert_ok(create_session(host_of(state), UNARY("y = queued.Greedy(x)"), "cuda", &session));
    oph_value_release(value_of(*state, 2));
    oph_assert_run(session, OPH_VECTOR(float, 8), OPH_INPUTS(OPH_VECTOR(float, 2)));
    oph_session_release(session);

    oph_caller *caller = CALLER(UNARY("y = queued.Greedy(x)"));
    const oph_tensor *x = vector(1, 2), *y = vector(1, 0);
    oph_value *in_use = value_of(*state, 2);
    oph_assert_error(ENQUEUE(caller, streams[0], y, x), OPH_OUT_OF_MEMORY, "out of memory");
    oph_value_release(in_use);
    oph_assert_ok(ENQUEUE(caller, streams[0], y, x));
    oph_caller_release(caller);
    assert_holds(y, 8);
}

static void an_exported_block_is_freed_and_never_pooled(void **state) {
    oph_value *value = value_of(*state, 1);
    oph_value_mark_exported(value);
    oph_value_release(value);
    assert_int_equal(SINCE_BEFORE(live_blocks), 0);
    oph_value_release(value_of(*state, 1));
    assert_int_equal(SINCE_BEFORE(live_blocks), 1);
}

/* ---- Devices that can do less ---- */

static oph_code refuse_the_first(oph_call *call) {
    return call->device_index ? OPH_OK : oph_fail(call, OPH_UNSUPPORTED, "it is too old");
}

static void a_device_that_cannot_be_used_is_refused_and_not_listed(void **state) {
    oph_device lesser = mock_device;
    lesser.check = refuse_the_first;
    lesser.query_event = NULL;
    const oph_plugin plugin = {
        .size = sizeof plugin, .domain = "cuda", .devices = (const oph_device *[]){&lesser, NULL}};
    oph_assert_ok(oph_host_register_plugin(host_of(state), "cuda", &plugin, NULL));
    oph_assert_error(oph_host_find_device(host_of(state), "cuda", NULL, NULL), OPH_NOT_FOUND,
                     "cuda:0: it is too old; the devices are cpu, cuda:1, cuda:2");
    oph_caller *caller = caller_on(*state, UNARY("y = queued.Cube(x)"), "cuda:1");
    oph_assert_error(ENQUEUE(caller, NULL, vector_on(1, 1, 0), vector_on(1, 1, 0)), OPH_UNSUPPORTED,
                     "cuda:1 cannot use a caller's stream");
    oph_caller_release(caller);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_call_queues_its_work_with_no_copy_and_no_wait),
        TEST(one_stream_reuses_its_scratch_and_another_gets_its_own),
        TEST(buffers_that_are_outgrown_last_until_their_work_is_done),
        TEST(the_upload_of_a_default_lasts_until_its_work_is_done),
        TEST(a_resource_lasts_until_the_work_that_reads_it_is_done),
        TEST(releasing_a_caller_waits_for_its_work),
        TEST(work_on_one_state_keeps_its_order_across_streams),
        TEST(results_that_no_kernel_writes_are_copied_on_the_stream),
        TEST(a_host_input_is_read_in_place_or_else_fetched_in_order),
        TEST(only_a_scalar_may_come_from_another_device),
        TEST(a_node_with_no_kernel_is_refused_and_nothing_is_downloaded),
        TEST(threads_share_a_caller_and_streams),
        TEST(running_out_of_host_memory_leaks_nothing),
        TEST(a_graph_keeps_its_scratch_and_resources_to_itself),
        TEST(a_loop_is_captured_step_by_step),
        TEST(a_resource_that_a_graph_reads_cannot_change),
        TEST(what_a_replay_would_miss_is_refused_and_the_capture_survives),
        TEST(the_pool_keeps_little_and_gives_the_rest_back_on_request),
        TEST(a_kernel_whose_library_runs_short_gets_the_memory_of_the_pool),
        TEST(an_exported_block_is_freed_and_never_pooled),
        TEST(a_device_that_cannot_be_used_is_refused_and_not_listed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
