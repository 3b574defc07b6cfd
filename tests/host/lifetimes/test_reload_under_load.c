/* A thousand reloads while four threads create and run sessions. */
#include <semaphore.h>

#include "cells.h"

enum { THREADS = 4, WARM_UP_RELOADS = 100, RELOADS = 1000, RELOADS_PER_LAYOUT = 70 };

/* A sanitizer replaces malloc, and mallinfo2 then sees nothing. */
size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

struct load {
    oph_host *host;
    _Atomic int64_t loaded; /* the newest generation that is surely in; the next may be too */
    _Atomic bool stopping;
    sem_t tickets, finished; /* pace the threads, so that sessions overlap every reload */
};

static int64_t layout_of(int64_t generation) {
    return 1 + generation / RELOADS_PER_LAYOUT;
}

static void use_one_session(struct load *load, enum source source) {
    int64_t oldest = load->loaded;
    oph_session *session = NULL;
    require_ok(cells_create_session(load->host, source, &session));
    int64_t newest = load->loaded + 1, code = 0;
    for (int run = 0; run < 3; run++) {
        struct reading reading;
        require_ok(cells_run(session, NULL, &reading, NULL));
        if (run == 0) code = reading.code;
        bool right_cell = source == SOURCE_SHARED ? layout_of(reading.maker) == layout_of(code)
                                                  : reading.maker == code;
        require(reading.code == code && code >= oldest && code <= newest && right_cell,
                "code %" PRId64 " read a cell of %" PRId64 ", between generations %" PRId64
                " and %" PRId64,
                reading.code, reading.maker, oldest, newest);
    }
    oph_session_release(session);
}

static void *use_sessions(void *context) {
    struct load *load = context;
    while (sem_wait(&load->tickets) == 0 && !load->stopping) {
        for (enum source source = 0; source < SOURCE_INPUT; source++) use_one_session(load, source);
        sem_post(&load->finished);
    }
    return NULL;
}

static void reload_under_load(oph_test *test, struct load *load, int reloads) {
    pthread_t threads[THREADS];
    load->stopping = false;
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, use_sessions, load), 0);
    for (int reload = 0; reload < reloads; reload++) {
        int64_t next = load->loaded + 1;
        cells_write("cells", next, layout_of(next), 0);
        for (int i = 0; i < THREADS; i++) sem_post(&load->tickets);
        require_ok(oph_host_load_plugin(test->host, cells_path("cells").text, NULL));
        load->loaded = next;
        if (next % 50 == 0) oph_host_clear_container(test->host, "");
        for (int i = 0; i < THREADS; i++) sem_wait(&load->finished);
        /* The newest, and the makers of the shared cells of two layouts. */
        require(oph_test_counts(test).library_count <= 3, "old generations are piling up");
        oph_test_take_log(test, OPH_LOG_DEBUG, "");
    }
    load->stopping = true;
    for (int i = 0; i < THREADS; i++) sem_post(&load->tickets);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    oph_host_clear_container(test->host, "");
    oph_test_take_log(test, OPH_LOG_DEBUG, "");
}

struct footprint {
    int64_t host_bytes, malloc_bytes;
    int mappings, plugin_mappings, open_files, files;
};

static struct footprint measure(oph_test *test) {
    struct footprint now = {.host_bytes = test->live_bytes,
                            .mappings = count_mappings(""),
                            .plugin_mappings = count_mappings(cells_folder),
                            .open_files = count_entries("/proc/self/fd"),
                            .files = count_entries(cells_folder)};
    now.malloc_bytes = __sanitizer_get_current_allocated_bytes
                           ? (int64_t)__sanitizer_get_current_allocated_bytes()
                           : (int64_t)(mallinfo2().uordblks + mallinfo2().hblkhd);
    print_message("%" PRId64 " bytes from the host, %" PRId64 " from malloc, %d mappings, %d open "
                  "files\n",
                  now.host_bytes, now.malloc_bytes, now.mappings, now.open_files);
    return now;
}

static void no_run_fails_and_nothing_grows(void **state) {
    oph_test *test = *state;
    struct load load = {test->host, .loaded = 1};
    sem_init(&load.tickets, 0, 0);
    sem_init(&load.finished, 0, 0);
    oph_assert_ok(cells_load(test->host, "cells", 1, layout_of(1), NULL));
    reload_under_load(test, &load, WARM_UP_RELOADS);
    measure(test); /* printing takes a buffer */
    struct footprint before = measure(test);
    reload_under_load(test, &load, RELOADS);
    struct footprint after = measure(test);

    oph_assert_libraries(test, 1);
    oph_assert_live(test, 0);
    assert_int_equal(after.host_bytes, before.host_bytes);
    assert_int_equal(after.plugin_mappings, before.plugin_mappings);
    assert_int_equal(after.open_files, before.open_files);
    assert_int_equal(after.files, before.files);
    /* libc's caches move a little. A leak is at least a mapping, or 32 bytes, for each reload. */
    assert_true(after.mappings - before.mappings < RELOADS / 10);
    assert_true(after.malloc_bytes - before.malloc_bytes < RELOADS * 24);
}

int main(void) {
    const struct CMUnitTest tests[] = {cells_test(no_run_fails_and_nothing_grows)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
