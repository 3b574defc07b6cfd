/* Loading a careless plugin, also under the sanitizers, which replace dlopen and malloc. */
#include <fenv.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cells.h"

/* Puts a new file in the folder. The helper's is a build of that version. */
static void install(const char *source, const char *name, int version) {
    static char image[1 << 22];
    FILE *file = fopen(source, "rb");
    assert_non_null(file);
    size_t bytes = fread(image, 1, sizeof image, file);
    assert_true(feof(file));
    assert_int_equal(fclose(file), 0);
    char *stamp = memmem(image, bytes, "<helper version 0>", 18);
    if (stamp) stamp[16] = (char)('0' + version);
    unlink(cells_path(name).text);
    assert_non_null(file = fopen(cells_path(name).text, "wb"));
    assert_int_equal(fwrite(image, 1, bytes, file), bytes);
    assert_int_equal(fclose(file), 0);
    assert_int_equal(chmod(cells_path(name).text, 0644), 0);
}

static void install_helper(int version) {
    install(HELPER, "libcareless_helper", version);
}

static int setup(void **state) {
    if (cells_setup(state) != 0) return -1;
    install(PLUGIN, "careless", 0);
    install_helper(1);
    return 0;
}

static oph_error *load(oph_host *host) {
    return oph_host_load_plugin(host, cells_path("careless").text, NULL);
}

static oph_error *expect_version(oph_host *host, int version) {
    oph_session *session = NULL;
    oph_value *y = NULL;
    oph_error *error =
        oph_test_create_session(host, "g () => (y) { y = careless.Get() }", &session);
    if (!error) error = oph_session_run(session, NULL, NULL, 0, NULL, &y, 1);
    if (!error) assert_int_equal(*oph_i32(oph_value_tensor(y)), 120 + version);
    oph_value_release(y);
    oph_session_release(session);
    return error;
}

static oph_error *load_and_reload(oph_host *host, void *context) {
    (void)context;
    oph_error *error = NULL;
    for (int version = 1; !error && version <= 2; version++) {
        install_helper(version);
        if (!(error = load(host))) error = expect_version(host, version);
    }
    return error;
}

static void each_generation_has_its_own_symbols_and_library(void **state) {
    oph_test *test = *state;
    for (int i = 0; i < 2; i++) oph_assert_ok(load_and_reload(test->host, NULL));
}

static void each_allocation_can_fail(void **state) {
    assert_true(oph_test_fail_each_allocation_of_host(*state, load_and_reload, NULL) > 10);
}

static void assert_environment_is(const fenv_t *expected) {
    fenv_t now;
    fegetenv(&now);
    assert_int_equal(fegetround(), FE_TOWARDZERO);
    assert_int_equal(fegetexcept(), 0);
    assert_int_equal(fetestexcept(FE_OVERFLOW | FE_INVALID), FE_INVALID);
#if defined(__x86_64__)
    assert_int_equal(now.__mxcsr, expected->__mxcsr);
    assert_int_equal(now.__control_word, expected->__control_word);
#else
    assert_memory_equal(&now, expected, sizeof now);
#endif
}

static void the_floating_point_environment_stays_the_embedders(void **state) {
    oph_test *test = *state;
    fenv_t before;
    fesetenv(FE_DFL_ENV);
    fesetround(FE_TOWARDZERO);
    feraiseexcept(FE_INVALID);
    fegetenv(&before);
    for (int version = 1; version <= 2; version++) {
        install_helper(version);
        oph_assert_ok(load(test->host));
        assert_environment_is(&before);
    }
    oph_test_close(test);
    assert_int_equal(count_mappings(cells_folder), 0);
    assert_environment_is(&before);
    fesetenv(FE_DFL_ENV);
}

/* Root writes anywhere, so for this one load the thread gives up its rights over files. */
static oph_error *load_from_read_only_folder(oph_host *host) {
    enum { NOBODY = 65534 };
    assert_int_equal(chmod(cells_folder, 0555), 0);
    if (geteuid() == 0) setfsuid(NOBODY);
    oph_error *error = load(host);
    setfsuid(geteuid());
    prctl(PR_SET_DUMPABLE, 1);
    assert_int_equal(chmod(cells_folder, 0700), 0);
    return error;
}

static void with_no_copy_a_stale_library_is_named_until_the_plugin_is_replaced(void **state) {
    oph_test *test = *state;
    oph_assert_ok(load_from_read_only_folder(test->host));
    install_helper(2);
    oph_assert_error(load_from_read_only_folder(test->host), OPH_ALREADY_EXISTS,
                     "libcareless_helper.so");
    oph_assert_ok(expect_version(test->host, 1));
    install(PLUGIN, "careless", 0);
    oph_assert_ok(load_from_read_only_folder(test->host));
    oph_assert_ok(expect_version(test->host, 2));
}

static void a_host_that_does_not_reload_warns_of_a_replaced_file(void **state) {
    oph_test *test = *state;
    oph_test_reopen(test, 0, 1);
    oph_assert_ok(load(test->host));
    install(PLUGIN, "careless", 0);
    oph_assert_ok(load(test->host));
    assert_int_equal(oph_test_take_log(test, OPH_LOG_WARNING, ""), 0);
    install_helper(2);
    oph_assert_ok(load(test->host));
    oph_assert_logged(test, OPH_LOG_WARNING, "goes on with the old code");
    oph_assert_ok(expect_version(test->host, 1));
}

static uint64_t find_careless(void *user_data, const char *domain, char *path, uint64_t capacity) {
    (void)user_data;
    int length = snprintf(path, capacity, "%s", cells_path("careless").text);
    if (strcmp(domain, "too_long") == 0) return capacity;
    return strcmp(domain, "careless") == 0 ? (uint64_t)length : 0;
}

static void the_embedder_finds_a_plugin_that_no_folder_has(void **state) {
    oph_host_options options = ((oph_test *)*state)->options;
    options.flags &= ~(uint64_t)OPH_HOST_NO_SEARCH;
    options.find_plugin = find_careless;
    oph_host *host = NULL;
    oph_assert_ok(oph_host_create(&options, &host));
    oph_assert_error(oph_host_load_plugin(host, "absent", NULL), OPH_NOT_FOUND, "no plugin for");
    oph_assert_error(oph_host_load_plugin(host, "too_long", NULL), OPH_NOT_FOUND, "no plugin for");
    oph_assert_ok(expect_version(host, 1));
    oph_host_release(host);
}

#define loading_test(function) cmocka_unit_test_setup_teardown(function, setup, cells_teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        loading_test(each_generation_has_its_own_symbols_and_library),
        loading_test(each_allocation_can_fail),
        loading_test(the_embedder_finds_a_plugin_that_no_folder_has),
        loading_test(a_host_that_does_not_reload_warns_of_a_replaced_file),
        loading_test(the_floating_point_environment_stays_the_embedders),
        loading_test(with_no_copy_a_stale_library_is_named_until_the_plugin_is_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
