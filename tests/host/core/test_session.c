/* Sessions: feeding, fetching, effects, handles, parameters and threads. */
#include <dirent.h>
#include <sched.h>

#include "ops.h"

static void a_fetch_runs_only_what_it_needs(void **state) {
    oph_session *session =
        oph_test_session(*state, MODEL "g (float x, float z) => (float c) { a = test.Halve(x)  b = "
                                       "test.Halve(a)  c = test.Add(b, z)  dead = test.Halve(z) }");
    assert_fetch(session, "a", OPH_SCALAR(float, 4), OPH_INPUTS(OPH_SCALAR(float, 8)));
    assert_int_equal(test_counts.halves, 1);
    oph_assert_run(session, OPH_SCALAR(float, 3),
                   OPH_INPUTS(OPH_SCALAR(float, 8), OPH_SCALAR(float, 1)));
    assert_int_equal(test_counts.halves, 3);
    assert_fetch(session, "x", OPH_SCALAR(float, 8), OPH_INPUTS(OPH_SCALAR(float, 8)));
    oph_value *value = NULL;
    oph_assert_error(oph_session_run(session, NULL, NULL, 0, (const char *[]){"daed"}, &value, 1),
                     OPH_NOT_FOUND, "no value \"daed\" (did you mean \"dead\"?)");
    oph_session_release(session);
}

static void wrong_inputs_are_named_and_the_session_goes_on(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g (float[N] left, float[N] right, float[1] k = {5}) => (float[N] y) {\n "
                      "[sum] y = test.Add(left, right)  z = test.Halve(k) }");
    const oph_tensor *two = OPH_VECTOR(float, 1, 2);
    oph_assert_error(test_run_error(session, OPH_INPUTS(two, OPH_VECTOR(double, 1, 2))),
                     OPH_INVALID_ARGUMENT, "input \"right\" is float64[2], but must be float32[N]");
    oph_assert_error(test_run_error(session, OPH_INPUTS(OPH_SCALAR(float, 1), two)),
                     OPH_INVALID_ARGUMENT, "input \"left\" is float32[], but must be float32[N]");
    oph_assert_error(
        test_run_error(session, OPH_INPUTS(two, OPH_VECTOR(float, 1))), OPH_INVALID_ARGUMENT,
        "node \"sum\" (test.Add): \"right\" has shape [1], but \"left\" has [2]; both must be [N]");
    oph_assert_error(
        test_run_error(session, NULL, 0), OPH_INVALID_ARGUMENT,
        "no value was given for the inputs \"left\" (float32[N]), \"right\" (float32[N])");
    oph_value *value = NULL;
    oph_assert_error(
        oph_session_run(session, (const char *[]){"rigth"}, &two, 1, NULL, &value, 1),
        OPH_NOT_FOUND,
        "no input \"rigth\" (did you mean \"right\"?); the graph takes left, right, k");
    oph_assert_run(session, OPH_VECTOR(float, 2, 4), OPH_INPUTS(two, two));
    assert_fetch(session, "z", OPH_VECTOR(float, 4), OPH_INPUTS(NULL, NULL, OPH_VECTOR(float, 8)));
    assert_fetch(session, "z", OPH_VECTOR(float, 2.5F), NULL, 0);
    oph_session_release(session);
}

static void strided_inputs_reach_kernels_dense(void **state) {
    oph_session *session =
        oph_test_session(*state, MODEL "g (float[] x) => (float[] y) { y = test.Halve(x) }");
    float data[] = {0, 2, 4, 6, 8, 10, 12};
    oph_tensor view = {.data = data,
                       .dtype = OPH_FLOAT32,
                       .rank = 2,
                       .shape = (const int64_t[]){3, 2},
                       .strides = (const int64_t[]){-1, 3},
                       .byte_offset = 3 * sizeof(float)};
    oph_assert_run(session, OPH_TENSOR(float, (3, 2), 3, 6, 2, 5, 1, 4), OPH_INPUTS(&view));
    oph_assert_run(session, OPH_TENSOR(float, (1, 1, 1, 1, 1, 2), 1, 2),
                   OPH_INPUTS(OPH_TENSOR(float, (1, 1, 1, 1, 1, 2), 2, 4)));
    oph_assert_run(session, EMPTY(2, 0), OPH_INPUTS(EMPTY(2, 0)));
    oph_assert_error(test_run_error(session, OPH_INPUTS(EMPTY(INT64_MAX, 0, 2))),
                     OPH_LIMIT_EXCEEDED, "overflows");
    oph_session_release(session);
}

