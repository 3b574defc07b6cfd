/* A plugin that crashes, exits or hangs in its worker fails a run, and the next run works. */
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "workers.h"

enum { SHORT_DEADLINE = 50000 };

static void each_way_to_die_is_named(void **state) {
    static const struct {
        enum risk risk;
        const char *words;
    } deaths[] = {
        {RISK_SEGV, "died of SIGSEGV (Segmentation fault) in risky.Risk; backtrace: risky.so+0x"},
        {RISK_SEGV, " (risky_write_nowhere) < risky.so+0x"},
        {RISK_ABORT, "died of SIGABRT (Aborted) in risky.Risk; backtrace: "},
        {RISK_EXIT, "exited with status 7 in risky.Risk; backtrace: "},
        {RISK_OVERFLOW_STACK, "died of SIGSEGV (Segmentation fault) in risky.Risk"},
        {RISK_SEGV_IN_TASK, "died of SIGSEGV (Segmentation fault) in risky.Risk"},
        {RISK_SEGV_IN_OWN_THREAD, "died of SIGSEGV (Segmentation fault) in risky.Risk"},
        {RISK_EXIT_AT_ONCE, "exited with status 0 in risky.Risk"},
        {RISK_END_THREAD, "a plugin ended the thread that called it"},
        {RISK_WRITE_PAST_OUTPUT, "was killed because risky.Risk wrote outside an output"},
    };
    oph_test *test = *state;
    oph_library *library = load_risky(test, NULL);
    oph_session *session = create_session(test, RISK_MODEL, 0);
    for (size_t i = 0; i < sizeof deaths / sizeof *deaths; i++) {
        oph_assert_ok(take_risk(session, RISK_NONE));
        assert_int_equal(worker_info(library).restart_count, i);
        oph_error *error = take_risk(session, deaths[i].risk);
        assert_non_null(strstr(oph_error_message(error),
                               "node \"step\" (risky.Risk): the worker of risky.so "));
        assert_string_equal(oph_error_fault(error), "crash");
        oph_assert_error(error, OPH_CRASHED, deaths[i].words);
        assert_int_equal(oph_test_take_log(test, OPH_LOG_ERROR, deaths[i].words), 1);
        assert_int_equal(worker_info(library).process_id, 0);
    }
    oph_session_release(session);
}

static void a_crash_outside_a_kernel_is_an_error_too(void **state) {
    oph_test *test = *state;
    setenv("RISKY_CRASHES_ON_LOAD", "1", 1);
    oph_error *error = oph_host_load_isolated(test->host, RISKY, NULL, NULL);
    unsetenv("RISKY_CRASHES_ON_LOAD");
    oph_assert_error(error, OPH_CRASHED, "SIGSEGV (Segmentation fault) in the loading of a plugin");
    load_risky(test, NULL);
    oph_session *session = NULL;
    oph_assert_error(
        oph_test_create_session(test->host, MODEL "g (float[N] x) => (y) { y = risky.BadShape(x) }",
                                &session),
        OPH_CRASHED, "SIGSEGV (Segmentation fault) in risky.BadShape");
    oph_assert_logged(test, OPH_LOG_ERROR, "SIGSEGV");
}

static void a_kernel_that_polls_is_not_killed(void **state) {
    oph_library *library = load_risky(*state, WORKER_OPTIONS(.grace_microseconds = 60000000));
    oph_session *session = create_session(*state, RISK_MODEL, SHORT_DEADLINE);
    oph_assert_error(take_risk(session, RISK_POLL), OPH_DEADLINE_EXCEEDED, "deadline of 50 ms");
    assert_true(worker_info(library).process_id > 0);
    assert_int_equal(worker_info(library).restart_count, 0);
    oph_session_release(session);
}

static void a_kernel_that_does_not_stop_is_killed(void **state) {
    oph_test *test = *state;
    load_risky(test, WORKER_OPTIONS(.grace_microseconds = 1000));
    oph_session *session = create_session(test, RISK_MODEL, SHORT_DEADLINE);
    oph_session *patient = create_session(test, RISK_MODEL, 0);
    const enum risk risks[] = {RISK_HANG, RISK_LOG_FOREVER};
    for (size_t i = 0; i < sizeof risks / sizeof *risks; i++) {
        oph_assert_error(take_risk(session, risks[i]), OPH_DEADLINE_EXCEEDED,
                         "the run passed its deadline of 50 ms, and the worker of risky.so was "
                         "killed because risky.Risk did not stop");
        oph_assert_logged(test, OPH_LOG_ERROR, "did not stop");
        oph_assert_ok(take_risk(patient, RISK_NONE));
    }
    oph_session_release(session);
    oph_session_release(patient);
}

