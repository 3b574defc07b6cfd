/* Watch points, and reading .npy files in parts. */
#include <unistd.h>

#include "../core/ops.h"

enum { MOST_POINTS = 32 };

/* What a run reported. */
struct seen {
    oph_host *host;
    int count;
    char lines[MOST_POINTS][128]; /* "name kind node body" */
    oph_value *values[MOST_POINTS];
};

static void keep(void *user_data, const oph_watch_point *point) {
    struct seen *seen = user_data;
    assert_true(seen->count < MOST_POINTS);
    (void)snprintf(seen->lines[seen->count], sizeof *seen->lines, "%s %s %s %s", point->name,
                   point->kind, point->node ? point->node : "-", point->body ? point->body : "-");
    oph_assert_ok(oph_value_copy(seen->host, point->tensor, NULL, &seen->values[seen->count++]));
}

static void forget(struct seen *seen) {
    while (seen->count) oph_value_release(seen->values[--seen->count]);
}

static void assert_seen(const struct seen *seen, const char *line, const oph_tensor *expected) {
    for (int i = 0; i < seen->count; i++) {
        if (strcmp(seen->lines[i], line) != 0) continue;
        oph_assert_tensor_equal(oph_value_tensor(seen->values[i]), expected);
        return;
    }
    for (int i = 0; i < seen->count; i++) print_error("seen: %s\n", seen->lines[i]);
    fail_msg("\"%s\" was not reported", line);
}

/* Watches one pattern, or everything for NULL. */
static oph_error *create_runner(oph_session *session, const char *pattern, struct seen *seen,
                                oph_runner **out_runner) {
    const oph_watch_options watch = {sizeof watch, &pattern, pattern != NULL, NULL, keep, seen};
    return oph_runner_create_watched(session, NULL, &watch, out_runner);
}

static struct seen watch_run(oph_test *test, const char *text, const char *pattern,
                             const oph_tensor *input) {
    struct seen seen = {.host = test->host};
    oph_session *session = oph_test_session(test, text);
    oph_runner *runner = NULL;
    oph_assert_ok(create_runner(session, pattern, &seen, &runner));
    oph_session_release(session);
    oph_assert_ok(oph_runner_bind_input(runner, 0, input));
    oph_assert_ok(oph_runner_run(runner));
    oph_runner_release(runner);
    return seen;
}

static const char plain[] =
    MODEL "g (float[N] x, float unused, float fallback) => (y) <float[2] w = {2, 4}, float "
          "fallback = {7}> {"
          "  folded = test.Halve(w)  y = test.Add(x, folded)  dead = test.Halve(y)"
          "  kept, count = test.Positives(x)  handle = test.New() }";

static void every_named_value_is_reported_even_if_folded_or_not_needed(void **state) {
    struct seen seen = watch_run(*state, plain, NULL, OPH_VECTOR(float, -3, 6));
    assert_seen(&seen, "x input - -", OPH_VECTOR(float, -3, 6));
    assert_seen(&seen, "fallback input - -", OPH_SCALAR(float, 7));
    assert_seen(&seen, "w constant folded -", OPH_VECTOR(float, 2, 4));
    assert_seen(&seen, "folded computed folded -", OPH_VECTOR(float, 1, 2));
    assert_seen(&seen, "y computed y -", OPH_VECTOR(float, -2, 8));
    assert_seen(&seen, "dead computed dead -", OPH_VECTOR(float, -1, 4));
    assert_seen(&seen, "kept computed kept -", OPH_VECTOR(float, 6));
    assert_seen(&seen, "count computed kept -", OPH_SCALAR(int64_t, 1));
    assert_int_equal(seen.count, 8);
    forget(&seen);
}

