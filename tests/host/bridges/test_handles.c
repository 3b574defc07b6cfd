/* The bridges' common part from many threads, as a framework uses it: nodes and ids. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "common/bridge.h"

enum { THREADS = 8, ROUNDS = 400, SERIAL = 2 };

static bridge_node *fresh, *reader, *loader;
static _Atomic int64_t faults, readings, releases;
static int64_t issued[THREADS * ROUNDS];

/* Only the main thread may use cmocka's assertions. */
static void expect(bool condition) {
    faults += !condition;
}

static bool is_fine(bridge_error *error) {
    if (error) print_error("%s\n", error->message);
    expect(!error);
    oph_bridge_error_release(error);
    return !error;
}

static bridge_node *create_node(const char *name, uint64_t flags, const oph_attribute *attribute) {
    const bridge_plugin *plugin = NULL;
    if (!is_fine(oph_bridge_load_plugin(CELL_PLUGIN, NULL, &plugin))) abort();
    const bridge_op *op = plugin->ops;
    while (strcmp(op->info->name, name) != 0) op++;
    const bridge_node_spec spec = {.op = op,
                                   .input_count = op->info->input_count,
                                   .output_count = 1,
                                   .attributes = &attribute,
                                   .attribute_count = attribute != NULL,
                                   .threads = 1,
                                   .flags = flags};
    bridge_node *node = NULL;
    if (!is_fine(oph_bridge_node_create(&spec, &node))) abort();
    return node;
}

static void *give_context(void *context, int64_t position, const oph_tensor *like) {
    (void)position, (void)like;
    return context;
}

static int64_t issue(bridge_node *node) {
    int64_t id = 0;
    is_fine(oph_bridge_node_run(node, NULL,
                                &(bridge_outputs){.allocate = give_context, .context = &id}));
    return id;
}

/* The serial number of the cell behind an id, or zero if the id is stale. */
static int64_t read_serial(int64_t id) {
    int64_t reading[3] = {0};
    const oph_tensor input = {.data = &id, .device_type = OPH_DEVICE_CPU, .dtype = OPH_INT64};
    bridge_error *error = oph_bridge_node_run(
        reader, &input, &(bridge_outputs){.allocate = give_context, .context = reading});
    expect(error ? strstr(error->message, "is stale") != NULL : reading[SERIAL] > 0);
    oph_bridge_error_release(error);
    readings += !error;
    return error ? 0 : reading[SERIAL];
}

static void on_all_threads(void *(*work)(void *own_ids)) {
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, &issued[i * ROUNDS]), 0);
    for (size_t i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    assert_int_equal(faults, 0);
}

static int64_t live_resources(void) {
    oph_ledger *ledger = NULL;
    assert_null(oph_ledger_create(oph_bridge_host(), &ledger));
    int64_t count = oph_ledger_describe(ledger)->resource_count;
    oph_ledger_release(ledger);
    return count;
}

/* ---- The tests ---- */

static void *issue_and_read(void *own_ids) {
    for (int64_t *id = own_ids, last = 0; id < (int64_t *)own_ids + ROUNDS; id++) {
        int64_t serial = read_serial(*id = issue(fresh));
        expect(serial > last);
        last = serial;
    }
    return NULL;
}

static void *read_and_release_every_id(void *unused) {
    (void)unused;
    for (size_t i = 0; i < sizeof issued / sizeof *issued; i++) {
        (void)read_serial(issued[i]);
        releases += oph_bridge_release_handle(issued[i]);
        expect(!read_serial(issued[i]));
    }
    return NULL;
}

static void each_id_is_its_own_and_ends_once(void **state) {
    (void)state;
    on_all_threads(issue_and_read);
    assert_int_equal(live_resources(), THREADS * ROUNDS + 1); /* and the loader's */
    on_all_threads(read_and_release_every_id);
    assert_int_equal(releases, THREADS * ROUNDS);
    assert_int_equal(live_resources(), 1);
}

static void *load_while_others_clear(void *unused) {
    (void)unused;
    for (int round = 1; round <= ROUNDS; round++) {
        (void)read_serial(issue(loader));
        if (round % 7 == 0) oph_bridge_clear_container("");
        if (round % 31 == 0) oph_bridge_release_all_handles();
    }
    return NULL;
}

static void a_loading_node_loads_again_after_each_clear(void **state) {
    (void)state;
    int64_t first = read_serial(issue(loader));
    readings = 0;
    on_all_threads(load_while_others_clear);
    assert_true(readings > 0);
    assert_true(read_serial(issue(loader)) > first);
    assert_int_equal(issue(loader), issue(loader));
}

static void *outlive_nodes(void *unused) {
    (void)unused;
    for (int round = 0; round < ROUNDS / 4; round++) {
        bridge_node *node = create_node(round % 2 ? "Fresh" : "Load", 0, NULL);
        int64_t id = issue(node);
        expect(read_serial(id));
        oph_bridge_node_release(node);
        expect(!read_serial(id));
    }
    return NULL;
}

static void a_node_ends_its_own_ids_and_no_others(void **state) {
    (void)state;
    on_all_threads(outlive_nodes);
    assert_int_equal(live_resources(), 1);
}

static int set_up(void **state) {
    (void)state;
    const oph_attribute shared = {.size = sizeof shared,
                                  .name = "shared_name",
                                  .kind = OPH_ATTRIBUTE_STRING,
                                  .count = 1,
                                  .strings = &(oph_string){"cell", 4}};
    fresh = create_node("Fresh", BRIDGE_CALLER_ENDS_IDS, NULL);
    reader = create_node("Read", 0, NULL);
    loader = create_node("Load", 0, &shared);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    oph_bridge_node_release(fresh);
    oph_bridge_node_release(reader);
    oph_bridge_node_release(loader);
    oph_bridge_clear_container("");
    return faults || live_resources();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(each_id_is_its_own_and_ends_once, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_loading_node_loads_again_after_each_clear, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_node_ends_its_own_ids_and_no_others, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