static void shapes_follow_the_contents_that_decide_them(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g (float[N] x, int64[2] shape) => (float[] y) { kept = test.Positives(x)  r "
                      "= test.Reshape(kept, shape)  y = test.Halve(r) }");
    const oph_tensor *x = OPH_VECTOR(float, 2, -1, 4);
    oph_assert_run(session, OPH_TENSOR(float, (2, 1), 1, 2),
                   OPH_INPUTS(x, OPH_VECTOR(int64_t, 2, 1)));
    int64_t inferences = test_counts.reshape_inferences;
    oph_assert_run(session, OPH_TENSOR(float, (2, 1), 3, 4),
                   OPH_INPUTS(OPH_VECTOR(float, 6, 8, 0), OPH_VECTOR(int64_t, 2, 1)));
    assert_int_equal(test_counts.reshape_inferences, inferences);
    oph_assert_run(session, OPH_TENSOR(float, (1, 2), 1, 2),
                   OPH_INPUTS(x, OPH_VECTOR(int64_t, 1, 2)));
    oph_assert_error(
        test_run_error(session, OPH_INPUTS(OPH_VECTOR(float, 2, 2, 4), OPH_VECTOR(int64_t, 1, 2))),
        OPH_INVALID_ARGUMENT, "float32[3] cannot be seen as float32[1, 2]");
    oph_session_release(session);
}

static void writes_run_in_order_though_nothing_uses_their_outputs(void **state) {
    oph_session *session =
        oph_test_session(*state, MODEL "g () => (int64 n) { h = test.Load()  a = test.Append<digit "
                                       "= 1>(h)  b = test.Append<digit = 2>(h)  n = test.Read(h)"
                                       "  c = test.Append<digit = 3>(h) }");
    assert_int_equal(test_counts.loads, 1);
    oph_assert_run(session, OPH_SCALAR(int64_t, 12), NULL, 0);
    oph_assert_run(session, OPH_SCALAR(int64_t, 12312), NULL, 0);
    assert_fetch(session, "n", OPH_SCALAR(int64_t, 123123), NULL, 0);
    assert_int_equal(test_counts.loads, 1);
    oph_session_release(session);
}

#define READER                                                                                     \
    MODEL "g (int64 given) => (int64 n) { same = test.Identity(given)  n = test.Read(same) }"

static void a_handle_is_fetched_printed_and_fed_back(void **state) {
    oph_session *loader = oph_test_session(
        *state, MODEL "g () => (int64 h) { h = test.Load<start = 42>()  other = test.NewOther() }");
    oph_session *reader = oph_test_session(*state, READER);
    oph_value *handle = oph_test_run(loader, NULL, 0);
    oph_value *other = NULL;
    oph_assert_ok(oph_session_run(loader, NULL, NULL, 0, (const char *[]){"other"}, &other, 1));
    oph_session_release(loader);
    char text[64];
    oph_tensor_format(oph_value_tensor(handle), text, sizeof text);
    assert_string_equal(text, "<test.Number #1: at 42>");
    assert_type(reader, "given", "resource<test.Number>");
    oph_assert_run(reader, OPH_SCALAR(int64_t, 42), OPH_INPUTS(oph_value_tensor(handle)));
    oph_assert_error(test_run_error(reader, OPH_INPUTS(OPH_SCALAR(int64_t, 1))),
                     OPH_INVALID_ARGUMENT, "never taken for a handle");
    oph_assert_error(test_run_error(reader, OPH_INPUTS(oph_value_tensor(other))),
                     OPH_INVALID_ARGUMENT,
                     "is resource<test.Other>, but must be resource<test.Number>");

    oph_host *host = NULL;
    oph_session *stranger = NULL;
    oph_assert_ok(oph_host_create(NULL, &host));
    oph_assert_ok(test_ops_register(host));
    oph_assert_ok(oph_test_create_session(host, READER, &stranger));
    oph_host_release(host);
    oph_assert_error(test_run_error(stranger, OPH_INPUTS(oph_value_tensor(handle))),
                     OPH_INVALID_ARGUMENT, "belongs to another host");
    oph_session_release(stranger);

    oph_value_release(other);
    oph_value_release(handle);
    oph_assert_live(*state, 0);
    oph_session_release(reader);
}

