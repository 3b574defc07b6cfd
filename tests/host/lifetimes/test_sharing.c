/* Threads that race to load shared resources, with creators that are slow, fail or load others. */
#include <semaphore.h>
#include <unistd.h>

#include <ophost/testing.h>

enum { THREADS = 16, HANG_SECONDS = 60 };

/* What the creator does. Each test sets it before it starts any thread. */
static struct {
    _Atomic int calls;
    _Atomic int failures_left;
    _Atomic int racers_started;
    int racers;            /* a creator waits until so many have started */
    sem_t entered, resume; /* the creator of "slow" posts one, and waits for the other */
} script;

static void destroy_link(oph_call *call, void *instance) {
    oph_release(call, *(oph_resource **)instance);
    oph_free(call, instance);
}

static oph_code load_next(oph_call *call, const char *chain, oph_resource **out_next) {
    size_t length = strcspn(chain, " ");
    const char *rest = chain + length + (chain[length] == ' ');
    const oph_string texts[] = {{chain, (int64_t)length}, {rest, (int64_t)strlen(rest)}};
    const oph_attribute name = {sizeof name, "shared_name", OPH_ATTRIBUTE_STRING, 1,
                                .strings = texts};
    const oph_attribute needs = {sizeof needs, "needs", OPH_ATTRIBUTE_STRING, 1,
                                 .strings = texts + 1};
    return oph_load_resource(call, "links.Load", (const oph_attribute *[]){&name, &needs}, 2,
                             out_next);
}

/* A link holds the next, if `needs` lists the names of more. */
static oph_code load_link(oph_call *call) {
    script.calls++;
    while (script.racers_started < script.racers) usleep(100);
    if (script.racers) usleep(2000); /* for the others to reach the container */
    if (strcmp(oph_string_attribute(call, 2), "slow") == 0) {
        sem_post(&script.entered);
        sem_wait(&script.resume);
    }
    if (script.failures_left-- > 0) return oph_fail(call, OPH_IO_ERROR, "the disk is away");
    oph_resource **link = oph_allocate(call, sizeof *link);
    if (!link) return OPH_OUT_OF_MEMORY;
    *link = NULL;
    const char *needs = oph_string_attribute(call, 0);
    oph_code code = needs[0] ? load_next(call, needs, link) : OPH_OK;
    if (code == OPH_OK) return oph_output_resource(call, 0, link);
    oph_free(call, link);
    return code;
}

static int setup(void **state) {
    static const oph_op load = {sizeof load,
                                "Load<needs: string = \"\", container: string = \"\", "
                                "shared_name: string = \"\">() -> (link: resource<links.Link>)",
                                .compute = load_link};
    static const oph_resource_type type = {sizeof type, "links.Link", .destroy = destroy_link};
    const oph_plugin plugin = {sizeof plugin, "links", (const oph_op *[]){&load, NULL},
                               .resource_types = (const oph_resource_type *[]){&type, NULL}};
    script.calls = script.failures_left = script.racers_started = script.racers = 0;
    sem_init(&script.entered, 0, 0);
    sem_init(&script.resume, 0, 0);
    alarm(HANG_SECONDS);
    if (oph_test_setup(state) != 0) return -1;
    oph_assert_ok(oph_host_register_plugin(((oph_test *)*state)->host, "links", &plugin, NULL));
    return 0;
}

struct racer {
    oph_host *host;
    const char *name, *needs;
    pthread_t thread;
    oph_error *error;
    oph_value *handle;
};

static void *fetch(void *context) {
    struct racer *racer = context;
    char text[256];
    (void)snprintf(text, sizeof text,
                   "<ir_version: 10, opset_import: [\"links\" : 1]> model () => (int64 link) {"
                   "link = links.Load<shared_name = \"%s\", needs = \"%s\">() }",
                   racer->name, racer->needs);
    oph_session *session = NULL;
    script.racers_started++;
    racer->error = oph_test_create_session(racer->host, text, &session);
    if (!racer->error)
        racer->error = oph_session_run(session, NULL, NULL, 0, NULL, &racer->handle, 1);
    oph_session_release(session);
    return NULL;
}

