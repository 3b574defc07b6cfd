/* Tests of the @NAME@ plugin. The build defines PLUGIN and MODEL as their paths.
 * An oph_unit_test gets a new host, and fails if it leaves anything alive. */
#include <ophost/testing.h>

static oph_error *open_model(oph_host *host, oph_session **out_session) {
    oph_graph *graph = NULL;
    oph_error *error = oph_host_load_plugin(host, PLUGIN, NULL);
    if (!error) error = oph_graph_load(host, MODEL, &graph);
    if (!error) error = oph_session_create(graph, NULL, out_session);
    oph_graph_release(graph);
    return error;
}

static void sessions_share_one_table_until_it_is_cleared(void **state) {
    oph_test *test = *state;
    oph_session *first = NULL, *second = NULL;
    oph_assert_ok(open_model(test->host, &first));
    oph_assert_ok(open_model(test->host, &second));
    oph_assert_run(first, OPH_VECTOR(int64_t, 1, 4, 81), OPH_INPUTS(OPH_VECTOR(int64_t, 1, 2, 9)));
    oph_session_release(first);
    oph_session_release(second);
    oph_assert_live(test, 1);

    oph_host_clear_container(test->host, "");
    oph_assert_live(test, 0);
    oph_assert_destroyed(test, 1);
}

static void an_index_outside_the_table_is_an_error(void **state) {
    oph_test *test = *state;
    oph_session *session = NULL;
    oph_value *y = NULL;
    oph_assert_ok(open_model(test->host, &session));
    const oph_tensor *x = OPH_VECTOR(int64_t, 100);
    oph_assert_error(oph_session_run(session, NULL, &x, 1, NULL, &y, 1), OPH_OUT_OF_RANGE,
                     "100 is not in a table");
    oph_session_release(session);
}

static oph_error *open_and_close(oph_host *host, void *context) {
    (void)context;
    oph_session *session = NULL;
    oph_error *error = open_model(host, &session);
    oph_session_release(session);
    return error;
}

static void any_allocation_may_fail(void **state) {
    oph_test_fail_each_allocation_of_host(*state, open_and_close, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        oph_unit_test(sessions_share_one_table_until_it_is_cleared),
        oph_unit_test(an_index_outside_the_table_is_an_error),
        oph_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
