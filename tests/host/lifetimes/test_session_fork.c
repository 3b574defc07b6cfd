/* What a fork of a session shares with it, and what it has for itself. */
#include <pthread.h>

#include "tapes.h"

static oph_session *fork_of(oph_session *session) {
    oph_session *fork = NULL;
    oph_assert_ok(oph_session_fork(session, &fork));
    return fork;
}

static bool share(oph_session *a, oph_session *b, const char *name) {
    oph_value *handles[] = {fetch(a, name), fetch(b, name)};
    bool is_same = !memcmp(oph_value_tensor(handles[0])->data, oph_value_tensor(handles[1])->data,
                           sizeof(oph_resource *));
    oph_value_release(handles[0]);
    oph_value_release(handles[1]);
    return is_same;
}

static void a_fork_starts_afresh_and_outlives_its_parent(void **state) {
    oph_test *test = *state;
    oph_session *parent = oph_test_session(test, APPEND_TO(""));
    assert_appends(parent, 1, 1);
    oph_session *fork = fork_of(parent);
    assert_appends(fork, 7, 7);
    assert_appends(parent, 2, 1, 2);
    oph_assert_sessions(test, 2);
    oph_session_release(parent);
    oph_assert_live(test, 1);

    oph_test_close(test);
    oph_session *second = fork_of(fork);
    assert_appends(fork, 8, 7, 8);
    oph_session_release(fork);
    assert_appends(second, 3, 3);
    oph_session_release(second);
}

static void kernel_states_are_fresh(void **state) {
    oph_session *parent = oph_test_session(*state, MODEL "g () => (n) { n = tapes.Tally() }");
    oph_assert_run(parent, OPH_SCALAR(int64_t, 1), NULL, 0);
    oph_session *fork = fork_of(parent);
    oph_assert_run(fork, OPH_SCALAR(int64_t, 1), NULL, 0);
    oph_assert_run(parent, OPH_SCALAR(int64_t, 2), NULL, 0);
    oph_session_release(parent);
    oph_session_release(fork);
}

/* In each model `own` reaches a `mut` argument, and `read` does not. */
static void only_what_a_node_may_change_is_made_again(void **state) {
    static const char *const ways[] = {
        "all = tapes.Append(own, x) }",
        "all = local.Add(own, x) }\n<domain: \"local\", opset_import: [\"tapes\" : 1]>\n"
        "Add (t, v) => (r) { r = tapes.Append(t, v) }",
        "all = If(c) <then_branch = a () => (r) { r = tapes.Append(own, x) },"
        "             else_branch = b () => (r) { r = tapes.Read(read) }> }",
        "t = If(c) <then_branch = a () => (own) {}, else_branch = b () => (own) {}>"
        "all = tapes.Append(t, x) }",
        "t, all = Loop(x, c, own) <body = b (i, go, u) => (go, u, r) { r = tapes.Append(u, i) }> }",
    };
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        char model[1024];
        (void)snprintf(model, sizeof model,
                       MODEL "g (int64 x, bool c) => (all, seen) { own = tapes.Tape()"
                             " read = tapes.Tape()  seen = tapes.Read(read)  %s",
                       ways[i]);
        oph_session *parent = oph_test_session(*state, model), *fork = fork_of(parent);
        assert_false(share(parent, fork, "own"));
        assert_true(share(parent, fork, "read"));
        oph_assert_live(*state, 3);
        oph_session_release(parent);
        oph_session_release(fork);
    }
}

static void a_handle_that_an_op_passes_on_counts_too(void **state) {
    oph_session *parent = oph_test_session(
        *state, MODEL "g (int64 x) => (all) { tape = tapes.Tape()  note = tapes.Keep(tape)"
                      " again = tapes.Kept(note)  all = tapes.Append(again, x) }");
    oph_session *fork = fork_of(parent);
    assert_appends(parent, 1, 1);
    assert_appends(fork, 2, 2);
    oph_session_release(parent);
    oph_session_release(fork);
}

static oph_session *open_with(oph_test *test, const char *model, oph_session_options options) {
    oph_graph *graph = NULL;
    oph_session *session = NULL;
    options.size = sizeof options;
    oph_assert_ok(
        oph_graph_parse(test->host, model, strlen(model), OPH_FORMAT_ONNX_TEXT, NULL, &graph));
    oph_assert_ok(oph_session_create(graph, &options, &session));
    oph_graph_release(graph);
    return session;
}

static void a_named_resource_stays_shared_in_containers_of_the_family(void **state) {
    oph_test *test = *state;
    oph_session *parent = open_with(test, APPEND_TO("<shared_name = \"t\">"),
                                    (oph_session_options){.flags = OPH_SESSION_OWN_CONTAINERS});
    oph_session *fork = fork_of(parent);
    assert_appends(parent, 1, 1);
    oph_session_release(parent);
    assert_appends(fork, 2, 1, 2);
    oph_session_release(fork);
    oph_assert_live(test, 0);
}

