/* What the tests of saved states and forks share. The build gives the paths TAPES and TAPES_2,
 * whose states have the versions 1 and 2. */
#ifndef TESTS_HOST_LIFETIMES_TAPES_H
#define TESTS_HOST_LIFETIMES_TAPES_H

#include <ophost/testing.h>

#define MODEL "<ir_version: 10, opset_import: [\"tapes\" : 1, \"local\" : 1]>\n"
#define APPEND_TO(attributes)                                                                      \
    MODEL "g (int64 x) => (all) { tape = tapes.Tape" attributes "()  all = tapes.Append(tape, x) " \
          "}"

/* A run on `x` gives the numbers after it. */
#define assert_appends(session, x, ...)                                                            \
    oph_assert_run(session, OPH_VECTOR(int64_t, __VA_ARGS__), OPH_INPUTS(OPH_SCALAR(int64_t, x)))

static inline int setup_in_process(void **state) {
    oph_test_setup(state);
    oph_assert_ok(oph_host_load_plugin(((oph_test *)*state)->host, TAPES, NULL));
    return 0;
}

static inline int setup_isolated(void **state) {
    oph_test_setup(state);
    oph_assert_ok(oph_host_load_isolated(((oph_test *)*state)->host, TAPES, NULL, NULL));
    return 0;
}

#define IN_PROCESS(function)                                                                       \
    cmocka_unit_test_setup_teardown(function, setup_in_process, oph_test_teardown)
#define ISOLATED(function)                                                                         \
    { #function " (isolated)", function, setup_isolated, oph_test_teardown, NULL }
#define BOTH_WAYS(function) IN_PROCESS(function), ISOLATED(function)

/* A value that needs no input. */
static inline oph_value *fetch(oph_session *session, const char *name) {
    oph_value *value = NULL;
    oph_assert_ok(oph_session_run(session, &name, NULL, 0, &name, &value, 1));
    return value;
}

static inline oph_error *run_error(oph_session *session, int64_t x) {
    oph_value *result = NULL;
    oph_error *error =
        oph_session_run(session, NULL, OPH_INPUTS(OPH_SCALAR(int64_t, x)), NULL, &result, 1);
    oph_value_release(result);
    return error;
}

static inline void crash_worker(oph_test *test) {
    oph_session *session =
        oph_test_session(test, MODEL "g (int64 x) => (y) { y = tapes.Crash(x) }");
    oph_assert_error(run_error(session, 0), OPH_CRASHED, "SIGABRT");
    oph_session_release(session);
    oph_assert_logged(test, OPH_LOG_ERROR, "SIGABRT");
}

#endif
