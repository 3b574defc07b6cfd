/* Tests of the @NAME@ plugin. The build defines PLUGIN and MODEL as their paths. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ophost/host.h>

static void assert_succeeds(oph_error *error) {
    if (error) fail_msg("%s", oph_error_message(error));
}

static void the_model_triples_its_input(void **state) {
    (void)state;
    oph_host *host;
    oph_graph *graph;
    oph_session *session;
    assert_succeeds(oph_host_create(NULL, &host));
    assert_succeeds(oph_host_load_plugin(host, PLUGIN, NULL));
    assert_succeeds(oph_graph_load(host, MODEL, &graph));
    assert_succeeds(oph_session_create(graph, NULL, &session));

    float numbers[] = {1, -2, 0.5F};
    const float expected[] = {3, -6, 1.5F};
    const int64_t length = 3;
    const oph_tensor x = {.data = numbers, .dtype = OPH_FLOAT32, .rank = 1, .shape = &length};
    oph_value *y;
    assert_succeeds(oph_session_run(session, NULL, (const oph_tensor *[]){&x}, 1, NULL, &y, 1));
    assert_int_equal(oph_count(oph_value_tensor(y)), length);
    assert_memory_equal(oph_f32(oph_value_tensor(y)), expected, sizeof expected);

    oph_value_release(y);
    oph_session_release(session);
    oph_graph_release(graph);
    oph_host_release(host);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_model_triples_its_input)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
