/* The test kit fails the tests that it should. Each bad test runs in a process of its own. */
#include <math.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ophost/testing.h>

static void leaks_a_value(void **state) {
    oph_value *value = NULL;
    oph_assert_ok(oph_value_copy(((oph_test *)*state)->host, OPH_SCALAR(float, 1), NULL, &value));
}

static void logs_an_error(void **state) {
    oph_detail_log(*state, OPH_LOG_ERROR, "a plugin went wrong");
}

static void expects_a_line(void **state) {
    oph_detail_log(*state, OPH_LOG_INFO, "wanted");
    oph_assert_logged(*state, OPH_LOG_WARNING, "wanted");
}

static void expects_other_words(void **state) {
    oph_error *error = oph_host_load_plugin(((oph_test *)*state)->host, "./absent.so", NULL);
    oph_assert_error(error, OPH_NOT_FOUND, "other words");
}

static void expects_an_error(void **state) {
    (void)state;
    oph_assert_error(NULL, OPH_NOT_FOUND, "");
}

static void expects_a_resource(void **state) {
    oph_assert_live(*state, 1);
}

static void expects_another_shape(void **state) {
    (void)state;
    oph_assert_tensor_equal(OPH_VECTOR(float, 1, 2), OPH_TENSOR(float, (1, 2), 1, 2));
}

static void expects_another_integer(void **state) {
    (void)state;
    oph_assert_tensor_close(OPH_SCALAR(int64_t, INT64_MAX), OPH_SCALAR(int64_t, INT64_MAX - 1), 1);
}

static void expects_a_number(void **state) {
    (void)state;
    oph_assert_tensor_close(OPH_VECTOR(float, 1, NAN), OPH_VECTOR(float, 1, 2), 1);
}

static void expects_another_string(void **state) {
    (void)state;
    oph_assert_tensor_equal(OPH_SCALAR(oph_string, OPH_TEXT("ab")),
                            OPH_SCALAR(oph_string, OPH_TEXT("ac")));
}

enum manner { CAREFUL, SWALLOWING, LEAKING };

static oph_error *make_two_values(oph_host *host, void *manner) {
    oph_value *first = NULL, *second = NULL;
    oph_error *error = oph_value_copy(host, OPH_SCALAR(float, 1), NULL, &first);
    if (!error) error = oph_value_copy(host, OPH_SCALAR(float, 2), NULL, &second);
    if (!error || *(enum manner *)manner != LEAKING) oph_value_release(first);
    oph_value_release(second);
    if (*(enum manner *)manner != SWALLOWING) return error;
    oph_error_release(error);
    return NULL;
}

static void swallows_a_failure(void **state) {
    oph_test_fail_each_allocation(*state, make_two_values, &(enum manner){SWALLOWING});
}

static void leaks_after_a_failure(void **state) {
    oph_test_fail_each_allocation_of_host(*state, make_two_values, &(enum manner){LEAKING});
}

static const struct bad_test {
    CMUnitTestFunction function;
    const char *complaint;
} bad_tests[] = {
    {leaks_a_value, "left alive"},
    {logs_an_error, "a plugin went wrong"},
    {expects_a_line, "no line at level 2"},
    {expects_other_words, "does not contain"},
    {expects_an_error, "expected \"not found\", but got \"ok\""},
    {expects_a_resource, "0 != 0x1"},
    {expects_another_shape, "float32[2], not float32[1, 2]"},
    {expects_another_integer, "is 9223372036854775807, not 9223372036854775806"},
    {expects_a_number, "element 1 is nan"},
    {expects_another_string, "is \"ab\", not \"ac\""},
    {swallows_a_failure, "expected \"out of memory\""},
    {leaks_after_a_failure, "leaked"},
};

static void each_bad_test_fails_and_says_why(void **state) {
    (void)state;
    for (size_t i = 0; i < sizeof bad_tests / sizeof *bad_tests; i++) {
        FILE *output = tmpfile();
        assert_non_null(output);
        (void)fflush(NULL);
        pid_t child = fork();
        if (child == 0) {
            dup2(fileno(output), STDOUT_FILENO);
            dup2(fileno(output), STDERR_FILENO);
            const struct CMUnitTest tests[] = {oph_unit_test(bad_tests[i].function)};
            int failures = cmocka_run_group_tests(tests, NULL, NULL);
            (void)fflush(NULL);
            _exit(failures);
        }
        int status = 0;
        char text[4096] = "";
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_true(pread(fileno(output), text, sizeof text - 1, 0) > 0);
        assert_int_equal(fclose(output), 0);
        if (!WIFEXITED(status) || WEXITSTATUS(status) != 1 || !strstr(text, bad_tests[i].complaint))
            fail_msg("expected a failure with \"%s\", but got:\n%s", bad_tests[i].complaint, text);
    }
}

static void a_good_test_passes(void **state) {
    oph_test *test = *state;
    oph_assert_tensor_close(OPH_VECTOR(double, 1.001, NAN, INFINITY),
                            OPH_VECTOR(double, 1, NAN, INFINITY), 0.001);
    oph_detail_log(test, OPH_LOG_ERROR, "an expected error");
    oph_assert_logged(test, OPH_LOG_ERROR, "expected");
    enum manner manner = CAREFUL;
    int64_t failures = oph_test_fail_each_allocation(test, make_two_values, &manner);
    assert_true(failures >= 2);
    assert_true(oph_test_fail_each_allocation_of_host(test, make_two_values, &manner) > failures);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_bad_test_fails_and_says_why),
                                       oph_unit_test(a_good_test_passes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