static oph_error *fill_tape(oph_session *session, int count) {
    oph_error *error = NULL;
    for (int i = 0; !error && i < count; i++) error = run_error(session, i);
    return error;
}

/* One fork's buffers fit, but not those of all: the idle ones give theirs up. */
static void forks_share_the_memory_limit(void **state) {
    oph_test *test = *state;
    oph_session *parent =
        open_with(test, APPEND_TO("<limit = 1000>"), (oph_session_options){.memory_limit = 6000});
    oph_session *forks[8];
    for (int i = 0; i < 8; i++) oph_assert_ok(fill_tape(forks[i] = fork_of(parent), 100));
    oph_runner *busy = NULL;
    oph_assert_ok(oph_runner_create(forks[0], NULL, &busy));
    oph_assert_ok(oph_runner_bind_input(busy, 0, OPH_SCALAR(int64_t, 0)));
    oph_assert_ok(oph_runner_run(busy));
    oph_assert_error(fill_tape(forks[1], 60), OPH_LIMIT_EXCEEDED, "memory limit");
    oph_runner_release(busy);
    oph_assert_ok(fill_tape(forks[2], 60));
    for (int i = 0; i < 8; i++) oph_session_release(forks[i]);
    oph_session_release(parent);
}

static void cancel_other(void *other, const oph_step_info *step) {
    (void)step;
    oph_session_cancel(other);
}

static void cancelling_one_leaves_the_others_running(void **state) {
    oph_session *parent = oph_test_session(*state, APPEND_TO("")), *fork = fork_of(parent);
    oph_session *const cancelled[] = {parent, fork};
    for (int i = 0; i < 2; i++) {
        oph_runner *runner = NULL;
        const oph_runner_options options = {
            .size = sizeof options, .observe = cancel_other, .user_data = cancelled[i]};
        oph_assert_ok(oph_runner_create(fork, &options, &runner));
        oph_assert_ok(oph_runner_bind_input(runner, 0, OPH_SCALAR(int64_t, 0)));
        oph_error *error = oph_runner_run(runner);
        assert_int_equal(oph_error_code(error), i ? OPH_CANCELLED : OPH_OK);
        oph_error_release(error);
        oph_runner_release(runner);
    }
    oph_session_release(parent);
    oph_session_release(fork);
}

static void a_fork_of_a_session_that_lost_its_state_is_fresh(void **state) {
    oph_session *parent = oph_test_session(*state, APPEND_TO(""));
    assert_appends(parent, 1, 1);
    crash_worker(*state);
    oph_session *fork = fork_of(parent);
    assert_appends(fork, 2, 2);
    oph_assert_error(run_error(parent, 3), OPH_STATE_LOST, "died");
    oph_session_release(parent);
    oph_session_release(fork);
}

static oph_error *fork_and_run(oph_host *host, void *parent) {
    (void)host;
    oph_session *fork = NULL;
    oph_error *error = oph_session_fork(parent, &fork);
    if (!error) error = run_error(fork, 1);
    oph_session_release(fork);
    return error;
}

static void any_allocation_of_a_fork_may_fail(void **state) {
    oph_session *parent = oph_test_session(*state, APPEND_TO(""));
    assert_true(oph_test_fail_each_allocation(*state, fork_and_run, parent) > 3);
    assert_appends(parent, 1, 1);
    oph_session_release(parent);
}

static void *fork_often(void *parent) {
    oph_error *error = NULL;
    for (int i = 0; !error && i < 200; i++) error = fork_and_run(NULL, parent);
    return error;
}

static void threads_fork_one_session_at_once(void **state) {
    oph_session *parent = oph_test_session(*state, APPEND_TO("<limit = 1>"));
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, fork_often, parent);
    for (int i = 0; i < 4; i++) {
        void *error = NULL;
        pthread_join(threads[i], &error);
        oph_assert_ok(error);
    }
    oph_assert_live(*state, 1);
    oph_session_release(parent);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        BOTH_WAYS(a_fork_starts_afresh_and_outlives_its_parent),
        BOTH_WAYS(kernel_states_are_fresh),
        IN_PROCESS(only_what_a_node_may_change_is_made_again),
        BOTH_WAYS(a_handle_that_an_op_passes_on_counts_too),
        IN_PROCESS(a_named_resource_stays_shared_in_containers_of_the_family),
        IN_PROCESS(forks_share_the_memory_limit),
        IN_PROCESS(cancelling_one_leaves_the_others_running),
        ISOLATED(a_fork_of_a_session_that_lost_its_state_is_fresh),
        IN_PROCESS(any_allocation_of_a_fork_may_fail),
        IN_PROCESS(threads_fork_one_session_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
