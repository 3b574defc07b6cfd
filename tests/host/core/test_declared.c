/* What a model declares of its values: hints, promises, and the names of its inputs' axes. */
#include "ops.h"

#define TRUE OPH_SCALAR(bool, true)
#define FALSE OPH_SCALAR(bool, false)
#define V(...) OPH_VECTOR(float, __VA_ARGS__)
#define STRICT SESSION_OPTIONS(.flags = OPH_SESSION_STRICT_SHAPES)

static int64_t take_warnings(oph_test *test, const char *text) {
    return oph_test_take_log(test, OPH_LOG_WARNING, text);
}

/* Each model gives the shape of the positive elements of x, under a declaration that is wrong for
 * (1, -1, 2). It takes x and a condition that is true. */
#define SHAPE_OF_KEPT "kept = test.Positives(x)  y = test.Shape(kept)"
#define WITH_X(rest) MODEL "g (float[N] x, bool c) => " rest
static const char *const contradicted[][2] = {
    {WITH_X("(y) <float[5] kept> {" SHAPE_OF_KEPT "}"),
     "node \"kept\" (test.Positives): \"kept\" has shape [2], but is declared as [5]"},
    {WITH_X("(y) <float[2, 1] kept> {" SHAPE_OF_KEPT "}"), "is declared as [2, 1]"},
    {WITH_X("(y) <float[N] kept> {" SHAPE_OF_KEPT "}"), "as [N], and the inputs make N = 3"},
    {WITH_X("(y) <float[K] half, float[K] kept> { half = test.Halve(x) " SHAPE_OF_KEPT "}"),
     "as [K], and \"half\" makes K = 3"},
    {WITH_X("(int64[4] y) {" SHAPE_OF_KEPT "}"), "\"y\" has shape [1], but is declared as [4]"},
    {WITH_X("(y) <float[7] x> {" SHAPE_OF_KEPT "}"), "\"x\" has shape [3], but is declared as [7]"},
    {WITH_X("(y) <float[2] w = {1, 2}, float[9] unused> { unused = test.Halve(w) " SHAPE_OF_KEPT
            "}"),
     "\"unused\" has shape [2], but is declared as [9]"},
    {WITH_X("(z) { z = If(c) <then_branch = t () => (y) <float[N] kept> {" SHAPE_OF_KEPT
            "}, else_branch = e () => (r) { r = test.Shape(x) }> }"),
     "as [N], and the inputs make N = 3"},
    {WITH_X("(z) <bool yes = {1}> { z = If(yes) <then_branch = t () => (y) <float[1] kept> "
            "{" SHAPE_OF_KEPT "}, else_branch = e () => (x) {}> }"),
     "is declared as [1]"},
    {WITH_X("(y) <int64 two = {2}> { last = Loop(two, c, x) <body = b (i, go, float[3] v) => (go, "
            "kept) { kept = test.Positives(v) }>  y = test.Shape(last) }"),
     "\"v\" has shape [2], but is declared as [3]"},
    {WITH_X("(z) <int64[1] first = {0}> { z = Scan(first, x) <num_scan_inputs = 1, body = b (s, "
            "float[1] item) => (y) {" SHAPE_OF_KEPT "}> }"),
     "\"item\" has shape [], but is declared as [1]"},
    {WITH_X("(y) { y = local.F(x) }") FUNCTION "F (float[1] x) => (y) {" SHAPE_OF_KEPT "}",
     "\"x\" has shape [3], but is declared as [1]"},
};
enum { CONTRADICTED_COUNT = sizeof contradicted / sizeof *contradicted };

static void a_run_that_contradicts_a_hint_wins_with_one_warning(void **state) {
    for (int i = 0; i < CONTRADICTED_COUNT; i++) {
        oph_session *session = oph_test_session(*state, contradicted[i][0]);
        oph_assert_run(session, OPH_VECTOR(int64_t, 2), OPH_INPUTS(V(1, -1, 2), TRUE));
        oph_assert_run(session, OPH_VECTOR(int64_t, 3), OPH_INPUTS(V(1, -1, 2, 4), TRUE));
        assert_int_equal(take_warnings(*state, contradicted[i][1]), 1);
        assert_int_equal(take_warnings(*state, ""), 0);
        oph_session_release(session);
    }
}

static void a_strict_session_fails_each_such_run_and_blames_no_op(void **state) {
    oph_test *test = *state;
    for (int i = 0; i < CONTRADICTED_COUNT; i++) {
        oph_session *session = NULL;
        oph_assert_ok(test_create_session(test->host, contradicted[i][0], STRICT, &session));
        for (int run = 0; run < 2; run++) {
            oph_error *error = test_run_error(session, OPH_INPUTS(V(1, -1, 2), TRUE));
            assert_null(oph_error_fault(error));
            oph_assert_error(error, OPH_INVALID_ARGUMENT, contradicted[i][1]);
        }
        oph_session_release(session);
    }
}

