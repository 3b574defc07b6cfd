/* A plugin gives the same results, errors and logs in a worker as in the host's process. Each test
 * runs both ways. */
#include <fenv.h>

#include "workers.h"

static void shapes_are_inferred_with_their_names(void **state) {
    oph_session *session =
        oph_test_session(*state, MODEL "g (string[N] words) => (y) <int64 two = {2}> "
                                       "{ y = risky.Repeat(words, two) }");
    char type[64];
    oph_type_format(oph_session_describe(session)->outputs[0]->type, type, sizeof type);
    assert_string_equal(type, "string[2, N]");
    oph_session_release(session);
    oph_assert_error(oph_test_create_session(((oph_test *)*state)->host,
                                             MODEL
                                             "g (string[N] words) => (y) <int64 times = {-1}> "
                                             "{ y = risky.Repeat(words, times) }",
                                             &session),
                     OPH_INVALID_ARGUMENT, "[N] cannot be repeated -1 times");
}

static void a_shape_follows_the_contents_of_an_input(void **state) {
    oph_session *session =
        oph_test_session(*state, MODEL "g (string[N] words, int64 times) => (y) "
                                       "{ y = risky.Repeat<suffix = \"?\">(words, times) }");
    const oph_tensor *words = OPH_VECTOR(oph_string, OPH_TEXT("a\0b"), OPH_TEXT(""));
    oph_assert_run(session, OPH_TENSOR(oph_string, (1, 2), OPH_TEXT("a\0b?"), OPH_TEXT("?")),
                   OPH_INPUTS(words, OPH_SCALAR(int64_t, 1)));
    for (int64_t times = 0; times <= 40000; times += 20000) {
        oph_value *y = oph_test_run(session, OPH_INPUTS(words, OPH_SCALAR(int64_t, times)));
        assert_int_equal(oph_count(oph_value_tensor(y)), 2 * times);
        if (times) assert_string_equal(oph_strings(oph_value_tensor(y))[2 * times - 1].data, "?");
        oph_value_release(y);
    }
    oph_session_release(session);
}

static void a_kernel_allocates_outputs_of_any_size(void **state) {
    oph_session *session =
        oph_test_session(*state, MODEL "g (int64 n) => (y) { y, unused = risky.CountUp(n) }");
    const int64_t counts[] = {3, 0, 1 << 20, 1};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        oph_value *y = oph_test_run(session, OPH_INPUTS(OPH_SCALAR(int64_t, counts[i])));
        const oph_tensor *numbers = oph_value_tensor(y);
        assert_int_equal(oph_count(numbers), counts[i]);
        for (int64_t j = 0; j < counts[i]; j += 1 + j / 2) assert_int_equal(oph_i64(numbers)[j], j);
        oph_value_release(y);
    }
    oph_assert_error(run_error(session, OPH_INPUTS(OPH_SCALAR(int64_t, -2))), OPH_INVALID_ARGUMENT,
                     "-2");
    oph_session_release(session);
}

static void allocating_an_output_that_was_inferred_keeps_it(void **state) {
    oph_session *session = oph_test_session(*state, RISK_MODEL);
    oph_assert_run(
        session, OPH_VECTOR(float, 1, 2),
        OPH_INPUTS(OPH_SCALAR(int64_t, RISK_ALLOCATE_AS_INFERRED), OPH_VECTOR(float, 3, 6)));
    oph_session_release(session);
}

static void a_string_that_the_host_made_ends_in_a_zero(void **state) {
    oph_session *session =
        oph_test_session(*state, MODEL "g (string[N] words) => (y) <int64 one = {1}> "
                                       "{ r = risky.Repeat(words, one)  y = risky.Length(r) }");
    for (int64_t length = 16; length >= 0; length--) {
        const oph_string word = {"0123456789abcdef", length};
        oph_assert_run(session, OPH_SCALAR(int64_t, length + 1),
                       OPH_INPUTS(OPH_VECTOR(oph_string, word, word)));
    }
    oph_session_release(session);
}

static void a_kernel_rounds_as_the_thread_that_calls_it(void **state) {
    oph_session *session = oph_test_session(*state, RISK_MODEL);
    fesetround(FE_UPWARD);
    oph_value *y =
        oph_test_run(session, OPH_INPUTS(OPH_SCALAR(int64_t, RISK_NONE), OPH_VECTOR(float, 5)));
    fesetround(FE_TONEAREST);
    oph_assert_tensor_equal(oph_value_tensor(y), OPH_VECTOR(float, 0x1.aaaaacp+0F));
    oph_value_release(y);
    oph_session_release(session);
}