struct showing {
    oph_session *reader;
    char text[64];
    oph_error *read_error;
};

/* Prints its handle, and then tries to read it in another run, which the lock must still refuse. */
static oph_code show(oph_call *call) {
    struct showing *showing = call->user_data;
    oph_tensor_format(oph_input(call, 0), showing->text, sizeof showing->text);
    showing->read_error = test_run_error(showing->reader, call->inputs, 1);
    return OPH_OK;
}

static void a_kernel_that_prints_its_resource_keeps_the_lock(void **state) {
    oph_test *test = *state;
    struct showing showing = {.reader = oph_test_session(test, READER)};
    const oph_op op = {.size = sizeof op,
                       .signature = "Show(handle: mut resource<test.Number>) -> (done?: bool[0])",
                       .compute = show,
                       .user_data = &showing};
    const oph_resource_type number = {.size = sizeof number, .name = "test.Number"};
    const oph_plugin plugin = {.size = sizeof plugin,
                               .domain = "local",
                               .ops = (const oph_op *[]){&op, NULL},
                               .resource_types = (const oph_resource_type *[]){&number, NULL}};
    oph_assert_ok(oph_host_register_plugin(test->host, "show", &plugin, NULL));
    oph_session *session = oph_test_session(
        test, MODEL
        "g () => (int64 n) { h = test.Load<start = 4>()  a = local.Show(h)  n = test.Read(h) }");
    oph_assert_run(session, OPH_SCALAR(int64_t, 4), NULL, 0);
    assert_string_equal(showing.text, "<test.Number #1: at 4>");
    oph_assert_error(showing.read_error, OPH_INVALID_ARGUMENT, "is being changed by the kernel");
    oph_session_release(session);
    oph_session_release(showing.reader);
}

static void a_shared_resource_lasts_until_its_container_is_cleared(void **state) {
#define SHARED(start)                                                                              \
    MODEL "g () => (int64 n) { h = test.Load<start = " #start                                      \
          ", container = \"c\", shared_name = \"s\">()  a = test.Append<digit = 1>(h)  n = "       \
          "test.Read(h) }"
    oph_test *test = *state;
    oph_session *first = oph_test_session(test, SHARED(5));
    oph_session *second = oph_test_session(test, SHARED(5));
    oph_assert_run(first, OPH_SCALAR(int64_t, 51), NULL, 0);
    oph_assert_run(second, OPH_SCALAR(int64_t, 511), NULL, 0);
    oph_assert_error(test_session_error(test, SHARED(6)), OPH_ALREADY_EXISTS,
                     "was loaded with start 5, but this node has 6");
    oph_host_clear_container(test->host, "another");
    oph_assert_live(test, 1);
    oph_host_clear_container(test->host, "c");
    oph_assert_live(test, 0);
    oph_assert_run(first, OPH_SCALAR(int64_t, 51), NULL, 0);
    assert_int_equal(test_counts.loads, 2);
    oph_session_release(first);
    oph_session_release(second);
}