static void a_name_is_checked_again_when_only_the_inputs_change(void **state) {
    static const char *const models[] = {
        WITH_X("(float[N] y) { y = test.Positives(x) }"),
        MODEL "g (float[N] x, bool c) => (y) { kept = test.Positives(x)  y = If(c) <then_branch = "
              "t () => (float[N] kept) {}, else_branch = e () => (kept) {}> }",
    };
    for (int i = 0; i < 2; i++) {
        oph_session *session = NULL;
        oph_assert_ok(test_create_session(((oph_test *)*state)->host, models[i], STRICT, &session));
        oph_assert_run(session, V(1, 2), OPH_INPUTS(V(1, 2), TRUE));
        oph_assert_error(test_run_error(session, OPH_INPUTS(V(1, -1, 2), TRUE)),
                         OPH_INVALID_ARGUMENT, "the inputs make N = 3");
        oph_assert_run(session, V(1, 2), OPH_INPUTS(V(1, 2), TRUE));
        oph_session_release(session);
    }
}

static void a_hint_is_shown_only_where_inference_knows_nothing(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g (float[N] x, float[?] v) => (float[8] half, float[K] kept, float[batch] a,"
                      "  float[1] b) { half = test.Halve(x)  kept = test.Positives(x)"
                      "  a = test.Halve(v)  b = test.Halve(v) }");
    assert_type(session, "half", "float32[N]");
    assert_type(session, "kept", "float32[K]");
    assert_type(session, "a", "float32[batch]");
    assert_type(session, "b", "float32[?]");
    oph_session_release(session);
}

static void an_element_type_is_never_a_hint(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g (any, float x, bool c) => (float[] y, z) { y = test.Forward(any)"
                      "  z = If(c) <then_branch = t () => (r) <int64 h> { h = test.Halve(x)"
                      "  r = test.Halve(h) }, else_branch = e () => (x) {}> }");
    const oph_tensor *x = OPH_SCALAR(float, 1);
    oph_assert_ok(test_run_error(session, OPH_INPUTS(x, x, FALSE)));
    oph_assert_error(test_run_error(session, OPH_INPUTS(x, x, TRUE)), OPH_INVALID_ARGUMENT,
                     "\"h\" is float32[], but is declared as int64[]");
    oph_error *error = test_run_error(session, OPH_INPUTS(TRUE, x, FALSE));
    assert_null(oph_error_fault(error));
    oph_assert_error(error, OPH_INVALID_ARGUMENT, "\"y\" is bool[], but was declared");
    oph_session_release(session);
}

/* ---- Promises ---- */

/* The shape of the positive elements of x, which are promised to have one dimension. */
static oph_graph *graph_with_promise(oph_test *test, oph_dim dim, const char *name) {
    static const char text[] = MODEL "g (float[N] x) => (y) {" SHAPE_OF_KEPT "}";
    oph_graph *graph = NULL;
    oph_assert_ok(
        oph_graph_parse(test->host, text, sizeof text - 1, OPH_FORMAT_ONNX_TEXT, NULL, &graph));
    const oph_type type = {sizeof type, OPH_FLOAT32, 1, &dim, &name, NULL};
    oph_assert_ok(oph_graph_declare(graph, "kept", &type));
    return graph;
}

static void a_promise_is_checked_even_if_only_its_shape_is_used(void **state) {
    for (int is_named = 0; is_named < 2; is_named++) {
        oph_graph *graph = graph_with_promise(*state, is_named ? -1 : 2, "N");
        oph_session *session = NULL;
        oph_assert_ok(oph_session_create(graph, NULL, &session));
        assert_type(session, "kept", is_named ? "float32[N]" : "float32[2]");
        oph_assert_run(session, OPH_VECTOR(int64_t, 2), OPH_INPUTS(V(1, 2)));
        oph_error *error = test_run_error(session, OPH_INPUTS(V(1, -2)));
        assert_null(oph_error_fault(error));
        oph_assert_error(error, OPH_INVALID_ARGUMENT,
                         is_named ? "and the inputs make N = 2"
                                  : "\"kept\" is float32[1], but was declared");
        oph_session_release(session);
        oph_graph_release(graph);
    }
}

static void a_saved_promise_comes_back_as_a_hint(void **state) {
    oph_test *test = *state;
    oph_graph *graph = graph_with_promise(test, 2, NULL);
    oph_graph *loaded = NULL;
    oph_value *file = NULL;
    oph_session *session = NULL;
    oph_assert_ok(oph_graph_serialize(graph, &file));
    const oph_tensor *bytes = oph_value_tensor(file);
    oph_assert_ok(oph_graph_parse(test->host, bytes->data, (uint64_t)oph_bytes(bytes),
                                  OPH_FORMAT_ONNX, NULL, &loaded));
    oph_assert_ok(oph_session_create(loaded, NULL, &session));
    oph_assert_run(session, OPH_VECTOR(int64_t, 1), OPH_INPUTS(V(1, -2)));
    assert_int_equal(take_warnings(test, "is declared as [2]"), 1);
    oph_session_release(session);
    oph_value_release(file);
    oph_graph_release(loaded);
    oph_graph_release(graph);
}

