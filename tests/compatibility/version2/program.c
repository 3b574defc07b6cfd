/* A program as written for release 1.1, which uses each function, field and constant that the
 * release added. Usage: program PLUGIN DEVICE_PLUGIN */
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <unistd.h>

#include <ophost/testing.h>

#include "stream.h"

#define INT64(value) OPH_SCALAR(int64_t, value)

static char plugin_path[PATH_MAX], device_path[PATH_MAX];

static const char counting[] =
    "g (int64 x) => (y) { t = frozen2.Tally<start = 10>() y = frozen2.Count(t, x) }";

static int setup(void **state) {
    if (oph_test_setup(state) != 0) return -1;
    oph_test *test = *state;
    oph_test_reopen(test, OPH_HOST_NO_SEARCH, 1);
    oph_assert_ok(oph_host_load_plugin(test->host, plugin_path, NULL));
    oph_assert_ok(oph_host_load_plugin(test->host, device_path, NULL));
    return 0;
}

static oph_session *open_session(oph_test *test, const char *text, uint64_t flags,
                                 const char *device) {
    const oph_session_options options = {.size = sizeof options, .flags = flags, .device = device};
    oph_graph *graph = NULL;
    oph_session *session = NULL;
    oph_assert_ok(
        oph_graph_parse(test->host, text, strlen(text), OPH_FORMAT_ONNX_TEXT, "/", &graph));
    oph_assert_ok(oph_session_create(graph, &options, &session));
    oph_graph_release(graph);
    return session;
}

static oph_error *try_run(oph_session *session, const oph_tensor *input) {
    oph_value *output = NULL;
    oph_error *error = oph_session_run(session, NULL, &input, 1, NULL, &output, 1);
    oph_value_release(output);
    return error;
}

static oph_error *restore(oph_session *session, const oph_value *saved) {
    const oph_tensor *bytes = oph_value_tensor(saved);
    return oph_session_restore_state(session, NULL, 0, bytes->data, (uint64_t)oph_bytes(bytes));
}

/* ---- Ops ---- */

static void short_floats_reach_a_plugin_that_asks(void **state) {
    oph_session *session = oph_test_session(*state, "g (x) => (y) { y = frozen2.Plus(x, x) }");
    const struct {
        oph_dtype dtype;
        uint16_t three, six;
    } cases[] = {{OPH_FLOAT16, 0x4200, 0x4600}, {OPH_BFLOAT16, 0x4040, 0x40c0}};
    for (int i = 0; i < 2; i++) {
        oph_tensor x = *OPH_VECTOR(uint16_t, cases[i].three);
        oph_tensor y = *OPH_VECTOR(uint16_t, cases[i].six);
        x.dtype = y.dtype = cases[i].dtype;
        oph_assert_run(session, &y, OPH_INPUTS(&x));
    }
    oph_session_release(session);
}

static void an_op_replaces_its_definition_and_its_spellings(void **state) {
    const char *text = "g (float[N] x) => (y) { [first] t = frozen2.Plus(x, x)"
                       "u = frozen2.Minus<negates = 0>(t, t)  y = frozen2.Plus(u, x) }";
    oph_session *session = open_session(*state, text, 0, NULL);
    const oph_graph_info *graph = oph_session_describe(session);
    assert_int_equal(graph->rewrite_count, 2);
    const oph_rewrite_info *rewrite = graph->rewrites[0];
    assert_true(rewrite->size >= sizeof *rewrite && rewrite->node_count == 1);
    assert_string_equal(rewrite->nodes[0], "first");
    assert_string_equal(rewrite->op->definition, "y = frozen2.Plus(x, x)");
    assert_true(rewrite->op->flags & OPH_OP_HAS_DEFINITION);
    oph_assert_run(session, OPH_VECTOR(float, 5, 10), OPH_INPUTS(OPH_VECTOR(float, 1, 2)));
    oph_assert_logged(*state, OPH_LOG_DEBUG, "Twice ran in place.");
    oph_session_release(session);

    session = open_session(*state, text, OPH_SESSION_NO_REWRITES, NULL);
    assert_int_equal(oph_session_describe(session)->rewrite_count, 0);
    oph_assert_run(session, OPH_VECTOR(float, 5, 10), OPH_INPUTS(OPH_VECTOR(float, 1, 2)));
    oph_assert_logged(*state, OPH_LOG_DEBUG, "reached define_minus.");
    oph_session_release(session);
}

static void a_declared_shape_is_a_hint_unless_it_is_strict(void **state) {
    const char *text = "g (float[N] x) => (float[3] y) { y = frozen2.Twice(x) }";
    oph_session *session = open_session(*state, text, 0, NULL);
    const oph_graph_info *graph = oph_session_describe(session);
    assert_true(graph->outputs[0]->inferred->dims[0] == graph->inputs[0]->inferred->dims[0]);
    oph_assert_run(session, OPH_VECTOR(float, 2), OPH_INPUTS(OPH_VECTOR(float, 1)));
    oph_session_release(session);
    session = open_session(*state, text, OPH_SESSION_STRICT_SHAPES, NULL);
    oph_assert_error(try_run(session, OPH_VECTOR(float, 1)), OPH_INVALID_ARGUMENT, "");
    oph_session_release(session);
}

