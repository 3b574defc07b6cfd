/* Tests of the vocab plugin. The build defines PLUGIN and MODEL as their paths. */
#include <ophost/testing.h>

static oph_error *open_model(oph_host *host, oph_session **out_session) {
    oph_graph *model = NULL;
    oph_error *error = oph_host_load_plugin(host, PLUGIN, NULL);
    if (!error) error = oph_graph_load(host, MODEL, &model);
    if (!error) error = oph_session_create(model, NULL, out_session);
    oph_graph_release(model);
    return error;
}

static void a_word_has_the_id_of_its_line(void **state) {
    oph_test *test = *state;
    oph_session *session = NULL;
    oph_assert_ok(open_model(test->host, &session));
    const oph_tensor *words = OPH_VECTOR(oph_string, OPH_TEXT("cat"), OPH_TEXT("dog"));
    oph_assert_run(session, OPH_VECTOR(int64_t, 1, -1), OPH_INPUTS(words));
    oph_assert_live(test, 1);
    oph_session_release(session);
    oph_assert_destroyed(test, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {oph_unit_test(a_word_has_the_id_of_its_line)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