/* ---- The inputs ---- */

/* Runs a model whose two inputs have one name for their axes, on vectors of two lengths. */
static oph_error *error_of_uneven_inputs(oph_test *test, const char *name) {
    oph_graph *graph = NULL;
    oph_session *session = NULL;
    const oph_type type = {sizeof type, OPH_FLOAT32, 1, (const oph_dim[]){-1}, &name, NULL};
    oph_assert_ok(oph_graph_create(test->host, NULL, &graph));
    oph_assert_ok(oph_graph_add_input(graph, "a", &type));
    oph_assert_ok(oph_graph_add_input(graph, "b", &type));
    oph_assert_ok(oph_graph_add_output(graph, "b", &type));
    oph_assert_ok(oph_session_create(graph, NULL, &session));
    oph_error *error = test_run_error(session, OPH_INPUTS(V(1), V(1, 2)));
    oph_session_release(session);
    oph_graph_release(graph);
    return error;
}

static void only_a_real_name_ties_two_axes(void **state) {
    static const char *const placeholders[] = {"?", "-1", "None", "unk", "*", "2", "n + 1", "a.b"};
    static const char *const names[] = {"N", "unk__0", "_", "none", "gr\xc3\xb6\xc3\x9f\x65"};
    for (size_t i = 0; i < sizeof placeholders / sizeof *placeholders; i++)
        oph_assert_ok(error_of_uneven_inputs(*state, placeholders[i]));
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        oph_assert_error(error_of_uneven_inputs(*state, names[i]), OPH_INVALID_ARGUMENT,
                         "\"b\" has shape [2], but \"a\" has [1]");
}

static void a_name_ties_the_inputs_that_are_fed_and_no_default(void **state) {
    oph_session *session =
        oph_test_session(*state, MODEL "g (float[N] unused, float[N] a, float[N] b) => "
                                       "(float[N] y) <float[2] b = {1, 2}> { y = test.Halve(b) }");
    oph_assert_error(test_run_error(session, OPH_INPUTS(NULL, V(1), V(1, 2))), OPH_INVALID_ARGUMENT,
                     "\"b\" has shape [2], but \"a\" has [1]; both must be [N]");
    /* The default's length is not taken for N, or this hint would pass for proven. */
    oph_assert_run(session, V(0.5F, 1), OPH_INPUTS(NULL, V(1)));
    assert_int_equal(take_warnings(*state, "the inputs make N = 1"), 1);
    oph_session_release(session);
}

/* ---- Loops ---- */

static void a_loop_keeps_the_sizes_that_no_step_changes(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g (int64 n, float[N] x) => (float[?, 9] all) {"
                      "  same, late, short, all = Loop(n, \"\", x, x, x) <body = b (i, c, float[9] "
                      "p, q, r) => (c, half, r, kept, float[9] half) {"
                      "  half = test.Halve(p)  kept = test.Positives(r) }> }");
    assert_type(session, "same", "float32[N]");
    assert_type(session, "late", "float32[?]");
    oph_assert_run(session, EMPTY(0, 2), OPH_INPUTS(OPH_SCALAR(int64_t, 0), V(2, -2)));
    assert_fetch(session, "late", V(2), OPH_INPUTS(OPH_SCALAR(int64_t, 2), V(2, -2)));
    oph_session_release(session);
}

static void a_change_of_shape_may_take_many_steps_to_arrive(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g (int64 n, float[2] x) => (y) { first = Loop(n, \"\", x, x, x, x, x, x, x)"
                      "  <body = b (i, go, a, b, c, d, e, f, g) => (go, b, c, d, e, f, g, kept) {"
                      "  kept = test.Positives(g) }>  y = test.Shape(first) }");
    oph_assert_run(session, OPH_VECTOR(int64_t, 2), OPH_INPUTS(OPH_SCALAR(int64_t, 6), V(1, -1)));
    oph_assert_run(session, OPH_VECTOR(int64_t, 1), OPH_INPUTS(OPH_SCALAR(int64_t, 7), V(1, -1)));
    oph_session_release(session);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ops_test(a_run_that_contradicts_a_hint_wins_with_one_warning),
        ops_test(a_strict_session_fails_each_such_run_and_blames_no_op),
        ops_test(a_name_is_checked_again_when_only_the_inputs_change),
        ops_test(a_hint_is_shown_only_where_inference_knows_nothing),
        ops_test(an_element_type_is_never_a_hint),
        ops_test(a_promise_is_checked_even_if_only_its_shape_is_used),
        ops_test(a_saved_promise_comes_back_as_a_hint),
        ops_test(only_a_real_name_ties_two_axes),
        ops_test(a_name_ties_the_inputs_that_are_fed_and_no_default),
        ops_test(a_loop_keeps_the_sizes_that_no_step_changes),
        ops_test(a_change_of_shape_may_take_many_steps_to_arrive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