static void a_pattern_chooses_what_is_reported_and_computed(void **state) {
    struct seen seen = watch_run(*state, plain, "[xy]", OPH_VECTOR(float, -3, 6));
    assert_int_equal(seen.count, 2);
    assert_int_equal(test_counts.halves, 1); /* the folded one */
    forget(&seen);

    oph_session *session = oph_test_session(*state, plain);
    oph_runner *runner = NULL;
    oph_assert_error(create_runner(session, "foldde", &seen, &runner), OPH_NOT_FOUND,
                     "no value to watch matches \"foldde\" (did you mean \"folded\"?)");
    oph_session_release(session);
}

static void other_runners_do_none_of_the_extra_work(void **state) {
    oph_test *test = *state;
    struct seen seen = {.host = test->host};
    oph_session *session = oph_test_session(test, plain);
    oph_runner *runner = NULL;
    oph_assert_ok(create_runner(session, NULL, &seen, &runner));
    int64_t halves = test_counts.halves;
    oph_assert_ok(test_run_error(session, (const oph_tensor *[]){OPH_VECTOR(float, 1, 1)}, 1));
    assert_int_equal(test_counts.halves, halves);
    assert_int_equal(seen.count, 0);
    oph_runner_release(runner);
    oph_session_release(session);
}

static const char nested[] = MODEL
    "g (float[N] x) => (y) <float zero = {0}> {"
    "  a = local.Quarter(x)  y = local.Quarter(a)  \"a/half\" = test.Identity(y)"
    "  total = Scan(zero, x) <num_scan_inputs = 1, body = b (sum, item) => (next) <float k = {9}> {"
    "    next = test.Add(sum, item)  small = test.Below<limit = 10.0>(item)"
    "    either = If(small) <then_branch = t () => (r) { r = local.Quarter(item) },"
    "                        else_branch = e () => (r) { r = test.Add(item, k) }> }> }" FUNCTION
    "Quarter (p) => (q) { half = test.Halve(p)  q = test.Halve(half) }";

static void values_in_functions_and_bodies_have_unique_names_and_are_stacked(void **state) {
    struct seen seen = watch_run(*state, nested, NULL, OPH_VECTOR(float, 4, 16, 8));
    assert_seen(&seen, "a/half computed a/half -", OPH_VECTOR(float, 0.25F, 1, 0.5F));
    assert_seen(&seen, "a/half#2 computed half -", OPH_VECTOR(float, 2, 8, 4));
    assert_seen(&seen, "y/half computed half -", OPH_VECTOR(float, 0.5F, 2, 1));
    assert_seen(&seen, "total/sum input - total", OPH_VECTOR(float, 0, 4, 20));
    assert_seen(&seen, "total/next computed next total", OPH_VECTOR(float, 4, 20, 28));
    assert_seen(&seen, "total/k constant r -", OPH_SCALAR(float, 9));
    assert_seen(&seen, "total/either computed either total", OPH_VECTOR(float, 1, 25, 2));
    assert_seen(&seen, "total/either/then_branch/r/half computed half total/either/then_branch",
                OPH_VECTOR(float, 2, 4));
    forget(&seen);

    seen = watch_run(*state, nested, "*/else_branch/r", OPH_VECTOR(float, 4, 16, 8));
    assert_seen(&seen, "total/either/else_branch/r computed r total/either/else_branch",
                OPH_VECTOR(float, 25));
    assert_int_equal(seen.count, 1);
    forget(&seen);
}

static void steps_of_different_shapes_are_reported_one_by_one(void **state) {
    struct seen seen = watch_run(*state,
                                 MODEL "g (int64 n) => (last) { first = test.CountUp(n)"
                                       "  last = Loop(n, \"\", first) <body = b (i, go, before) => "
                                       "(go, after) { after = test.CountUp(i) }> }",
                                 "last/[ia]*", OPH_SCALAR(int64_t, 3));
    assert_seen(&seen, "last/i input - last", OPH_VECTOR(int64_t, 0, 1, 2));
    assert_seen(&seen, "last/after@0 computed after -", EMPTY(0));
    assert_seen(&seen, "last/after@2 computed after -", OPH_VECTOR(float, 0, 1));
    assert_int_equal(seen.count, 4);
    forget(&seen);
}