/* Even and odd racers ask for the two (name, needs) pairs. */
static void race(oph_test *test, struct racer *racers, const char *const requests[2][2]) {
    script.racers = THREADS;
    for (int i = 0; i < THREADS; i++) {
        racers[i] = (struct racer){test->host, requests[i % 2][0], .needs = requests[i % 2][1]};
        assert_int_equal(pthread_create(&racers[i].thread, NULL, fetch, &racers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(racers[i].thread, NULL);
}

/* Releases all that the racers got, and counts the errors, which must contain `message`. */
static int count_errors(struct racer *racers, oph_code code, const char *message) {
    int errors = 0;
    for (int i = 0; i < THREADS; i++) {
        errors += racers[i].error != NULL;
        if (racers[i].error) oph_assert_error(racers[i].error, code, message);
        oph_value_release(racers[i].handle);
    }
    return errors;
}

static void sixteen_threads_create_one_resource(void **state) {
    oph_test *test = *state;
    struct racer racers[THREADS];
    race(test, racers, (const char *const[2][2]){{"a", ""}, {"a", ""}});
    for (int i = 0; i < THREADS; i++) {
        oph_assert_ok(racers[i].error);
        oph_assert_tensor_equal(oph_value_tensor(racers[i].handle),
                                oph_value_tensor(racers[0].handle));
    }
    assert_int_equal(count_errors(racers, OPH_OK, ""), 0);
    assert_int_equal(script.calls, 1);
    oph_assert_live(test, 1);
}

static void after_a_creator_fails_a_waiter_takes_over(void **state) {
    oph_test *test = *state;
    struct racer racers[THREADS];
    script.failures_left = 3;
    race(test, racers, (const char *const[2][2]){{"a", ""}, {"a", ""}});
    assert_int_equal(count_errors(racers, OPH_IO_ERROR, "the disk is away"), 3);
    assert_int_equal(script.calls, 4);
    oph_assert_live(test, 1);
}

static void a_creator_may_load_a_resource_that_others_race_for(void **state) {
    oph_test *test = *state;
    struct racer racers[THREADS];
    race(test, racers, (const char *const[2][2]){{"a", "b c"}, {"b", "c"}});
    assert_int_equal(count_errors(racers, OPH_OK, ""), 0);
    assert_int_equal(script.calls, 3);
    oph_assert_live(test, 3);
    oph_host_clear_container(test->host, "");
    oph_assert_destroyed(test, 3);
}

static void creators_that_need_each_other_fail_and_do_not_wait(void **state) {
    oph_test *test = *state;
    struct racer racers[THREADS];
    race(test, racers, (const char *const[2][2]){{"a", "b a"}, {"b", "a b"}});
    assert_int_equal(count_errors(racers, OPH_INVALID_ARGUMENT, "cycle"), THREADS);
    oph_assert_live(test, 0);
}

static void a_slow_creator_holds_up_nothing_else(void **state) {
    oph_test *test = *state;
    struct racer slow = {test->host, "slow", .needs = ""}, quick = {test->host, "a", .needs = ""};
    assert_int_equal(pthread_create(&slow.thread, NULL, fetch, &slow), 0);
    sem_wait(&script.entered);
    fetch(&quick);
    oph_value_release(quick.handle);
    oph_host_clear_container(test->host, "");
    oph_ledger_info counts = oph_test_counts(test);
    sem_post(&script.resume);
    pthread_join(slow.thread, NULL);
    oph_value_release(slow.handle);
    oph_assert_ok(quick.error);
    oph_assert_ok(slow.error);
    assert_int_equal(counts.destroyed_count, 1);
    oph_assert_live(test, 1);
}

static void a_session_with_its_own_containers_shares_only_within_itself(void **state) {
    oph_test *test = *state;
    static const char text[] =
        "<ir_version: 10, opset_import: [\"links\" : 1]> model () => (int64 a, int64 b) {"
        "a = links.Load<shared_name = \"a\", needs = \"b\">()"
        "b = links.Load<shared_name = \"b\">() }";
    const oph_session_options own = {.size = sizeof own, .flags = OPH_SESSION_OWN_CONTAINERS};
    oph_graph *graph = NULL;
    oph_session *sessions[3];
    oph_assert_ok(
        oph_graph_parse(test->host, text, strlen(text), OPH_FORMAT_ONNX_TEXT, NULL, &graph));
    for (int i = 0; i < 3; i++)
        oph_assert_ok(oph_session_create(graph, i ? &own : NULL, &sessions[i]));
    oph_graph_release(graph);
    oph_assert_live(test, 6);

    oph_host_clear_container(test->host, "");
    oph_value *links[2];
    oph_assert_ok(oph_session_run(sessions[1], NULL, NULL, 0, NULL, links, 2));
    for (int i = 0; i < 2; i++) oph_value_release(links[i]);
    assert_int_equal(script.calls, 6);
    for (int i = 0; i < 3; i++) {
        oph_session_release(sessions[i]);
        oph_assert_live(test, 4 - 2 * i);
    }
}

#define sharing_test(function) cmocka_unit_test_setup_teardown(function, setup, oph_test_teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        sharing_test(sixteen_threads_create_one_resource),
        sharing_test(after_a_creator_fails_a_waiter_takes_over),
        sharing_test(a_creator_may_load_a_resource_that_others_race_for),
        sharing_test(creators_that_need_each_other_fail_and_do_not_wait),
        sharing_test(a_slow_creator_holds_up_nothing_else),
        sharing_test(a_session_with_its_own_containers_shares_only_within_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