static uint64_t find_plugin(void *user_data, const char *domain, char *path, uint64_t capacity) {
    (void)user_data;
    if (strcmp(domain, "frozen2") != 0) return 0;
    return (uint64_t)snprintf(path, capacity, "%s", plugin_path);
}

static void the_embedder_finds_a_plugin(void **state) {
    oph_test *test = *state;
    test->options.find_plugin = find_plugin;
    oph_test_reopen(test, 0, 1);
    oph_session *session = oph_test_session(test, counting);
    oph_assert_run(session, INT64(11), OPH_INPUTS(INT64(1)));
    oph_session_release(session);
}

/* ---- States ---- */

static void a_fork_starts_afresh_and_takes_a_saved_state(void **state) {
    oph_session *session = oph_test_session(*state, counting), *fork = NULL;
    oph_value *saved = NULL;
    assert_true(oph_session_describe(session)->values[1]->flags & OPH_VALUE_MUTABLE);
    oph_assert_run(session, INT64(15), OPH_INPUTS(INT64(5)));
    oph_assert_ok(oph_session_save_state(session, NULL, OPH_STATE_SKIP_UNSAVABLE, &saved));
    oph_assert_ok(oph_session_fork(session, &fork));
    oph_session_release(session);
    oph_assert_run(fork, INT64(11), OPH_INPUTS(INT64(1)));
    oph_assert_ok(restore(fork, saved));
    oph_assert_run(fork, INT64(16), OPH_INPUTS(INT64(1)));
    oph_value_release(saved);
    oph_session_release(fork);
}

static void a_resource_is_saved_and_restored(void **state) {
    oph_session *session = oph_test_session(*state, counting);
    oph_value *handle = NULL, *saved = NULL;
    oph_assert_ok(oph_session_run(session, NULL, NULL, 0, (const char *[]){"t"}, &handle, 1));
    oph_assert_ok(oph_resource_save(oph_value_tensor(handle), &saved));
    oph_assert_run(session, INT64(15), OPH_INPUTS(INT64(5)));
    const oph_tensor *bytes = oph_value_tensor(saved);
    oph_assert_ok(
        oph_resource_restore(oph_value_tensor(handle), bytes->data, (uint64_t)oph_bytes(bytes)));
    oph_assert_run(session, INT64(11), OPH_INPUTS(INT64(1)));
    oph_value_release(saved);
    oph_value_release(handle);
    oph_session_release(session);
}

/* ---- Isolation ---- */

static void a_state_outlives_its_worker_if_it_was_saved(void **state) {
    oph_test *test = *state;
    const oph_worker_options options = {.size = sizeof options,
                                        .memory_limit = UINT64_C(1) << 60,
                                        .grace_microseconds = 1000000,
                                        .save_crashes = "."};
    oph_library *library = NULL;
    oph_assert_ok(oph_host_load_isolated(test->host, plugin_path, &options, &library));
    oph_worker_info before = {.size = sizeof before}, after = before;
    assert_true(oph_library_describe_worker(library, &before));
    assert_true(before.process_id > 0 && before.process_id != getpid());
    assert_true(before.resident_bytes > 0 && before.delay_microseconds == 0);
    assert_string_equal(before.name, strrchr(plugin_path, '/') + 1);

    oph_session *session = oph_test_session(test, counting);
    oph_value *saved = NULL;
    oph_assert_run(session, INT64(15), OPH_INPUTS(INT64(5)));
    oph_assert_ok(oph_session_save_state(session, NULL, 0, &saved));
    oph_assert_ok(oph_session_check_workers(session));
    oph_assert_error(try_run(session, INT64(20261231)), OPH_CRASHED, "");
    oph_test_take_log(test, OPH_LOG_ERROR, "");
    oph_assert_error(oph_session_check_workers(session), OPH_STATE_LOST, "");
    oph_assert_ok(restore(session, saved));
    oph_assert_run(session, INT64(16), OPH_INPUTS(INT64(1)));
    assert_true(oph_library_describe_worker(library, &after));
    assert_true(after.id == before.id && after.restart_count == 1);
    assert_string_equal(oph_code_name(OPH_UNAVAILABLE), "unavailable");

    glob_t crashes;
    assert_int_equal(glob("*/", 0, NULL, &crashes), 0);
    globfree(&crashes);
    oph_value_release(saved);
    oph_session_release(session);
    oph_library_release(library);
}

/* ---- Callers ---- */

