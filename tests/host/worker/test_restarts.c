/* What a new worker gets back of the last one's code, resources and state, and what it does not. */
#include <fcntl.h>
#include <limits.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "workers.h"

static char folder[PATH_MAX];

struct path {
    char text[PATH_MAX + 32];
};

static struct path in_folder(const char *name) {
    struct path path;
    (void)snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

/* In place, as `cp` does. */
static void copy_file(const char *from, const char *to) {
    int source = open(from, O_RDONLY | O_CLOEXEC);
    int target = open(to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    assert_true(sendfile(target, source, NULL, 1 << 30) > 0);
    close(source);
    close(target);
}

static void make_folder(void) {
    const char *parent = getenv("TMPDIR");
    (void)snprintf(folder, sizeof folder, "%s/restarts-XXXXXX", parent ? parent : "/tmp");
    assert_non_null(mkdtemp(folder));
}

static void assert_number(oph_session *session, int64_t number) {
    oph_assert_run(session, OPH_SCALAR(int64_t, number), NULL, 0);
}

static void a_loaded_resource_that_nothing_changed_is_loaded_again(void **state) {
    oph_test *test = *state;
    load_risky(test, NULL);
    const char *const models[] = {
        MODEL "g () => (y) { h = risky.Load<start = 5>()  y = risky.Read(h) }", MODEL
        "g () => (y) { h = risky.Load<start = 5, shared_name = \"s\">()  y = risky.Read(h) }"};
    for (int i = 0; i < 2; i++) {
        oph_session *session = oph_test_session(test, models[i]);
        assert_number(session, 5);
        crash_worker(test);
        assert_number(session, 5);
        assert_number(session, 5);
        assert_int_equal(oph_test_take_log(test, OPH_LOG_DEBUG, "making a number"), 2);
        oph_session_release(session);
    }
    assert_int_equal(oph_test_counts(test).created_count, 2);
}

static void it_is_not_loaded_from_a_file_that_has_changed(void **state) {
    oph_test *test = *state;
    load_risky(test, NULL);
    make_folder();
    copy_file(RISKY, in_folder("data").text);
    char model[2 * PATH_MAX];
    (void)snprintf(model, sizeof model,
                   MODEL "g () => (y) { h = risky.Load<file = \"%s\">()  y = risky.Read(h) }",
                   in_folder("data").text);
    oph_session *session = oph_test_session(test, model);
    crash_worker(test);
    assert_number(session, 0);
    copy_file(BORROWER, in_folder("data").text);
    crash_worker(test);
    oph_assert_error(run_error(session, NULL, 0), OPH_STATE_LOST, "its file has changed since");
    oph_session_release(session);
    assert_int_equal(unlink(in_folder("data").text) | rmdir(folder), 0);
}

static void a_changed_resource_is_lost_until_it_is_made_anew(void **state) {
    oph_test *test = *state;
    load_risky(test, NULL);
    const char *model =
        MODEL "g () => (y) { h = risky.Load<shared_name = \"s\">()  y = risky.AddOne(h) }";
    oph_session *session = oph_test_session(test, model);
    assert_number(session, 1);
    crash_worker(test);
    oph_session *later = oph_test_session(test, model);
    for (int i = 0; i < 4; i++)
        oph_assert_error(
            run_error(i % 2 ? session : later, NULL, 0), OPH_STATE_LOST,
            "risky.Number #1 was lost when the worker died (the last one of risky.so "
            "died of SIGSEGV (Segmentation fault) in risky.Risk); clear its container");
    oph_host_clear_container(test->host, "");
    assert_number(session, 1);
    oph_session_release(session);
    oph_session_release(later);
}

static void a_handle_says_that_its_worker_died(void **state) {
    oph_test *test = *state;
    load_risky(test, NULL);
    oph_session *maker = oph_test_session(test, MODEL "g () => (h) { h = risky.New() }");
    oph_session *reader = oph_test_session(test, MODEL "g (h) => (y) { y = risky.Read(h) }");
    oph_value *handle = oph_test_run(maker, NULL, 0);
    crash_worker(test);
    char text[128];
    oph_tensor_format(oph_value_tensor(handle), text, sizeof text);
    assert_string_equal(text, "<risky.Number #1: lost, since its worker died>");
    oph_assert_error(run_error(reader, OPH_INPUTS(oph_value_tensor(handle))), OPH_STATE_LOST,
                     "the worker died");
    oph_value_release(handle);
    oph_assert_live(test, 0);
    oph_session_release(maker);
    oph_session_release(reader);
}

static void a_state_is_made_again_only_if_its_kernel_never_ran(void **state) {
    oph_test *test = *state;
    load_risky(test, NULL);
    const char *model = MODEL "g () => (y) { y = risky.Tick<start = 10>() }";
    oph_session *used = oph_test_session(test, model);
    oph_session *unused = oph_test_session(test, model);
    assert_number(used, 11);
    crash_worker(test);
    assert_number(unused, 11);
    for (int i = 0; i < 2; i++)
        oph_assert_error(run_error(used, NULL, 0), OPH_STATE_LOST,
                         "the node's state was lost when the worker died");
    oph_session_release(used);
    oph_session_release(unused);
    assert_int_equal(oph_test_take_log(test, OPH_LOG_DEBUG, "destroyed at"), 1);
}

static void a_check_finds_what_a_session_has_lost_with_no_run(void **state) {
    oph_test *test = *state;
    load_risky(test, NULL);
    enum { CHANGED = 3, COUNT = 5 };
    const char *const models[COUNT] = {
        MODEL "g () => (y) { y = risky.Tick() }",
        MODEL "g () => (y) { h = risky.Load()  y = risky.AddOne(h) }",
        MODEL "g () => (y) { h = risky.Load<shared_name = \"a\">()  y = risky.AddOne(h) }",
        MODEL "g () => (y) { h = risky.Load<start = 1>()  y = risky.Read(h) }",
        MODEL
        "g () => (y) { h = risky.Load<start = 1, shared_name = \"b\">()  y = risky.Read(h) }"};
    oph_session *sessions[COUNT];
    crash_worker(test);
    for (int i = 0; i < COUNT; i++) {
        assert_number(sessions[i] = oph_test_session(test, models[i]), 1);
        oph_assert_ok(oph_session_check_workers(sessions[i]));
    }
    crash_worker(test);
    for (int i = 0; i < COUNT; i++) {
        oph_error *error = oph_session_check_workers(sessions[i]);
        if (i < CHANGED)
            oph_assert_error(error, OPH_STATE_LOST, "was lost when the worker died");
        else
            oph_assert_ok(error);
    }
    oph_host_clear_container(test->host, "");
    oph_assert_ok(oph_session_check_workers(sessions[CHANGED - 1]));
    for (int i = 0; i < COUNT; i++) oph_session_release(sessions[i]);
}

static void a_check_says_that_a_worker_waits_to_start(void **state) {
    load_risky(*state, NULL);
    oph_session *session = create_session(*state, RISK_MODEL, 0);
    oph_error *error = NULL;
    while (!(error = oph_session_check_workers(session))) {
        oph_assert_error(take_risk(session, RISK_SEGV), OPH_CRASHED, "SIGSEGV");
        oph_assert_logged(*state, OPH_LOG_ERROR, "died of SIGSEGV");
    }
    oph_assert_error(error, OPH_UNAVAILABLE, "starts again in");
    oph_assert_ok(take_risk(session, RISK_NONE));
    oph_assert_ok(oph_session_check_workers(session));
    oph_session_release(session);
}

static void a_constant_is_prepared_again(void **state) {
    load_risky(*state, NULL);
    oph_session *session = oph_test_session(
        *state, MODEL "g (float x) => (y) <float[2] w = {2, 3}> { y = risky.Weigh(x, w) }");
    crash_worker(*state);
    for (int i = 0; i < 2; i++)
        oph_assert_run(session, OPH_SCALAR(float, 52), OPH_INPUTS(OPH_SCALAR(float, 10)));
    assert_int_equal(oph_test_take_log(*state, OPH_LOG_DEBUG, "preparing"), 2);
    oph_session_release(session);
}

static void the_references_of_a_plugin_end_with_its_worker(void **state) {
    oph_test *test = *state;
    load_risky(test, NULL);
    oph_session *session = oph_test_session(test, MODEL "g () => (h) { h = risky.Held() }");
    oph_host_clear_container(test->host, "");
    oph_assert_live(test, 1);
    crash_worker(test);
    oph_assert_live(test, 0);
    oph_session_release(session);
}

static void a_shared_resource_outlasts_an_unload(void **state) {
    oph_test *test = *state;
    for (int64_t round = 1; round <= 2; round++) {
        oph_library *library = load_risky(test, NULL);
        oph_session *session = oph_test_session(
            test,
            MODEL "g () => (y) { h = risky.Load<shared_name = \"s\">()  y = risky.AddOne(h) }");
        assert_number(session, round);
        oph_session_release(session);
        oph_assert_ok(oph_host_unload_plugin(test->host, library));
    }
}

static void each_generation_keeps_its_own_code(void **state) {
    oph_test *test = *state;
    oph_test_reopen(test, OPH_HOST_RELOAD, 1);
    make_folder();
    const char *const builds[] = {RISKY, RISKY_2};
    oph_session *sessions[2];
    for (int i = 0; i < 2; i++) {
        copy_file(builds[i], in_folder("risky.so").text);
        oph_assert_ok(oph_host_load_isolated(test->host, in_folder("risky.so").text, NULL, NULL));
        sessions[i] = oph_test_session(
            test, MODEL "g () => (y) { h = risky.Load<shared_name = \"s\">()  n = risky.Read(h)  y "
                        "= risky.Build() }");
    }
    for (int round = 0; round < 3; round++) {
        if (round == 1) copy_file(BORROWER, in_folder("risky.so").text);
        if (round == 2) assert_int_equal(unlink(in_folder("risky.so").text) | rmdir(folder), 0);
        for (int i = 0; i < 2; i++) assert_number(sessions[i], 1 + i);
        crash_worker(test);
        for (int i = 0; i < 2; i++) assert_number(sessions[i], 1 + i);
    }
    for (int i = 0; i < 2; i++) oph_session_release(sessions[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        oph_unit_test(a_loaded_resource_that_nothing_changed_is_loaded_again),
        oph_unit_test(it_is_not_loaded_from_a_file_that_has_changed),
        oph_unit_test(a_changed_resource_is_lost_until_it_is_made_anew),
        oph_unit_test(a_handle_says_that_its_worker_died),
        oph_unit_test(a_state_is_made_again_only_if_its_kernel_never_ran),
        oph_unit_test(a_check_finds_what_a_session_has_lost_with_no_run),
        oph_unit_test(a_check_says_that_a_worker_waits_to_start),
        oph_unit_test(a_constant_is_prepared_again),
        oph_unit_test(the_references_of_a_plugin_end_with_its_worker),
        oph_unit_test(a_shared_resource_outlasts_an_unload),
        oph_unit_test(each_generation_keeps_its_own_code),
    };
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    return cmocka_run_group_tests(tests, NULL, NULL);
}
