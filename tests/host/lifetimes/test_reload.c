/* Unloading and reloading plugins, and what becomes of their files, sessions and resources. */
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cells.h"

static void load(oph_test *test, int64_t generation, int64_t layout) {
    oph_assert_ok(cells_load(test->host, "cells", generation, layout, NULL));
}

static oph_error *load_file(oph_test *test) {
    return oph_host_load_plugin(test->host, cells_path("cells").text, NULL);
}

static oph_session *new_session(oph_test *test, enum source source) {
    oph_session *session = NULL;
    oph_assert_ok(cells_create_session(test->host, source, &session));
    return session;
}

/* The session runs the code of one generation, on a cell that another may have made. */
static void assert_reads(oph_session *session, int64_t code, int64_t maker) {
    struct reading reading;
    oph_assert_ok(cells_run(session, NULL, &reading, NULL));
    assert_int_equal(reading.code, code);
    assert_int_equal(reading.maker, maker);
}

static void assert_new_session_reads(oph_test *test, enum source source, int64_t code,
                                     int64_t maker) {
    oph_session *session = new_session(test, source);
    assert_reads(session, code, maker);
    oph_session_release(session);
}

static void old_sessions_keep_the_old_code_until_they_go(void **state) {
    oph_test *test = *state;
    load(test, 1, 1);
    int mappings = count_mappings(cells_folder);
    oph_session *old = new_session(test, SOURCE_PRIVATE);
    load(test, 2, 1);
    assert_new_session_reads(test, SOURCE_PRIVATE, 2, 2);
    assert_reads(old, 1, 1);
    oph_assert_libraries(test, 2);
    assert_int_equal(count_mappings(cells_folder), 2 * mappings);

    oph_session_release(old);
    oph_assert_libraries(test, 1);
    assert_int_equal(count_mappings(cells_folder), mappings);
    assert_int_equal(count_entries(cells_folder), 2);
}

static void an_unchanged_file_is_not_loaded_again(void **state) {
    oph_test *test = *state;
    oph_library *first = NULL, *second = NULL;
    oph_assert_ok(cells_load(test->host, "cells", 1, 1, &first));
    oph_assert_ok(cells_load(test->host, "cells", 1, 1, &second));
    assert_ptr_equal(first, second);
    oph_library_release(first);
    oph_library_release(second);
}

static void unloading_takes_ops_from_new_sessions_only(void **state) {
    oph_test *test = *state;
    oph_library *library = NULL;
    oph_assert_ok(cells_load(test->host, "cells", 1, 1, &library));
    oph_session *old = new_session(test, SOURCE_FRESH), *refused = NULL;
    oph_assert_ok(oph_host_unload_plugin(test->host, library));
    oph_assert_ok(oph_host_unload_plugin(test->host, library));
    oph_library_release(library);
    oph_assert_error(cells_create_session(test->host, SOURCE_FRESH, &refused), OPH_NOT_FOUND,
                     "cells");

    struct reading reading;
    oph_value *cell = NULL;
    oph_assert_ok(cells_run(old, NULL, &reading, &cell));
    oph_session_release(old);
    oph_assert_libraries(test, 1); /* for the handle's destructor */
    oph_value_release(cell);
    oph_assert_libraries(test, 0);
    assert_int_equal(count_mappings(cells_folder), 0);
}

static void a_shared_resource_survives_a_reload_with_the_same_layout(void **state) {
    oph_test *test = *state;
    load(test, 1, 1);
    assert_new_session_reads(test, SOURCE_SHARED, 1, 1);
    load(test, 2, 1);
    oph_session *session = new_session(test, SOURCE_SHARED);
    assert_reads(session, 2, 1);
    oph_assert_live(test, 1);
    oph_assert_libraries(test, 2);

    oph_host_clear_container(test->host, "");
    oph_assert_destroyed(test, 1);
    oph_assert_libraries(test, 1);
    assert_reads(session, 2, 2);
    oph_session_release(session);
}