static void each_of_many_shared_names_keeps_its_own_resource(void **state) {
    enum { COUNT = 300 };
    oph_test *test = *state;
    char *text = NULL;
    FILE *model = open_memstream(&text, &(size_t){0});
    assert_non_null(model);
    (void)fputs(MODEL "g () => (int64 n) { n = test.Read(h7)", model);
    for (int i = 0; i < COUNT; i++)
        (void)fprintf(model,
                      " h%d = test.Load<start = %d, container = \"%d\", shared_name = \"%d\">()", i,
                      i, i % 2, i / 2);
    (void)fputc('}', model);
    assert_int_equal(fclose(model), 0);
    for (int round = 0; round < 3; round++) {
        if (round == 2) oph_host_clear_container(test->host, "0");
        oph_session *session = oph_test_session(test, text);
        oph_assert_run(session, OPH_SCALAR(int64_t, 7), NULL, 0);
        assert_int_equal(test_counts.loads, round < 2 ? COUNT : COUNT + COUNT / 2);
        oph_session_release(session);
    }
    free(text);
}

static void sessions_share_prepared_weights_and_assignment_rebuilds_them(void **state) {
    oph_test *test = *state;
    const char text[] = MODEL "g (float[2] x) => (float[2] y) { half = test.Halve(w)  y = "
                              "test.Weigh(x, w)  z = test.Weigh(x, half) }";
    oph_graph *graph = NULL;
    oph_parameter *parameter = NULL;
    oph_session *sessions[2];
    oph_assert_ok(
        oph_graph_parse(test->host, text, sizeof text - 1, OPH_FORMAT_ONNX_TEXT, NULL, &graph));
    oph_assert_ok(oph_parameter_create(test->host, OPH_VECTOR(float, 2, 4), &parameter));
    oph_assert_ok(oph_graph_add_parameter(graph, "w", parameter));
    const oph_tensor *ones = OPH_VECTOR(float, 1, 1);
    for (int i = 0; i < 2; i++) {
        oph_assert_ok(oph_session_create(graph, NULL, &sessions[i]));
        oph_assert_run(sessions[i], OPH_VECTOR(float, 20, 40), OPH_INPUTS(ones));
    }
    assert_int_equal(test_counts.prepares, 1);
    oph_assert_error(oph_parameter_assign(parameter, OPH_VECTOR(float, 1)), OPH_INVALID_ARGUMENT,
                     "cannot assign float32[1] to a parameter of float32[2]");
    oph_assert_ok(oph_parameter_assign(parameter, OPH_VECTOR(float, 6, 8)));
    oph_parameter_release(parameter);
    oph_graph_release(graph);
    assert_fetch(sessions[0], "z", OPH_VECTOR(float, 3, 4), OPH_INPUTS(ones));
    for (int i = 0; i < 2; i++)
        oph_assert_run(sessions[i], OPH_VECTOR(float, 60, 80), OPH_INPUTS(ones));
    assert_int_equal(test_counts.prepares, 2);
    for (int i = 0; i < 2; i++) oph_session_release(sessions[i]);
}

/* A session that reads w with each scale from `first` to `last`; its output is that of the last. */
static oph_session *weigh_by_each(oph_host *host, oph_value *w, int first, int last) {
    char text[4096];
    int length = snprintf(text, sizeof text, MODEL "g (float[1] x) => (y%d", last);
    for (int i = first; i < last; i++)
        length += snprintf(text + length, sizeof text - (size_t)length, ", y%d", i);
    length += snprintf(text + length, sizeof text - (size_t)length, ") {");
    for (int i = first; i <= last; i++)
        length += snprintf(text + length, sizeof text - (size_t)length,
                           " y%d = test.Weigh<scale = %d>(x, w)", i, i);
    text[length++] = '}';
    oph_graph *graph = NULL;
    oph_session *session = NULL;
    oph_assert_ok(
        oph_graph_parse(host, text, (uint64_t)length, OPH_FORMAT_ONNX_TEXT, NULL, &graph));
    oph_assert_ok(oph_graph_add_constant(graph, "w", w));
    oph_assert_ok(oph_session_create(graph, NULL, &session));
    oph_graph_release(graph);
    return session;
}

