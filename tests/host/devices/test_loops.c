/* Control flow and parameters in the memory of the mock devices: what threads, failing allocations
 * and a plugin that goes do to them. tests/plugins/cuda/test_control.py has the values. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <uninstalled/host_private.h>

#include "../core/ops.h"

#define HEADER "<ir_version: 10, opset_import: [\"\": 21, \"ai.onnx.preview.training\": 1]>"

/* A Scan along axis 1 in a Loop with a value that grows, in an If; and the gradient of that. */
static const char nested[] = HEADER
    "nested (float[2, T] x, bool c) => (float[2, T] dx) <int64 n = {3}, int64[1] zero = {0}> {"
    "  y = If(c) <then_branch = yes () => (float a) {"
    "    sums = Loop(n, \"\") <body = grow (i, go) => (on, s) {"
    "      on = Identity(go)"
    "      items = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [1],"
    "                   body = each (item) => (negated) { negated = Neg(item) }>(x)"
    "      end = Unsqueeze(i, zero)"
    "      rows = Slice(items, zero, end, zero)"
    "      squares = Mul(rows, rows)"
    "      s = ReduceSum<keepdims = 0>(squares) }>"
    "    a = ReduceSum<keepdims = 0>(sums)"
    "  }, else_branch = no () => (float b) { b = ReduceSum<keepdims = 0>(x) }>"
    "  dx = ai.onnx.preview.training.Gradient<xs = [\"x\"], y = \"y\">(x)"
    "}";

static const oph_session_options on_device = {sizeof on_device, .device = "mock:1"};

/* The steps take 0, 1 and 2 rows, so y has the first square twice and the second once. */
static oph_error *run_nested(oph_session *session) {
    oph_value *dx = NULL;
    oph_error *error = oph_session_run(
        session, NULL,
        (const oph_tensor *[]){OPH_TENSOR(float, (2, 1), 1, 3), OPH_SCALAR(bool, true)}, 2, NULL,
        &dx, 1);
    if (!error) oph_assert_tensor_equal(oph_value_tensor(dx), OPH_TENSOR(float, (2, 1), 4, 6));
    oph_value_release(dx);
    return error;
}

static oph_error *run_in_a_fork(oph_host *host, void *session) {
    (void)host;
    oph_session *fork = NULL;
    oph_error *error = oph_session_fork(session, &fork);
    if (!error) error = run_nested(fork);
    oph_session_release(fork);
    return error;
}

static void every_allocation_of_a_run_may_fail(void **state) {
    oph_test *test = *state;
    oph_session *session = NULL;
    oph_graph *graph = NULL;
    oph_assert_ok(
        oph_graph_parse(test->host, nested, strlen(nested), OPH_FORMAT_ONNX_TEXT, NULL, &graph));
    oph_assert_ok(oph_session_create(graph, &on_device, &session));
    oph_graph_release(graph);
    oph_assert_ok(run_nested(session));
    assert_true(oph_test_fail_each_allocation(test, run_in_a_fork, session) > 10);
    oph_assert_ok(run_nested(session));
    oph_session_release(session);
}

/* ---- Parameters ---- */

enum { UPDATES = 40 };

struct counter {
    oph_parameter *parameter;
    oph_session *on_device; /* each gives the parameter plus the input */
    oph_session *elsewhere;
    oph_session *on_cpu;
};

static oph_session *open_sum(oph_test *test, oph_parameter *parameter, const char *device,
                             uint64_t flags) {
    const oph_type pair = {sizeof pair, OPH_FLOAT32, 1, (const oph_dim[]){2}, NULL, NULL};
    const oph_node add = {sizeof add,       .domain = "",
                          .op = "Add",      .inputs = (const char *[]){"w", "x"},
                          .input_count = 2, .outputs = (const char *[]){"y"},
                          .output_count = 1};
    const oph_session_options options = {sizeof options, .device = device, .flags = flags};
    oph_graph *graph = NULL;
    oph_session *session = NULL;
    oph_assert_ok(oph_graph_create(test->host, "sum", &graph));
    oph_assert_ok(oph_graph_add_input(graph, "x", &pair));
    oph_assert_ok(oph_graph_add_parameter(graph, "w", parameter));
    oph_assert_ok(oph_graph_add_node(graph, &add));
    oph_assert_ok(oph_graph_add_output(graph, "y", NULL));
    oph_assert_ok(oph_session_create(graph, &options, &session));
    oph_graph_release(graph);
    return session;
}

static struct counter open_counter(oph_test *test) {
    oph_parameter *w = NULL;
    oph_assert_ok(oph_parameter_create(test->host, OPH_VECTOR(float, 0, 0), &w));
    return (struct counter){w, open_sum(test, w, "mock:0", OPH_SESSION_KEEP_ON_DEVICE),
                            open_sum(test, w, "mock:2", 0), open_sum(test, w, NULL, 0)};
}

static void close_sessions(const struct counter *counter) {
    oph_session_release(counter->on_device);
    oph_session_release(counter->elsewhere);
    oph_session_release(counter->on_cpu);
}