static void a_shape_function_that_hangs_is_killed_with_no_deadline(void **state) {
    oph_test *test = *state;
    load_risky(test, NULL);
    oph_session *session = NULL;
    oph_assert_error(oph_test_create_session(test->host,
                                             MODEL "g (float[N] x) => (y) { y = risky.NoShape(x) }",
                                             &session),
                     OPH_CRASHED, "was killed because risky.NoShape did not return");
    oph_assert_logged(test, OPH_LOG_ERROR, "did not return");
}

static void creating_a_session_runs_no_kernel_that_could_kill_the_worker(void **state) {
    oph_library *library = load_risky(*state, NULL);
    int64_t worker = worker_info(library).process_id;
    oph_session_release(create_session(
        *state,
        MODEL "g () => (y) <int64 hang = {4}, float[1] x = {3}> { y = risky.Risk(hang, x) }",
        SHORT_DEADLINE));
    assert_int_equal(worker_info(library).process_id, worker);
}

static void a_resource_that_loads_for_longer_than_a_run_may_take_comes_back(void **state) {
    oph_test *test = *state;
    oph_library *library = load_risky(test, WORKER_OPTIONS(.grace_microseconds = 300000));
    const char *model = MODEL "g () => (y) { h = risky.LoadSlowly<start = 500, shared_name = "
                              "\"s\">()  y = risky.Read(h) }";
    oph_session *hasty = create_session(test, model, SHORT_DEADLINE);
    crash_worker(test);
    for (int i = 0; i < 2; i++) {
        oph_assert_error(run_error(hasty, NULL, 0), OPH_DEADLINE_EXCEEDED, "deadline of 50 ms");
        assert_true(worker_info(library).process_id > 0);
        oph_host_clear_container(test->host, "");
    }
    assert_int_equal(oph_test_take_log(test, OPH_LOG_DEBUG, "making a number"), 3);
    oph_session_release(hasty);
}

struct background {
    pthread_t thread;
    oph_session *session;
    enum risk risk;
    oph_error *error;
};

static void *run_in_background(void *argument) {
    struct background *run = argument;
    run->error = take_risk(run->session, run->risk);
    return NULL;
}

static void start_run(oph_test *test, struct background *run, enum risk risk) {
    *run = (struct background){.session = create_session(test, RISK_MODEL, 0), .risk = risk};
    assert_int_equal(pthread_create(&run->thread, NULL, run_in_background, run), 0);
    await_log(test, risk == RISK_HANG ? "hanging" : "polling");
}

static oph_error *join_run(struct background *run) {
    pthread_join(run->thread, NULL);
    oph_session_release(run->session);
    return run->error;
}

static void the_other_runs_in_a_worker_may_be_tried_again(void **state) {
    oph_test *test = *state;
    load_risky(test, WORKER_OPTIONS(.grace_microseconds = 1000));
    struct background hung, bystander;
    start_run(test, &hung, RISK_HANG);
    start_run(test, &bystander, RISK_POLL);
    oph_session_cancel(hung.session);
    oph_assert_error(join_run(&hung), OPH_CANCELLED, "was killed because risky.Risk did not stop");
    oph_assert_error(join_run(&bystander), OPH_UNAVAILABLE, "this run may be tried again");
    oph_assert_logged(test, OPH_LOG_ERROR, "did not stop");

    start_run(test, &bystander, RISK_POLL);
    crash_worker(test);
    oph_assert_error(join_run(&bystander), OPH_UNAVAILABLE,
                     "SIGSEGV (Segmentation fault) in risky.Risk, in another call");
}