static void each_prepared_form_of_a_weight_goes_with_its_last_user(void **state) {
    oph_host *host = ((oph_test *)*state)->host;
    oph_value *w = NULL;
    oph_assert_ok(oph_value_copy(host, OPH_VECTOR(float, 2), NULL, &w));
    oph_session *early = weigh_by_each(host, w, 1, 60);
    oph_session *late = weigh_by_each(host, w, 31, 90);
    assert_int_equal(test_counts.prepares, 90);
    oph_session_release(early);
    oph_session *all = weigh_by_each(host, w, 1, 90);
    assert_int_equal(test_counts.prepares, 90 + 30);
    oph_session_release(late);
    assert_fetch(all, "y7", OPH_VECTOR(float, 14), OPH_INPUTS(OPH_VECTOR(float, 1)));
    assert_fetch(all, "y77", OPH_VECTOR(float, 154), OPH_INPUTS(OPH_VECTOR(float, 1)));
    assert_int_equal(test_counts.prepares, 90 + 30);
    oph_session_release(all);
    oph_value_release(w);
}

static void wrong_options_and_arguments_are_refused(void **state) {
    oph_test *test = *state;
    const char text[] = MODEL "g (float x) => (y) { y = test.Halve(x) }";
    oph_host *host = NULL;
    oph_session *session = NULL;
    oph_value *y = NULL;
    const oph_tensor *x = OPH_SCALAR(float, 2);
    oph_assert_error(
        oph_host_create(&(oph_host_options){.size = sizeof(oph_host_options), .threads = -1},
                        &host),
        OPH_INVALID_ARGUMENT, "the number of threads is negative");
    oph_assert_error(oph_host_create(&(oph_host_options){.size = sizeof(oph_host_options),
                                                         .free = test->options.free},
                                     &host),
                     OPH_INVALID_ARGUMENT, "give both `allocate` and `free`");
    oph_assert_error(test_create_session(test->host, text,
                                         SESSION_OPTIONS(.deadline_microseconds = -1), &session),
                     OPH_INVALID_ARGUMENT, "the deadline is negative");
    session = oph_test_session(test, text);
    oph_assert_error(oph_session_run(session, NULL, &x, 1, NULL, NULL, 0), OPH_INVALID_ARGUMENT,
                     "the graph has 1 output, but there is room for 0");
    oph_assert_error(oph_session_run(session, NULL, &x, 1, (const char *[]){"y"}, &y, -1),
                     OPH_INVALID_ARGUMENT, "-1 outputs were asked for");
    oph_assert_error(
        oph_session_run(session, (const char *[]){"x", "x"}, OPH_INPUTS(x, x), NULL, &y, 1),
        OPH_INVALID_ARGUMENT, "input \"x\" is given twice");
    oph_assert_error(oph_session_run(session, NULL, OPH_INPUTS(x, x), NULL, &y, 1),
                     OPH_OUT_OF_RANGE, "there is no input 1");
    oph_assert_run(session, OPH_SCALAR(float, 1), &x, 1);
    oph_session_release(session);
}

static void a_large_result_outlives_later_runs(void **state) {
    enum { COUNT = 100000 };
    oph_session *session =
        oph_test_session(*state, MODEL "g (int64 n) => (float[N] y) { x = test.CountUp(n)  h = "
                                       "test.Halve(x)  y = test.Identity(h) }");
    oph_value *first = oph_test_run(session, OPH_INPUTS(OPH_SCALAR(int64_t, COUNT)));
    oph_f32(oph_value_tensor(first))[0] = 99;
    oph_value *second = oph_test_run(session, OPH_INPUTS(OPH_SCALAR(int64_t, COUNT)));
    oph_session_release(session);
    assert_true(oph_f32(oph_value_tensor(first))[0] == 99 &&
                oph_f32(oph_value_tensor(second))[0] == 0);
    assert_true(oph_f32(oph_value_tensor(second))[COUNT - 2] == COUNT / 2.0 - 1);
    oph_value_release(first);
    oph_value_release(second);
}