static void count_up(const struct counter *counter) {
    oph_value *next = oph_test_run(counter->on_device, OPH_INPUTS(OPH_VECTOR(float, 1, 2)));
    assert_int_equal(oph_value_tensor(next)->device_type, OPH_DEVICE_OTHER);
    oph_assert_ok(oph_parameter_assign_value(counter->parameter, next));
    oph_value_release(next);
}

/* Gives NULL if each value was whole, and none older than the one before. */
static void *read_until_done(void *argument) {
    const struct counter *counter = argument;
    const oph_tensor *zeros = OPH_VECTOR(float, 0, 0);
    float last = 0;
    for (int turn = 0; last < UPDATES; turn = (turn + 1) % 3) {
        oph_value *value = NULL;
        oph_error *error = turn ? oph_session_run(turn == 1 ? counter->on_cpu : counter->elsewhere,
                                                  NULL, &zeros, 1, NULL, &value, 1)
                                : oph_parameter_fetch(counter->parameter, &value);
        if (error) return error;
        const float *pair = oph_f32(oph_value_tensor(value));
        const bool is_right = pair[0] >= last && pair[1] == 2 * pair[0];
        last = pair[0];
        oph_value_release(value);
        if (!is_right) return argument;
    }
    return NULL;
}

static void threads_read_a_parameter_while_it_is_updated_on_a_device(void **state) {
    struct counter counter = open_counter(*state);
    pthread_t readers[2];
    for (int i = 0; i < 2; i++) pthread_create(&readers[i], NULL, read_until_done, &counter);
    for (int i = 0; i < UPDATES; i++) count_up(&counter);
    for (int i = 0; i < 2; i++) {
        void *fault = NULL;
        pthread_join(readers[i], &fault);
        assert_null(fault);
    }
    close_sessions(&counter);
    oph_parameter_release(counter.parameter);
}

static void a_parameter_on_a_device_outlives_its_sessions_and_its_host(void **state) {
    struct counter counter = open_counter(*state);
    count_up(&counter);
    close_sessions(&counter);
    oph_test_close(*state);
    oph_value *value = oph_parameter_read(counter.parameter);
    oph_assert_tensor_equal(oph_value_tensor(value), OPH_VECTOR(float, 1, 2));
    oph_value_release(value);
    oph_parameter_release(counter.parameter);
}

static void a_failed_download_or_assignment_keeps_the_value(void **state) {
    oph_test *test = *state;
    struct counter counter = open_counter(test);
    oph_value *value = NULL;
    count_up(&counter);
    oph_test_fail_allocation(test, 0);
    oph_assert_error(oph_parameter_fetch(counter.parameter, &value), OPH_OUT_OF_MEMORY, "memory");
    assert_true(oph_test_stop_failing(test));
    oph_assert_ok(oph_value_copy(test->host, OPH_VECTOR(float, 1, 2, 3), "mock:0", &value));
    oph_assert_error(oph_parameter_assign_value(counter.parameter, value), OPH_INVALID_ARGUMENT,
                     "cannot assign float32[3] to a parameter of float32[2]");
    oph_value_release(value);
    oph_assert_run(counter.on_cpu, OPH_VECTOR(float, 2, 3), OPH_INPUTS(OPH_VECTOR(float, 1, 1)));
    close_sessions(&counter);
    oph_parameter_release(counter.parameter);
}

static bool blames_the_fork(const oph_error *error) {
    return oph_error_code(error) == OPH_UNAVAILABLE &&
           strstr(oph_error_message(error), "was on mock:0 when this process forked");
}

/* Whether a child can read the parameter, or else whether it is told why not. */
static void assert_a_child_reads(const struct counter *counter, bool can_read) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        const oph_tensor *zeros = OPH_VECTOR(float, 0, 0);
        oph_value *read = NULL, *sum = NULL;
        oph_error *reading = oph_parameter_fetch(counter->parameter, &read);
        oph_error *running = oph_session_run(counter->on_cpu, NULL, &zeros, 1, NULL, &sum, 1);
        if (!can_read) _exit(!blames_the_fork(reading) || !blames_the_fork(running));
        _exit(reading || running || oph_f32(oph_value_tensor(read))[1] != 2 ||
              oph_f32(oph_value_tensor(sum))[1] != 2);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

static void a_forked_child_has_only_what_was_downloaded(void **state) {
    struct counter counter = open_counter(*state);
    count_up(&counter);
    assert_a_child_reads(&counter, false);
    oph_value_release(oph_parameter_read(counter.parameter));
    assert_a_child_reads(&counter, true);
    count_up(&counter);
    assert_a_child_reads(&counter, false);
    close_sessions(&counter);
    oph_parameter_release(counter.parameter);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        oph_unit_test(every_allocation_of_a_run_may_fail),
        oph_unit_test(threads_read_a_parameter_while_it_is_updated_on_a_device),
        oph_unit_test(a_parameter_on_a_device_outlives_its_sessions_and_its_host),
        oph_unit_test(a_failed_download_or_assignment_keeps_the_value),
        oph_unit_test(a_forked_child_has_only_what_was_downloaded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
