/* Tests of the @NAME@ plugin. The build defines PLUGIN and MODEL as their paths.
 * An oph_unit_test gets a new host, and fails if it leaves anything alive. */
#include <ophost/testing.h>

static void the_model_triples_its_input(void **state) {
    oph_test *test = *state;
    oph_graph *graph = NULL;
    oph_session *session = NULL;
    oph_assert_ok(oph_host_load_plugin(test->host, PLUGIN, NULL));
    oph_assert_ok(oph_graph_load(test->host, MODEL, &graph));
    oph_assert_ok(oph_session_create(graph, NULL, &session));
    oph_assert_run(session, OPH_VECTOR(float, 3, -6), OPH_INPUTS(OPH_VECTOR(float, 1, -2)));
    oph_session_release(session);
    oph_graph_release(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {oph_unit_test(the_model_triples_its_input)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