static void an_alias_has_its_other_outputs_computed(void **state) {
    oph_session *session =
        oph_test_session(*state, MODEL "g (float[N] x) => (y, n) { y, n = risky.Same(x) }");
    oph_value *outputs[2];
    oph_assert_ok(
        oph_session_run(session, NULL, OPH_INPUTS(OPH_VECTOR(float, 4, 5)), NULL, outputs, 2));
    oph_assert_tensor_equal(oph_value_tensor(outputs[0]), OPH_VECTOR(float, 4, 5));
    oph_assert_tensor_equal(oph_value_tensor(outputs[1]), OPH_SCALAR(int64_t, 2));
    for (int i = 0; i < 2; i++) oph_value_release(outputs[i]);
    oph_session_release(session);
}

static void each_kind_of_attribute_arrives(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g () => (y) { y = risky.Sum<ints = [1, 2], texts = [\"abcd\", \"\"], "
                      "tensor = float[2] {10, 20}>() }");
    oph_assert_run(session, OPH_SCALAR(float, 37.5F), NULL, 0);
    oph_session_release(session);
}

static void each_session_has_its_own_state(void **state) {
    const char *model = MODEL "g () => (y) { y = risky.Tick<start = 10>() }";
    oph_session *sessions[] = {oph_test_session(*state, model), oph_test_session(*state, model)};
    oph_assert_run(sessions[0], OPH_SCALAR(int64_t, 11), NULL, 0);
    oph_assert_run(sessions[0], OPH_SCALAR(int64_t, 12), NULL, 0);
    oph_assert_run(sessions[1], OPH_SCALAR(int64_t, 11), NULL, 0);
    for (int i = 0; i < 2; i++) oph_session_release(sessions[i]);
    oph_assert_logged(*state, OPH_LOG_DEBUG, "destroyed at 12");
    oph_assert_logged(*state, OPH_LOG_DEBUG, "destroyed at 11");
}

static void a_constant_is_prepared_once(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g (float x) => (y) <float[2] w = {2, 3}> { y = risky.Weigh(x, w) }");
    oph_assert_run(session, OPH_SCALAR(float, 52), OPH_INPUTS(OPH_SCALAR(float, 10)));
    oph_assert_run(session, OPH_SCALAR(float, 7), OPH_INPUTS(OPH_SCALAR(float, 1)));
    assert_int_equal(oph_test_take_log(*state, OPH_LOG_DEBUG, "preparing"), 1);
    oph_session_release(session);
}

static void errors_and_logs_keep_their_words(void **state) {
    oph_session *session = oph_test_session(*state, RISK_MODEL);
    oph_assert_error(take_risk(session, RISK_FAIL), OPH_OUT_OF_RANGE,
                     "node \"step\" (risky.Risk): no luck with [2]");
    oph_assert_logged(*state, OPH_LOG_WARNING, "about to fail");
    oph_assert_error(take_risk(session, RISK_IGNORE_REFUSAL), OPH_OUT_OF_MEMORY, "out of memory");
    oph_assert_error(take_risk(session, RISK_ALLOCATE_BAD_RANK), OPH_INVALID_ARGUMENT, "rank");
    oph_assert_ok(take_risk(session, RISK_NONE));
    oph_session_release(session);
}

static void a_misuse_of_the_table_is_told_what_to_do(void **state) {
    static const struct {
        enum risk risk;
        const char *words;
    } misuses[] = {
        {RISK_DESCRIBE_OUTPUT, "outputs can be described only in `infer`"},
        {RISK_DEVICE_SCRATCH, "oph_device_scratch can be called only by a kernel on a device"},
        {RISK_UPLOAD, "oph_upload can be called only by a kernel on a device"},
        {RISK_ALLOCATE_PREPARED, "oph_allocate_prepared can be called only in `prepare`"},
        {RISK_OUTPUT_RESOURCE, "for output 0, which is not a resource"},
    };
    oph_session *session = oph_test_session(*state, RISK_MODEL);
    for (size_t i = 0; i < sizeof misuses / sizeof *misuses; i++)
        oph_assert_error(take_risk(session, misuses[i].risk), OPH_INVALID_ARGUMENT,
                         misuses[i].words);
    oph_session_release(session);
}

static void the_ledger_shows_a_resource(void **state) {
    oph_test *test = *state;
    oph_session *session = oph_test_session(
        test, MODEL "g () => (h) { n = risky.New<start = 4>()  s = risky.AddOne(n)  h = "
                    "risky.Pass(n) }");
    oph_value *handle = oph_test_run(session, NULL, 0);
    oph_session_release(session);
    oph_ledger *ledger = NULL;
    oph_assert_ok(oph_ledger_create(test->host, &ledger));
    assert_int_equal(oph_ledger_describe(ledger)->resource_count, 1);
    const oph_resource_info *info = oph_ledger_describe(ledger)->resources[0];
    assert_string_equal(info->description, "at 5");
    assert_string_equal(info->holders, "1 handle");
    assert_int_equal(info->bytes, 8);
    oph_ledger_release(ledger);
    oph_value_release(handle);
    oph_assert_logged(test, OPH_LOG_DEBUG, "destroyed at 5");
}

static void a_plugin_loads_and_holds_a_shared_resource(void **state) {
    oph_test *test = *state;
    oph_session *session = oph_test_session(
        test, MODEL "g () => (y) { a = risky.Load<shared_name = \"inner\">()  s = risky.AddOne(a) "
                    " b = risky.Held()  y = risky.AddOne(b) }");
    oph_assert_run(session, OPH_SCALAR(int64_t, 2), NULL, 0);
    oph_host_clear_container(test->host, "");
    oph_assert_live(test, 1);
    oph_session_release(session);
    oph_assert_live(test, 0);
}

static oph_error *(*load_plugin)(oph_host *host, const char *path);

static oph_error *load_here(oph_host *host, const char *path) {
    return oph_host_load_plugin(host, path, NULL);
}

static oph_error *load_isolated(oph_host *host, const char *path) {
    return oph_host_load_isolated(host, path, NULL, NULL);
}

static void two_plugins_share_a_type_and_an_op(void **state) {
    oph_test *test = *state;
    oph_assert_ok(load_plugin(test->host, BORROWER));
    oph_session *session = oph_test_session(
        test, "<ir_version: 10, opset_import: [\"risky\" : 1, \"borrower\" : 1]>"
              "g () => (y) { h = risky.Load<start = 4>()  y = borrower.Double(h) }");
    oph_assert_run(session, OPH_SCALAR(int64_t, 8), NULL, 0);
    oph_session_release(session);
    session = oph_test_session(test, MODEL "g (int64 x) => (y) { y = risky.Pass(x) }");
    oph_assert_run(session, OPH_SCALAR(int64_t, 42), OPH_INPUTS(OPH_SCALAR(int64_t, 1)));
    oph_session_release(session);
}

static oph_error *use_everything(oph_host *host, void *context) {
    (void)context;
    oph_session *session = NULL;
    oph_error *error = load_plugin(host, RISKY);
    if (!error)
        error = oph_test_create_session(
            host,
            MODEL "g (string[N] words, int64 n, float x) => (y) <float[1] w = {2}> { "
                  "r = risky.Repeat(words, n)  t = risky.Tick()  h = risky.Held()  f = risky.New() "
                  " s = risky.AddOne(h)  c = risky.CountUp(s)  y = risky.Weigh(x, w) }",
            &session);
    oph_value *outputs[3] = {0};
    if (!error)
        error = oph_session_run(session, NULL,
                                OPH_INPUTS(OPH_VECTOR(oph_string, OPH_TEXT("a")),
                                           OPH_SCALAR(int64_t, 2), OPH_SCALAR(float, 1)),
                                (const char *[]){"r", "c", "y"}, outputs, 3);
    for (int i = 0; i < 3; i++) oph_value_release(outputs[i]);
    oph_session_release(session);
    return error;
}

static void each_allocation_of_the_host_may_fail(void **state) {
    assert_true(oph_test_fail_each_allocation_of_host(*state, use_everything, NULL) > 20);
    oph_test_take_log(*state, OPH_LOG_ERROR, "for want of memory");
}

static int setup(void **state) {
    int status = oph_test_setup(state);
    if (status == 0) oph_assert_ok(load_plugin(((oph_test *)*state)->host, RISKY));
    return status;
}

#define risky_test(function) cmocka_unit_test_setup_teardown(function, setup, oph_test_teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        risky_test(shapes_are_inferred_with_their_names),
        risky_test(a_shape_follows_the_contents_of_an_input),
        risky_test(a_kernel_allocates_outputs_of_any_size),
        risky_test(allocating_an_output_that_was_inferred_keeps_it),
        risky_test(a_string_that_the_host_made_ends_in_a_zero),
        risky_test(a_kernel_rounds_as_the_thread_that_calls_it),
        risky_test(an_alias_has_its_other_outputs_computed),
        risky_test(each_kind_of_attribute_arrives),
        risky_test(each_session_has_its_own_state),
        risky_test(a_constant_is_prepared_once),
        risky_test(errors_and_logs_keep_their_words),
        risky_test(a_misuse_of_the_table_is_told_what_to_do),
        risky_test(the_ledger_shows_a_resource),
        risky_test(a_plugin_loads_and_holds_a_shared_resource),
        risky_test(two_plugins_share_a_type_and_an_op),
        oph_unit_test(each_allocation_of_the_host_may_fail),
    };
    load_plugin = load_isolated;
    int failures = cmocka_run_group_tests_name("isolated", tests, NULL, NULL);
    load_plugin = load_here;
    return failures + cmocka_run_group_tests_name("in process", tests, NULL, NULL);
}