static void *allocate_output(void *user_data, int64_t output, const oph_tensor *like) {
    return output == 0 && oph_count(like) == 1 ? user_data : NULL;
}

static int32_t interrupted(void *user_data) {
    return !user_data;
}

static void receive(void *user_data, oph_runner *runner) {
    ((float *)user_data)[1] = *oph_f32(oph_runner_output(runner, 0)) + 1;
}

static void a_caller_calls_back(void **state) {
    oph_session *session =
        oph_test_session(*state, "g (x) => (y) { t = heap.Negate(x) y = frozen2.Twice(t) }");
    const oph_caller_options options = {.size = sizeof options,
                                        .output_names = (const char *[]){"t"},
                                        .output_count = 1,
                                        .allocate_output = allocate_output,
                                        .interrupted = interrupted,
                                        .receive = receive};
    oph_caller *caller = NULL;
    float results[2] = {0};
    oph_assert_ok(oph_caller_create(session, &options, &caller));
    oph_session_release(session);
    oph_assert_ok(oph_caller_call(caller, OPH_INPUTS(OPH_VECTOR(float, 4)), NULL, 0, results));
    assert_true(results[0] == -4 && results[1] == -3);
    oph_caller_release(caller);
}

/* ---- Devices ---- */

static void a_caller_runs_on_the_embedders_stream(void **state) {
    oph_test *test = *state;
    oph_session *session =
        open_session(test, "g (float[N] x) => (y) { y = heap.Negate(x) }", 0, "heap:0");
    oph_caller *caller = NULL;
    oph_assert_ok(oph_caller_create(session, NULL, &caller));
    oph_tensor x = *OPH_VECTOR(float, 4), y = *OPH_VECTOR(float, 0);
    x.device_type = y.device_type = OPH_DEVICE_OTHER;
    heap_stream stream = {0};
    oph_assert_ok(oph_caller_enqueue(caller, &stream, OPH_INPUTS(&x), OPH_INPUTS(&y), NULL));
    assert_true(*oph_f32(&y) == -4 && !stream.ended);
    oph_host_trim_devices(test->host);
    oph_assert_logged(test, OPH_LOG_DEBUG, "reached query_event.");

    stream.capture = 1;
    oph_assert_ok(oph_caller_enqueue(caller, &stream, OPH_INPUTS(&x), OPH_INPUTS(&y), NULL));
    assert_non_null(stream.ended);
    if (stream.ended) stream.ended(stream.context);
    oph_caller_release(caller);
    oph_session_release(session);
}

static void a_device_can_be_refused(void **state) {
    oph_test *test = *state;
    int32_t type = 0, index = 0;
    oph_assert_error(oph_host_find_device(test->host, "heap:1", &type, &index), OPH_NOT_FOUND,
                     "it is too old");
}

static void a_parameter_is_fetched_from_its_device(void **state) {
    oph_test *test = *state;
    oph_parameter *parameter = NULL;
    oph_value *on_device = NULL, *fetched = NULL;
    oph_assert_ok(oph_parameter_create(test->host, OPH_VECTOR(float, 0, 0), &parameter));
    oph_assert_ok(oph_value_copy(test->host, OPH_VECTOR(float, 1, 2), "heap:0", &on_device));
    oph_assert_ok(oph_parameter_assign(parameter, oph_value_tensor(on_device)));
    oph_assert_ok(oph_parameter_fetch(parameter, &fetched));
    assert_int_equal(oph_value_tensor(fetched)->device_type, OPH_DEVICE_CPU);
    oph_assert_tensor_equal(oph_value_tensor(fetched), OPH_VECTOR(float, 1, 2));
    oph_value_release(fetched);
    oph_value_release(on_device);
    oph_parameter_release(parameter);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

#define plugin_test(function) cmocka_unit_test_setup_teardown(function, setup, oph_test_teardown)

int main(int count, char **words) {
    char folder[] = "/tmp/ophost-program-XXXXXX";
    if (count != 3 || !realpath(words[1], plugin_path) || !realpath(words[2], device_path) ||
        !mkdtemp(folder) || chdir(folder) != 0)
        return 2;
    const struct CMUnitTest tests[] = {
        plugin_test(short_floats_reach_a_plugin_that_asks),
        plugin_test(an_op_replaces_its_definition_and_its_spellings),
        plugin_test(a_declared_shape_is_a_hint_unless_it_is_strict),
        oph_unit_test(the_embedder_finds_a_plugin),
        plugin_test(a_fork_starts_afresh_and_takes_a_saved_state),
        plugin_test(a_resource_is_saved_and_restored),
        oph_unit_test(a_state_outlives_its_worker_if_it_was_saved),
        plugin_test(a_caller_calls_back),
        plugin_test(a_caller_runs_on_the_embedders_stream),
        plugin_test(a_device_can_be_refused),
        plugin_test(a_parameter_is_fetched_from_its_device),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return failures | nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}
