/* A test of PLUGIN's histories, as its author would write it. */
#include <ophost/testing.h>

static void no_history_does_harm(void **state) {
    (void)state;
    oph_assert_histories(PLUGIN, "--seed", "1");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_history_does_harm)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