static void a_new_layout_gets_its_own_resource_under_the_same_name(void **state) {
    oph_test *test = *state;
    load(test, 1, 1);
    oph_session *old = new_session(test, SOURCE_SHARED);
    load(test, 2, 2);
    assert_new_session_reads(test, SOURCE_SHARED, 2, 2);
    oph_assert_live(test, 2);

    struct reading reading;
    oph_value *cell = NULL;
    oph_assert_ok(cells_run(old, NULL, &reading, &cell));
    assert_int_equal(reading.maker, 1);
    oph_session *reader = new_session(test, SOURCE_INPUT);
    oph_assert_error(cells_run(reader, cell, &reading, NULL), OPH_INVALID_ARGUMENT, "version");
    oph_value_release(cell);
    oph_session_release(reader);
    oph_session_release(old);
}

static void overwriting_or_deleting_the_file_does_no_harm(void **state) {
    oph_test *test = *state;
    load(test, 1, 1);
    oph_session *session = new_session(test, SOURCE_FRESH);
    cells_write("cells", 2, 1, 0);
    assert_reads(session, 1, 1);
    cells_write("cells", 2, 1, 1);
    assert_reads(session, 1, 1);
    assert_int_equal(unlink(cells_path("cells").text), 0);
    assert_reads(session, 1, 1);
    assert_new_session_reads(test, SOURCE_PRIVATE, 1, 1);
    oph_session_release(session);
}

static void assert_reload_fails(oph_test *test, oph_code code) {
    int64_t bytes = test->live_bytes;
    int mappings = count_mappings(cells_folder), files = count_entries(cells_folder);
    oph_assert_error(load_file(test), code, "cells.so");
    assert_int_equal(test->live_bytes, bytes);
    assert_int_equal(count_mappings(cells_folder), mappings);
    assert_int_equal(count_entries(cells_folder), files);
    assert_new_session_reads(test, SOURCE_SHARED, 1, 1);
}

static void a_reload_that_fails_changes_nothing(void **state) {
    oph_test *test = *state;
    load(test, 1, 1);
    oph_assert_ok(cells_load(test->host, "other", 1, 1, NULL));
    assert_new_session_reads(test, SOURCE_SHARED, 1, 1);
    cells_write("cells", 2, 1, 5000); /* as if the linker were still writing */
    assert_reload_fails(test, OPH_BAD_FILE);
    cells_write("cells", -1, 1, 0);
    assert_reload_fails(test, OPH_INVALID_ARGUMENT);
    cells_write("other", 2, 1, 0); /* its ops clash with those of the other plugin */
    assert_int_equal(rename(cells_path("other").text, cells_path("cells").text), 0);
    assert_reload_fails(test, OPH_ALREADY_EXISTS);
    assert_int_equal(unlink(cells_path("cells").text), 0);
    assert_reload_fails(test, OPH_NOT_FOUND);

    oph_library *library = NULL;
    oph_assert_ok(cells_load(test->host, "cells", 2, 1, &library));
    assert_int_equal(oph_library_describe(library)->generation, 2);
    oph_library_release(library);
}

/* Root writes anywhere, so for this one load the thread gives up its rights over files. */
static void load_from_read_only_folder(oph_test *test, int64_t generation) {
    enum { NOBODY = 65534 };
    unlink(cells_path("cells").text); /* such a file is replaced, never overwritten */
    cells_write("cells", generation, 1, 0);
    assert_int_equal(chmod(cells_path("cells").text, 0644), 0);
    assert_int_equal(chmod(cells_folder, 0555), 0);
    if (geteuid() == 0) setfsuid(NOBODY);
    oph_error *error = load_file(test);
    setfsuid(geteuid());
    prctl(PR_SET_DUMPABLE, 1);
    assert_int_equal(chmod(cells_folder, 0700), 0);
    oph_assert_ok(error);
    assert_int_equal(count_entries(cells_folder), 1);
}

static void a_plugin_in_a_read_only_folder_reloads_without_a_copy(void **state) {
    oph_test *test = *state;
    oph_session *sessions[3];
    for (int i = 0; i < 3; i++) {
        load_from_read_only_folder(test, i + 1);
        sessions[i] = new_session(test, SOURCE_PRIVATE);
    }
    for (int i = 0; i < 3; i++) {
        assert_reads(sessions[i], i + 1, i + 1);
        oph_session_release(sessions[i]);
    }
}

