/* Checking and inferring graphs, and functions. */
#include "ops.h"

static void names_and_unknowns_flow_through_inference(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g (float[N, 3] x, float[?] v, float[] any, string[K] words) => (float[] y) {"
                      "  y = test.Halve(x)  shape = test.Shape(x)  like_x = test.Reshape(v, shape)"
                      "  kept, count = test.Positives(v)  vague = test.Halve(any)  a, b = "
                      "test.Forward(words, x) }");
    assert_type(session, "y", "float32[N, 3]");
    assert_type(session, "like_x", "float32[N, 3]");
    assert_type(session, "kept", "float32[?]");
    assert_type(session, "count", "int64[]");
    assert_type(session, "vague", "float32[...]");
    assert_type(session, "a", "string[K]");
    assert_type(session, "b", "float32[N, 3]");
    oph_session_release(session);
}

static void a_bad_graph_is_refused_with_its_cause(void **state) {
    static const struct {
        const char *graph;
        oph_code code;
        const char *message;
    } cases[] = {
#define BAD(graph, code, message)                                                                  \
    {MODEL "g (float[3] x, float[4] z, int32 i) => (float[] y) {" graph "}", code, message}
        BAD("y = test.Add(x, z)", OPH_INVALID_ARGUMENT,
            "node \"y\" (test.Add): \"b\" has shape [4], but \"a\" has [3]; both must be [*S]"),
        BAD("y = test.Halve(i)", OPH_INVALID_ARGUMENT, "\"x\" is int32, but must be float32"),
        BAD("y = test.Below<limit = 1.0>(x)", OPH_INVALID_ARGUMENT,
            "\"x\" has shape [3], but must be []"),
        BAD("y = test.Add(x)", OPH_INVALID_ARGUMENT, "the input \"b\" is missing"),
        BAD("y = test.Halve(x, x)", OPH_INVALID_ARGUMENT,
            "the node has 2 inputs, but the op has only 1"),
        BAD("y = test.Forward(x, z)", OPH_INVALID_ARGUMENT, "\"xs\" has 2 items, but \"ys\" has 1"),
        BAD("y = test.Below(x)", OPH_INVALID_ARGUMENT,
            "the attribute \"limit\" (float) is missing"),
        BAD("y = test.Weigh<scael = 1.0>(x, x)", OPH_INVALID_ARGUMENT,
            "no attribute \"scael\" (did you mean \"scale\"?)"),
        BAD("y = test.Weigh<scale = \"big\">(x, x)", OPH_INVALID_ARGUMENT,
            "\"scale\" must be of kind float, but is the string \"big\""),
        BAD("y = test.Weigh<scale = 1, scale = 2>(x, x)", OPH_INVALID_ARGUMENT,
            "\"scale\" is given twice"),
        BAD("y = test.Halve(xx)", OPH_NOT_FOUND,
            "\"xx\" is not an input, a constant or the output of a node"),
        BAD("w = test.Halve(x)", OPH_NOT_FOUND, "the output \"y\" is not an input"),
        BAD("y = test.Halve(x) y = test.Halve(z)", OPH_ALREADY_EXISTS, "\"y\" is defined twice"),
        BAD("y = test.Shape(x)", OPH_INVALID_ARGUMENT,
            "\"y\" is int64[1], but is declared as float32[...]"),
        BAD("a = test.Halve(y) y = test.Add(a, x)", OPH_INVALID_ARGUMENT,
            "a cycle: \"a\" needs \"y\" needs \"a\""),
        BAD("y = test.Halve(y)", OPH_INVALID_ARGUMENT, "a cycle: \"y\" needs \"y\""),
        BAD("h = test.NewOther() y = test.Read(h)", OPH_INVALID_ARGUMENT,
            "is resource<test.Other>, but must be resource<test.Number>"),
        BAD("s = test.Tick() y = test.Read(s)", OPH_INVALID_ARGUMENT,
            "a plain integer is never taken for a handle"),
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        oph_assert_error(test_session_error(*state, cases[i].graph), cases[i].code,
                         cases[i].message);
}

static void nodes_may_come_in_any_order(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g (float x, bool c) => (float y) {"
                      "  y = If(c) <then_branch = t () => (float r) { r = test.Halve(b) }, "
                      "else_branch = e () => (float r) { r = test.Identity(a) }>"
                      "  b = test.Halve(a)  a = test.Halve(x) }");
    oph_assert_run(session, OPH_SCALAR(float, 1),
                   OPH_INPUTS(OPH_SCALAR(float, 8), OPH_SCALAR(bool, true)));
    oph_session_release(session);
}

static void constants_are_folded_once(void **state) {
    oph_session *session = oph_test_session(
        *state,
        MODEL "g (float[2] x) => (float[2] y) <float[2] w = {8, 16}, string[1] s = {\"a\"}> {"
              "  half = test.Halve(w)  kept = test.Positives(half)  y = test.Add(x, kept)  loud = "
              "test.Shout(s) }");
    for (int i = 0; i < 2; i++)
        oph_assert_run(session, OPH_VECTOR(float, 5, 9), OPH_INPUTS(OPH_VECTOR(float, 1, 1)));
    assert_int_equal(test_counts.halves, 1);
    assert_fetch(session, "loud", OPH_VECTOR(oph_string, OPH_TEXT("a!")), NULL, 0);
    oph_session_release(session);
}

static void a_constant_that_fails_matters_only_if_it_runs(void **state) {
    oph_session *session =
        oph_test_session(*state, MODEL "g (float x) => (float y) <float[1] w = {nan}> { bad = "
                                       "test.Positives(w)  y = test.Halve(x) }");
    oph_assert_run(session, OPH_SCALAR(float, 1), OPH_INPUTS(OPH_SCALAR(float, 2)));
    oph_value *value = NULL;
    oph_assert_error(oph_session_run(session, NULL, NULL, 0, (const char *[]){"bad"}, &value, 1),
                     OPH_OUT_OF_RANGE, "node \"bad\" (test.Positives): element 0 is NaN");
    oph_session_release(session);
}

static void each_use_of_a_function_has_its_own_types_attributes_and_state(void **state) {
    oph_session *session = oph_test_session(
        *state,
        MODEL "g (float[2] x, float[1] v) => (int64 n) <float[2] w = {1, 2}, float[1] u = {3}> {"
              "  a, n = local.F(x, w)  b, m = local.F<by = 2.0>(v, u) }" FUNCTION
              "F <by: float = 5.0> (x, w) => (y, n) { y = test.Weigh<scale: float = @by>(x, w)  n "
              "= test.Tick() }");
    const oph_tensor *inputs[] = {OPH_VECTOR(float, 1, 1), OPH_VECTOR(float, 1)};
    assert_type(session, "b", "float32[1]");
    assert_fetch(session, "a", OPH_VECTOR(float, 5, 10), inputs, 2);
    assert_fetch(session, "b", OPH_VECTOR(float, 6), inputs, 2);
    assert_fetch(session, "n", OPH_SCALAR(int64_t, 1), NULL, 0);
    assert_fetch(session, "n", OPH_SCALAR(int64_t, 2), NULL, 0);
    assert_fetch(session, "m", OPH_SCALAR(int64_t, 1), NULL, 0);
    oph_assert_states(*state, 2);
    oph_session_release(session);
}

static void faults_in_functions_are_named(void **state) {
    oph_assert_error(test_session_error(*state,
                                        MODEL "g (float x) => (float y) { y = local.A(x) }" FUNCTION
                                              "A (x) => (y) { y = local.B(x) }" FUNCTION
                                              "B (x) => (y) { y = local.A(x) }"),
                     OPH_INVALID_ARGUMENT, "function \"local.A\" is recursive");
    oph_assert_error(
        test_session_error(*state, MODEL "g (int32 x) => (float y) { y = local.A(x) }" FUNCTION
                                         "A (p) => (q) { q = test.Halve(p) }"),
        OPH_INVALID_ARGUMENT, "node \"q\" (test.Halve) under node \"y\" (local.A): \"x\" is int32");
    oph_assert_error(test_session_error(*state,
                                        MODEL "g (float x) => (float y) { y = local.A(x) }" FUNCTION
                                              "A (p) => (q) { q = test.Halve(x) }"),
                     OPH_NOT_FOUND, "\"x\" is not an input");
}

static void a_call_must_fit_its_function(void **state) {
#define CALL(node) MODEL "g (float x) => (y) { " node " }" FUNCTION "F <scale> (p, q) => (q) {}"
    static const char *const cases[][2] = {
        {CALL("y = local.F(x, x, x)"),
         "the node has 3 inputs and 1 output, but the function has 2 and 1"},
        {CALL("y = local.F<scael = 1>(x, x)"),
         "has no attribute \"scael\" (did you mean \"scale\"?)"},
        {CALL("y = local.F<scale = 1, scale = 2>(x, x)"), "attribute \"scale\" is given twice"},
        {CALL("y = local.F<scale = @by>(x, x)"),
         "refers to @by, but the node is not in a function"},
        {CALL("y = local.F(x)"), "its output \"y\" is an argument that was left out"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        oph_assert_error(test_session_error(*state, cases[i][0]), OPH_INVALID_ARGUMENT,
                         cases[i][1]);
    /* As in ONNX Runtime, if it is no slip of the pen. */
    oph_assert_ok(test_session_error(*state, CALL("y = local.F<comment = 1>(x, x)")));
}

/* A model whose function i calls function i - 1, `calls` times. */
static oph_error *nested_calls_error(oph_test *test, int depth, int calls) {
    char text[32768];
    int length = snprintf(text, sizeof text,
                          MODEL "g (float x) => (float y) { y = local.F%d(x) }" FUNCTION
                                "F0 (x) => (y) { y = test.Halve(x) }",
                          depth);
    for (int i = 1; i <= depth; i++)
        length += snprintf(text + length, sizeof text - (size_t)length,
                           FUNCTION "F%d (x) => (y) { h = local.F%d(x) y = %s%d(h) }", i, i - 1,
                           "local.F", calls == 2 ? i - 1 : 0);
    return test_session_error(test, text);
}

static void expansion_has_limits(void **state) {
    oph_assert_ok(nested_calls_error(*state, 60, 1));
    oph_assert_error(nested_calls_error(*state, 70, 1), OPH_LIMIT_EXCEEDED,
                     "nested deeper than the limit of 64");
    oph_assert_error(nested_calls_error(*state, 60, 2), OPH_LIMIT_EXCEEDED,
                     "more nodes than the limit of 1000000");
}

/* Matching the two lists item by item would take minutes. */
static void a_call_may_have_endless_attributes(void **state) {
    enum { COUNT = 100000 };
    char *text = NULL;
    FILE *model = open_memstream(&text, &(size_t){0});
    assert_non_null(model);
    (void)fputs(MODEL "g (float x) => (y) { y = local.F<a = 0", model);
    for (int i = 0; i < COUNT; i++) (void)fprintf(model, ", a%d = 0", i);
    (void)fputs(">(x) }" FUNCTION "F <a", model);
    for (int i = 0; i < COUNT; i++) (void)fprintf(model, ", a%d", i);
    (void)fputs("> (p) => (p) {}", model);
    assert_int_equal(fclose(model), 0);
    oph_assert_ok(test_session_error(*state, text));
    free(text);
}

static void an_integer_that_shapes_alone_decide_is_folded(void **state) {
    oph_session *session = oph_test_session(
        *state,
        MODEL "g (float[2, 3] x) => (y) <float[6] w = {1, 2, 3, 4, 5, 6}> {"
              "  shape = test.Shape(x)  table = test.Reshape(w, shape)  y = test.Halve(table) }");
    assert_int_equal(test_counts.halves, 1);
    oph_assert_run(session, OPH_TENSOR(float, (2, 3), 0.5F, 1, 1.5F, 2, 2.5F, 3), NULL, 0);
    assert_int_equal(test_counts.halves, 1);
    oph_session_release(session);
}

static void a_path_is_found_from_the_folder_of_the_model(void **state) {
    oph_test *test = *state;
    const char text[] = MODEL "g () => (string p) { p = test.Path<file = \"a/b.fst\">()  q = "
                              "test.Path<file = \"/c\">() }";
    oph_graph *graph = NULL;
    oph_session *session = NULL;
    oph_assert_ok(
        oph_graph_parse(test->host, text, sizeof text - 1, OPH_FORMAT_ONNX_TEXT, "/usr", &graph));
    oph_assert_ok(oph_session_create(graph, NULL, &session));
    oph_assert_run(session, OPH_SCALAR(oph_string, OPH_TEXT("/usr/a/b.fst")), NULL, 0);
    assert_fetch(session, "q", OPH_SCALAR(oph_string, OPH_TEXT("/c")), NULL, 0);
    oph_assert_error(oph_graph_add_output(graph, "q", NULL), OPH_INVALID_ARGUMENT,
                     "can no longer be changed");
    oph_session_release(session);
    oph_graph_release(graph);
}

static void a_long_chain_written_backwards_runs(void **state) {
    enum { LENGTH = 20000 };
    oph_test *test = *state;
    oph_graph *graph = NULL;
    oph_assert_ok(oph_graph_create(test->host, "chain", &graph));
    oph_assert_ok(oph_graph_add_input(graph, "0", NULL));
    oph_assert_ok(oph_graph_add_output(graph, "20000", NULL));
    for (int i = LENGTH; i > 0; i--) {
        char names[2][16];
        for (int j = 0; j < 2; j++) (void)snprintf(names[j], sizeof names[j], "%d", i - 1 + j);
        const oph_node node = UNARY_NODE("test", i == 7 ? "Halve" : "Forward", names[0], names[1]);
        oph_assert_ok(oph_graph_add_node(graph, &node));
    }
    oph_session *session = NULL;
    oph_assert_ok(oph_session_create(graph, NULL, &session));
    oph_graph_release(graph);
    oph_assert_run(session, OPH_VECTOR(float, 1, 2), OPH_INPUTS(OPH_VECTOR(float, 2, 4)));
    oph_session_release(session);
}

static oph_error *infer_op(oph_host *host, const oph_node *node, const oph_type *type,
                           oph_inference **out_inference) {
    oph_graph *graph = NULL;
    oph_assert_ok(oph_graph_create_op(host, node, &type, &graph));
    oph_error *error = oph_graph_infer(graph, out_inference);
    oph_graph_release(graph);
    return error;
}

static void one_op_is_inferred_alone(void **state) {
    oph_test *test = *state;
    const oph_node node = UNARY_NODE("test", "Halve", "x", "y");
    oph_type type = {
        sizeof type, OPH_FLOAT32, 2, (const oph_dim[]){-1, 5}, (const char *[]){"batch", NULL},
        NULL};
    oph_inference *inference = NULL;
    oph_assert_ok(infer_op(test->host, &node, &type, &inference));
    char text[64];
    oph_type_format(oph_inference_describe(inference)->outputs[0]->type, text, sizeof text);
    assert_string_equal(text, "float32[batch, 5]");
    oph_inference_release(inference);
    type.dtype = OPH_FLOAT64;
    oph_assert_error(infer_op(test->host, &node, &type, &inference), OPH_INVALID_ARGUMENT,
                     "test.Halve: \"x\" is float64, but must be float32");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ops_test(names_and_unknowns_flow_through_inference),
        ops_test(a_bad_graph_is_refused_with_its_cause),
        ops_test(nodes_may_come_in_any_order),
        ops_test(constants_are_folded_once),
        ops_test(a_constant_that_fails_matters_only_if_it_runs),
        ops_test(each_use_of_a_function_has_its_own_types_attributes_and_state),
        ops_test(faults_in_functions_are_named),
        ops_test(a_call_must_fit_its_function),
        ops_test(expansion_has_limits),
        ops_test(a_call_may_have_endless_attributes),
        ops_test(an_integer_that_shapes_alone_decide_is_folded),
        ops_test(a_path_is_found_from_the_folder_of_the_model),
        ops_test(a_long_chain_written_backwards_runs),
        ops_test(one_op_is_inferred_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