static void a_worker_that_is_killed_from_outside_is_replaced(void **state) {
    oph_test *test = *state;
    oph_library *library = load_risky(test, NULL);
    struct background run;
    start_run(test, &run, RISK_POLL);
    assert_int_equal(kill((pid_t)worker_info(library).process_id, SIGKILL), 0);
    oph_assert_error(join_run(&run), OPH_CRASHED, "died of SIGKILL (Killed); the run may be tried");

    /* While it is idle, no run need fail. */
    oph_session *session = create_session(test, RISK_MODEL, 0);
    oph_assert_ok(take_risk(session, RISK_NONE));
    assert_int_equal(kill((pid_t)worker_info(library).process_id, SIGKILL), 0);
    siginfo_t ending;
    assert_int_equal(waitid(P_ALL, 0, &ending, WEXITED | WNOWAIT), 0);
    oph_assert_ok(take_risk(session, RISK_NONE));
    assert_int_equal(oph_test_take_log(test, OPH_LOG_ERROR, "SIGKILL"), 2);
    oph_session_release(session);
}

static void a_loop_of_crashes_is_slowed_until_the_kernel_works(void **state) {
    oph_test *test = *state;
    load_risky(test, NULL);
    oph_session *session = create_session(
        test,
        MODEL "g (int64 risk, float[N] x) => (y) { b = risky.Build()  y = risky.Risk(risk, x) }",
        0);
    for (int i = 0; i < 5; i++) {
        oph_assert_error(take_risk(session, RISK_SEGV), OPH_CRASHED, "SIGSEGV");
        const char *const delays[] = {NULL, NULL, "again in 50 ms", "in 100 ms", "in 200 ms"};
        assert_int_equal(oph_test_take_log(test, OPH_LOG_ERROR, delays[i] ? delays[i] : "again in"),
                         delays[i] != NULL);
    }
    oph_assert_ok(take_risk(session, RISK_NONE));
    oph_assert_error(take_risk(session, RISK_SEGV), OPH_CRASHED, "SIGSEGV");
    assert_int_equal(oph_test_take_log(test, OPH_LOG_ERROR, "again in"), 0);
    oph_assert_logged(test, OPH_LOG_ERROR, "SIGSEGV");
    oph_session_release(session);
}

static void the_delay_keeps_to_a_deadline(void **state) {
    oph_test *test = *state;
    oph_library *library = load_risky(test, NULL);
    oph_session *session = create_session(test, RISK_MODEL, 0);
    oph_runner *runner = NULL;
    oph_assert_ok(oph_runner_create(
        session, &(oph_runner_options){sizeof(oph_runner_options), .deadline_microseconds = 30000},
        &runner));
    while (worker_info(library).delay_microseconds < 300000)
        oph_assert_error(take_risk(session, RISK_SEGV), OPH_CRASHED, "SIGSEGV");
    oph_assert_ok(oph_runner_bind_input(runner, 0, OPH_SCALAR(int64_t, RISK_NONE)));
    oph_assert_ok(oph_runner_bind_input(runner, 1, OPH_VECTOR(float, 3)));
    oph_assert_error(oph_runner_run(runner), OPH_DEADLINE_EXCEEDED, "deadline");
    oph_assert_logged(test, OPH_LOG_ERROR, "SIGSEGV");
    oph_runner_release(runner);
    oph_session_release(session);
}

static void a_changed_rounding_mode_ends_with_its_call(void **state) {
    load_risky(*state, NULL);
    oph_session *session = create_session(*state, RISK_MODEL, 0);
    oph_assert_ok(take_risk(session, RISK_ROUND_UP));
    /* To nearest, a third of 5 is rounded down. */
    oph_assert_run(session, OPH_VECTOR(float, 0x1.aaaaaap+0F),
                   OPH_INPUTS(OPH_SCALAR(int64_t, RISK_NONE), OPH_VECTOR(float, 5)));
    oph_session_release(session);
}

static void a_worker_keeps_to_its_memory_limit(void **state) {
#ifdef SANITIZED
    print_message("a sanitizer's shadow memory is past any limit\n");
    skip();
#endif
    oph_library *library = load_risky(*state, WORKER_OPTIONS(.memory_limit = 64 << 20));
    oph_session *session = create_session(*state, RISK_MODEL, 0);
    oph_assert_error(take_risk(session, RISK_MALLOC_MUCH), OPH_OUT_OF_MEMORY, "malloc gave NULL");
    oph_assert_ok(take_risk(session, RISK_NONE));
    assert_in_range(worker_info(library).resident_bytes, 1, 64 << 20);
    oph_session_release(session);
}