static void the_memory_limit_refuses_a_run_and_spares_the_next(void **state) {
    oph_test *test = *state;
    oph_session *session = NULL;
    oph_assert_ok(test_create_session(
        test->host, MODEL "g (int64 n) => (float[N] y) { x = test.CountUp(n)  y = test.Halve(x) }",
        SESSION_OPTIONS(.memory_limit = 1 << 20), &session));
    oph_assert_error(test_run_error(session, OPH_INPUTS(OPH_SCALAR(int64_t, 250000))),
                     OPH_LIMIT_EXCEEDED, "the session's memory limit is 1048576");
    oph_assert_ok(test_run_error(session, OPH_INPUTS(OPH_SCALAR(int64_t, 120000))));
    /* Another runner gets the room that the idle one holds. */
    oph_value *value = NULL;
    oph_assert_ok(oph_session_run(session, NULL, OPH_INPUTS(OPH_SCALAR(int64_t, 250000)),
                                  (const char *[]){"x"}, &value, 1));
    oph_value_release(value);
    oph_session_release(session);
}

static int thread_count(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    assert_non_null(tasks);
    for (const struct dirent *entry; tasks && (entry = readdir(tasks));)
        count += entry->d_name[0] != '.';
    if (tasks) closedir(tasks);
    return count;
}

static void buffers_of_earlier_runs_do_not_count_against_the_limit(void **state) {
    oph_test *test = *state;
    oph_session *session = NULL;
    oph_assert_ok(test_create_session(test->host,
                                      MODEL "g (int64 m, int64 n) => (float[?] a, float[?] b) { a "
                                            "= test.CountUp(m)  b = test.CountUp(n) }",
                                      SESSION_OPTIONS(.memory_limit = 1 << 20), &session));
    oph_runner *runner = NULL;
    oph_assert_ok(oph_runner_create(session, NULL, &runner));
    for (int turn = 0; turn < 4; turn++) {
        const oph_tensor *counts[] = {OPH_SCALAR(int64_t, 200000), OPH_SCALAR(int64_t, 1)};
        for (int i = 0; i < 2; i++)
            oph_assert_ok(oph_runner_bind_input(runner, i, counts[(i + turn) % 2]));
        oph_assert_ok(oph_runner_run(runner));
        assert_int_equal(oph_count(oph_runner_output(runner, turn % 2)), 200000);
    }
    oph_runner_release(runner);
    oph_session_release(session);
}

static void threads_start_only_when_more_than_one_is_asked_for(void **state) {
    enum { COUNT = 5000 };
    oph_test *test = *state;
    int before = thread_count();
    for (int threads = 1; threads <= 3; threads += 2) {
        oph_session *session = NULL;
        oph_assert_ok(test_create_session(
            test->host, MODEL "g (int64 n) => (float[N] y) { y = test.CountUp(n) }",
            SESSION_OPTIONS(.threads = threads), &session));
        oph_value *value = oph_test_run(session, OPH_INPUTS(OPH_SCALAR(int64_t, COUNT)));
        for (int i = 0; i < COUNT; i++)
            assert_true(oph_f32(oph_value_tensor(value))[i] == (float)i);
        assert_true(threads == 1 ? thread_count() == before : thread_count() >= before + 2);
        oph_value_release(value);
        oph_session_release(session);
    }
}

enum { THREADS = 8, ROUNDS = 300 };