static void each_run_reports_a_parameter_as_it_is_then(void **state) {
    oph_test *test = *state;
    struct seen seen = {.host = test->host};
    oph_parameter *parameter = NULL;
    oph_graph *graph = NULL;
    oph_session *session = NULL;
    oph_runner *runner = NULL;
    oph_assert_ok(oph_parameter_create(test->host, OPH_SCALAR(float, 0), &parameter));
    oph_assert_ok(oph_graph_create(test->host, NULL, &graph));
    oph_assert_ok(oph_graph_add_parameter(graph, "p", parameter));
    oph_assert_ok(oph_session_create(graph, NULL, &session));
    oph_assert_ok(create_runner(session, "p", &seen, &runner));
    for (int turn = 1; turn <= 2; turn++) {
        oph_assert_ok(oph_parameter_assign(parameter, OPH_SCALAR(float, (float)turn)));
        oph_assert_ok(oph_runner_run(runner));
        assert_seen(&seen, "p parameter - -", OPH_SCALAR(float, (float)turn));
        forget(&seen);
    }
    oph_runner_release(runner);
    oph_session_release(session);
    oph_graph_release(graph);
    oph_parameter_release(parameter);
}

/* ---- Files ---- */

struct saving {
    char folder[32];
    oph_session *session;
    float last[2];
};

static const char *path_in(const struct saving *saving, const char *name) {
    static char path[128];
    (void)snprintf(path, sizeof path, "%s/%s", saving->folder, name);
    return path;
}

static oph_error *save_and_read_back(oph_host *host, void *context) {
    struct saving *saving = context;
    const oph_watch_options watch = {
        sizeof watch, (const char *[]){"total/next"}, 1, saving->folder, NULL, NULL};
    const oph_tensor *x = OPH_VECTOR(float, 4, 16, 8);
    oph_runner *runner = NULL;
    oph_npy *file = NULL;
    oph_error *error = oph_runner_create_watched(saving->session, NULL, &watch, &runner);
    if (!error) error = oph_runner_bind_input(runner, 0, x);
    if (!error) error = oph_runner_run(runner);
    if (!error) error = oph_npy_open(host, path_in(saving, "total%2Fnext.npy"), &file);
    if (!error) error = oph_npy_read(file, 1, 2, saving->last);
    oph_npy_release(file);
    oph_runner_release(runner);
    return error;
}

static void saving_survives_each_failed_allocation_and_leaves_no_stray_file(void **state) {
    oph_test *test = *state;
    struct saving saving = {"/tmp/ophost-watch-XXXXXX", oph_test_session(test, nested), {0}};
    assert_non_null(mkdtemp(saving.folder));
    assert_true(oph_test_fail_each_allocation(test, save_and_read_back, &saving) > 10);
    assert_true(saving.last[0] == 20 && saving.last[1] == 28);
    oph_session_release(saving.session);

    oph_npy *file = NULL;
    oph_assert_ok(oph_npy_open(test->host, path_in(&saving, "total%2Fnext.npy"), &file));
    oph_assert_error(oph_npy_read(file, 2, 2, saving.last), OPH_OUT_OF_RANGE, "but 3 in all");
    oph_npy_release(file);
    assert_int_equal(unlink(path_in(&saving, "total%2Fnext.npy")), 0);
    assert_int_equal(unlink(path_in(&saving, "watch.json")), 0);
    assert_int_equal(rmdir(saving.folder), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ops_test(every_named_value_is_reported_even_if_folded_or_not_needed),
        ops_test(a_pattern_chooses_what_is_reported_and_computed),
        ops_test(other_runners_do_none_of_the_extra_work),
        ops_test(values_in_functions_and_bodies_have_unique_names_and_are_stacked),
        ops_test(steps_of_different_shapes_are_reported_one_by_one),
        ops_test(each_run_reports_a_parameter_as_it_is_then),
        ops_test(saving_survives_each_failed_allocation_and_leaves_no_stray_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