static void copies_of_dead_processes_are_swept_and_others_are_not(void **state) {
    oph_test *test = *state;
    cells_write("cells", 1, 1, 0);
    pid_t child = fork();
    if (child == 0) _exit(load_file(test) ? EXIT_FAILURE : EXIT_SUCCESS);
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_int_equal(count_entries(cells_folder), 2);

    oph_assert_ok(load_file(test));
    assert_int_equal(count_entries(cells_folder), 2);
    oph_host *second = NULL;
    oph_assert_ok(oph_host_create(&test->options, &second));
    oph_assert_ok(oph_host_load_plugin(second, cells_path("cells").text, NULL));
    assert_int_equal(count_entries(cells_folder), 3);
    oph_host_release(second);
}

static void a_closed_host_reports_what_is_held_and_its_sessions_go_on(void **state) {
    oph_test *test = *state;
    load(test, 1, 1);
    oph_session *session = new_session(test, SOURCE_SHARED);
    struct reading reading;
    oph_value *cell = NULL;
    oph_assert_ok(cells_run(session, NULL, &reading, &cell));
    oph_test_close(test);
    oph_assert_logged(test, OPH_LOG_WARNING, "still held by 1 handle");
    oph_value_release(cell);
    assert_int_equal(oph_test_take_log(test, OPH_LOG_DEBUG, "-cell"), 1);

    oph_assert_ok(cells_run(session, NULL, &reading, NULL));
    assert_int_equal(reading.serial, 2);
    oph_session_release(session);
    assert_int_equal(oph_test_take_log(test, OPH_LOG_DEBUG, "-cell"), 1);
}

/* All that an embedder does, from the first load to the last release. */
static oph_error *use_everything(oph_host *host, void *context) {
    (void)context;
    oph_session *sessions[SOURCE_COUNT] = {0};
    oph_value *cell = NULL;
    oph_library *library = NULL;
    oph_ledger *ledger = NULL;
    struct reading reading;
    oph_error *error = cells_load(host, "cells", 1, 1, NULL);
    for (enum source source = 0; !error && source < SOURCE_COUNT; source++)
        error = cells_create_session(host, source, &sessions[source]);
    if (!error) error = cells_run(sessions[SOURCE_FRESH], NULL, &reading, &cell);
    if (!error) error = cells_load(host, "cells", 2, 1, &library);
    oph_host_clear_container(host, "");
    for (enum source source = 0; !error && source < SOURCE_COUNT; source++)
        error = cells_run(sessions[source], source == SOURCE_INPUT ? cell : NULL, &reading, NULL);
    if (!error) error = oph_ledger_create(host, &ledger);
    if (!error) error = oph_host_unload_plugin(host, library);
    oph_ledger_release(ledger);
    oph_library_release(library);
    for (enum source source = 0; source < SOURCE_COUNT; source++)
        oph_session_release(sessions[source]);
    oph_value_release(cell);
    return error;
}

static void each_allocation_can_fail_from_creation_to_close(void **state) {
    oph_test *test = *state;
    oph_test_reopen(test, test->options.flags, 2);
    int64_t failures = oph_test_fail_each_allocation_of_host(test, use_everything, NULL);
    print_message("failed %" PRId64 " allocations in turn\n", failures);
    assert_true(failures > 30);
    assert_int_equal(oph_test_take_log(test, OPH_LOG_DEBUG, "+cell"),
                     oph_test_take_log(test, OPH_LOG_DEBUG, "-cell"));
    assert_int_equal(oph_test_take_log(test, OPH_LOG_DEBUG, "+state"),
                     oph_test_take_log(test, OPH_LOG_DEBUG, "-state"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cells_test(old_sessions_keep_the_old_code_until_they_go),
        cells_test(an_unchanged_file_is_not_loaded_again),
        cells_test(unloading_takes_ops_from_new_sessions_only),
        cells_test(a_shared_resource_survives_a_reload_with_the_same_layout),
        cells_test(a_new_layout_gets_its_own_resource_under_the_same_name),
        cells_test(overwriting_or_deleting_the_file_does_no_harm),
        cells_test(a_reload_that_fails_changes_nothing),
        cells_test(a_plugin_in_a_read_only_folder_reloads_without_a_copy),
        cells_test(copies_of_dead_processes_are_swept_and_others_are_not),
        cells_test(a_closed_host_reports_what_is_held_and_its_sessions_go_on),
        cells_test(each_allocation_can_fail_from_creation_to_close),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