/* ---- At random ---- */

static void random_bytes_in_shared_memory_never_harm_the_host(void **state) {
    enum { SEEDS = 100 };
    oph_test *test = *state;
    load_risky(test, NULL);
    oph_session *session = create_session(test, RISK_MODEL, 20000000);
    for (int seed = 0; seed < SEEDS; seed++) {
        oph_assert_ok(take_risk(session, RISK_NONE));
        oph_error *error = take_risk(session, RISK_SCRIBBLE + seed);
        if (seed % 2 == 0) assert_int_equal(oph_error_code(error), OPH_CRASHED);
        oph_error_release(error);
    }
    oph_assert_logged(test, OPH_LOG_ERROR, "the worker of");
    oph_session_release(session);
}

struct load {
    oph_session *session;
    atomic_bool is_over;
    _Atomic int64_t good_count;
    _Atomic int64_t unexpected_count;
};

static void *keep_running(void *argument) {
    struct load *load = argument;
    while (!load->is_over) {
        oph_error *error = take_risk(load->session, RISK_NONE);
        oph_code code = oph_error_code(error);
        load->good_count += !error;
        load->unexpected_count +=
            code && code != OPH_CRASHED && code != OPH_UNAVAILABLE && code != OPH_STATE_LOST;
        oph_error_release(error);
    }
    return NULL;
}

static void a_worker_that_is_killed_at_any_point_leaves_nothing_behind(void **state) {
    enum { THREADS = 3, KILLS = 60 };
    oph_test *test = *state;
    int descriptors = count_entries("/proc/self/fd");
    oph_library *library = load_risky(test, NULL);
    struct load load = {.session = create_session(
                            test,
                            MODEL "g (int64 risk, float[N] x) => (y) <float[1] w = {2}> { "
                                  "h = risky.Load<shared_name = \"s\">()  n = risky.Read(h)  f = "
                                  "risky.New()  m = risky.AddOne(f)  y = risky.Risk(risk, x) }",
                            0)};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, keep_running, &load);
    unsigned seed = 1;
    for (int kills = 0; kills < KILLS; kills++) {
        /* Every other time, it may not have had time to start. */
        for (int64_t seen = load.good_count; kills % 2 && load.good_count < seen + 2 * THREADS;)
            usleep(100);
        usleep((useconds_t)(rand_r(&seed) % 3000));
        pid_t worker = (pid_t)worker_info(library).process_id;
        if (worker) kill(worker, SIGKILL);
    }
    load.is_over = true;
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    assert_true(worker_info(library).restart_count >= KILLS / 4);
    assert_int_equal(load.unexpected_count, 0);
    oph_assert_live(test, 1);
    oph_session_release(load.session);
    oph_test_close(test);
    oph_assert_logged(test, OPH_LOG_ERROR, "SIGKILL");
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        oph_unit_test(each_way_to_die_is_named),
        oph_unit_test(a_crash_outside_a_kernel_is_an_error_too),
        oph_unit_test(a_kernel_that_polls_is_not_killed),
        oph_unit_test(a_kernel_that_does_not_stop_is_killed),
        oph_unit_test(a_shape_function_that_hangs_is_killed_with_no_deadline),
        oph_unit_test(creating_a_session_runs_no_kernel_that_could_kill_the_worker),
        oph_unit_test(a_resource_that_loads_for_longer_than_a_run_may_take_comes_back),
        oph_unit_test(the_other_runs_in_a_worker_may_be_tried_again),
        oph_unit_test(a_worker_that_is_killed_from_outside_is_replaced),
        oph_unit_test(a_loop_of_crashes_is_slowed_until_the_kernel_works),
        oph_unit_test(the_delay_keeps_to_a_deadline),
        oph_unit_test(a_changed_rounding_mode_ends_with_its_call),
        oph_unit_test(a_worker_keeps_to_its_memory_limit),
        oph_unit_test(random_bytes_in_shared_memory_never_harm_the_host),
        oph_unit_test(a_worker_that_is_killed_at_any_point_leaves_nothing_behind),
    };
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    return cmocka_run_group_tests(tests, NULL, NULL);
}