/* Gives the first error, or NULL. */
static void *run_rounds(void *session) {
    static const char *const names[] = {"a", "b", "y"};
    oph_error *error = NULL;
    for (int64_t i = 0; i < ROUNDS && !error; i++) {
        const oph_tensor *n = OPH_SCALAR(int64_t, i);
        error = test_run_error(session, &n, 1);
        /* More lists of names than the session keeps plans for. */
        const char *list[] = {names[i % 3], names[i / 3 % 3], names[i / 9 % 3], names[i / 27 % 3]};
        oph_value *values[4] = {0};
        if (!error) error = oph_session_run(session, NULL, &n, 1, list, values, 4);
        for (int j = 0; j < 4; j++) oph_value_release(values[j]);
    }
    return error;
}

static void many_threads_share_a_session_its_state_and_its_resource(void **state) {
    oph_test *test = *state;
    oph_session *session = NULL;
    oph_assert_ok(test_create_session(test->host,
                                      MODEL
                                      "g (int64 n) => (float[N] y, int64 t) { a = test.CountUp(n)  "
                                      "b = test.Halve(a)  y = test.Add(a, b)  t = test.Tick()"
                                      "  h = test.Load<shared_name = \"sum\">()  d = "
                                      "test.Append<digit = 1, base = 1>(h)  total = test.Read(h) }",
                                      SESSION_OPTIONS(.threads = 2), &session));
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_rounds, session), 0);
    for (int i = 0; i < THREADS; i++) {
        void *error = NULL;
        pthread_join(threads[i], &error);
        oph_assert_ok(error);
    }
    assert_fetch(session, "total", OPH_SCALAR(int64_t, THREADS * ROUNDS), NULL, 0);
    assert_fetch(session, "t", OPH_SCALAR(int64_t, THREADS * ROUNDS + 1), NULL, 0);
    oph_session_release(session);
}

static void *wait_in_run(void *session) {
    return test_run_error(session, OPH_INPUTS(OPH_SCALAR(bool, true)));
}

static void cancelling_ends_the_runs_in_progress_and_no_later_one(void **state) {
    oph_session *session =
        oph_test_session(*state, MODEL "g (bool wait) => (bool y) { y = test.Wait(wait) }");
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, wait_in_run, session), 0);
    while (test_counts.waiting < 2) sched_yield();
    oph_session_cancel(session);
    for (int i = 0; i < 2; i++) {
        void *error = NULL;
        pthread_join(threads[i], &error);
        oph_assert_error(error, OPH_CANCELLED, "the run was cancelled");
    }
    oph_session_cancel(session);
    oph_assert_run(session, OPH_SCALAR(bool, false), OPH_INPUTS(OPH_SCALAR(bool, false)));
    oph_session_release(session);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ops_test(a_fetch_runs_only_what_it_needs),
        ops_test(wrong_inputs_are_named_and_the_session_goes_on),
        ops_test(strided_inputs_reach_kernels_dense),
        ops_test(shapes_follow_the_contents_that_decide_them),
        ops_test(writes_run_in_order_though_nothing_uses_their_outputs),
        ops_test(a_handle_is_fetched_printed_and_fed_back),
        ops_test(a_kernel_that_prints_its_resource_keeps_the_lock),
        ops_test(a_shared_resource_lasts_until_its_container_is_cleared),
        ops_test(each_of_many_shared_names_keeps_its_own_resource),
        ops_test(sessions_share_prepared_weights_and_assignment_rebuilds_them),
        ops_test(each_prepared_form_of_a_weight_goes_with_its_last_user),
        ops_test(wrong_options_and_arguments_are_refused),
        ops_test(a_large_result_outlives_later_runs),
        ops_test(the_memory_limit_refuses_a_run_and_spares_the_next),
        ops_test(buffers_of_earlier_runs_do_not_count_against_the_limit),
        ops_test(threads_start_only_when_more_than_one_is_asked_for),
        ops_test(many_threads_share_a_session_its_state_and_its_resource),
        ops_test(cancelling_ends_the_runs_in_progress_and_no_later_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
