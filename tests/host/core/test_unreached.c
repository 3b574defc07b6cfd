/* An error in a body fails only the runs that reach it. */
#include "ops.h"

#define TRUE OPH_SCALAR(bool, true)
#define FALSE OPH_SCALAR(bool, false)
#define V(...) OPH_VECTOR(float, __VA_ARGS__)

/* Nodes that cannot compute r from x, which is float[2]; and what a run says of them. */
static const char *const wrong[][2] = {
    {"r = test.Add(x, three)", "node \"r\" (test.Add): \"b\" has shape [3], but \"a\" has [2]"},
    {"r = test.Weigh(x, three)", "node \"r\" (test.Weigh): \"w\" has shape [3]"},
    {"r = test.Halve(c)", "\"x\" is bool, but must be float32"},
    {"h = test.Halve(three)  r = test.Add(x, h)", "\"b\" has shape [3]"},
    {"s = test.Shape(three)  r = test.Reshape(x, s)", "float32[2] cannot be seen as float32[3]"},
    {"r = test.Positives(nans)", "element 0 is NaN"},
    {"r = local.F(x, three)", "node \"sum\" (test.Add) under node \"r\" (local.F)"},
    {"r = If(x) <then_branch = t () => (x) {}, else_branch = e () => (x) {}>",
     "the condition \"x\" is float32[2], but must be one bool"},
    {"r = Scan(x, three) <num_scan_inputs = 2, body = b (p, q) => (p) {}>",
     "\"three\" has 3 steps, but \"x\" has 2"},
    {"r = Scan(x) <num_scan_inputs = 1, scan_input_axes = [1], body = b (p) => (p) {}>",
     "\"x\" is scanned along axis 1, but has rank 1"},
    {"r = Scan(x) <num_scan_inputs = 1, scan_output_axes = [1], body = b (p) => (p) {}>",
     "\"p\" is scanned along axis 1, but has rank 1"},
    {"r = Scan(x, x) <num_scan_inputs = 1, body = b (p, q) => (three) {}>",
     "it must keep its type and shape"},
    {"r = Loop(c, c, x) <body = b (j, on, p) => (on, p) {}>", "the trip count \"c\" is bool[]"},
};

/* Each takes x, a condition and a sequence, and gives x unless it reaches the nodes at %s. */
#define AROUND(node)                                                                               \
    MODEL "g (float[2] x, bool c, float[T] steps) => (y) <float[3] three = {1, 2, 3}, float[1] "   \
          "nans = {nan}, int64 one = {1}> {" node "}" FUNCTION                                     \
          "F (a, b) => (sum) { sum = test.Add(a, b) }"
#define AROUND_IF AROUND("y = If(c) <then_branch = t () => (r) {%s}, else_branch = e () => (x) {}>")
#define AROUND_LOOP AROUND("y = Loop(one, c, x) <body = b (i, go, v) => (go, r) {%s}>")
#define AROUND_SCAN AROUND("y = Scan(x, steps) <num_scan_inputs = 1, body = b (v, t) => (r) {%s}>")

static void only_a_run_that_reaches_the_error_fails(void **state) {
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        char models[3][1024];
        (void)snprintf(models[0], sizeof models[0], AROUND_IF, wrong[i][0]);
        (void)snprintf(models[1], sizeof models[1], AROUND_LOOP, wrong[i][0]);
        (void)snprintf(models[2], sizeof models[2], AROUND_SCAN, wrong[i][0]);
        for (int j = 0; j < 3; j++) {
            oph_session *session = oph_test_session(*state, models[j]);
            oph_assert_run(session, V(1, 2), OPH_INPUTS(V(1, 2), FALSE, EMPTY(0)));
            oph_error *error = test_run_error(session, OPH_INPUTS(V(1, 2), TRUE, V(0)));
            oph_assert_error(error, oph_error_code(error), wrong[i][1]);
            oph_assert_run(session, V(3, 4), OPH_INPUTS(V(3, 4), FALSE, EMPTY(0)));
            oph_session_release(session);
        }
    }
    /* No plugin was offered a weight that its op had refused. */
    assert_int_equal(test_counts.prepares, 0);
}

static void a_body_that_is_sure_to_run_is_checked_when_it_is_loaded(void **state) {
#define BAD "{ r = test.Add(x, three) }"
    static const char *const models[] = {
        AROUND("y = Loop(one, \"\", x) <body = b (i, go, v) => (go, r) " BAD ">"),
        AROUND("y = Scan(x, three) <num_scan_inputs = 1, body = b (v, t) => (r) " BAD ">"),
        AROUND("yes = test.Below<limit = 2>(k)  k = test.Halve(two)  two = test.Reshape(w, none)"
               "  w = test.CountUp(one)  none = test.Shape(one)"
               "  y = If(yes) <then_branch = t () => (r) " BAD ", else_branch = e () => (x) {}>"),
    };
    for (size_t i = 0; i < sizeof models / sizeof *models; i++)
        oph_assert_error(test_session_error(*state, models[i]), OPH_INVALID_ARGUMENT,
                         "node \"r\" (test.Add): \"b\" has shape [3]");
}

static void an_empty_stack_has_its_type_though_the_body_cannot_run(void **state) {
    oph_session *session =
        oph_test_session(*state, AROUND("y = Loop(one, c) <body = b (i, go) => (go, r) " BAD ">"));
    oph_assert_run(session, EMPTY(0), OPH_INPUTS(V(1, 2), FALSE));
    oph_session_release(session);
}

static void a_malformed_branch_is_refused_unless_a_constant_rules_it_out(void **state) {
    static const char *const branches[][2] = {
        {"(r) { r = test.Halve(nowhere) }", "node \"r\" (test.Halve): \"nowhere\" is not an input"},
        {"(r) { h = test.Load()  r = test.Halve<by = 2>(x) }", "no attribute \"by\""},
        {"(nowhere) {}", "node \"y\" (If): in \"then_branch\": the output \"nowhere\" is not"},
        {"() {}", "\"then_branch\" has 0 outputs, but the node needs 1"},
    };
#define CHOICE                                                                                     \
    MODEL "g (float[2] x, bool c, int64 n) => (y) <bool no = {0}, bool yes = {1}> {"               \
          "  y = If(%s) <then_branch = t () => %s, else_branch = e () => (x) {}> }"
    for (size_t i = 0; i < sizeof branches / sizeof *branches; i++) {
        char model[1024];
        for (int j = 0; j < 2; j++) {
            (void)snprintf(model, sizeof model, CHOICE, j ? "c" : "yes", branches[i][0]);
            oph_error *error = test_session_error(*state, model);
            oph_assert_error(error, oph_error_code(error), branches[i][1]);
        }
        (void)snprintf(model, sizeof model, CHOICE, "no", branches[i][0]);
        oph_session *session = oph_test_session(*state, model);
        oph_assert_run(session, V(1, 2), OPH_INPUTS(V(1, 2)));
        oph_session_release(session);
    }
    assert_int_equal(test_counts.loads, 0);
}

static void an_input_that_only_a_ruled_out_branch_reads_need_not_be_fed(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g (int64 n, float[1] x, float[1] mask) => (y) <bool no = {0}> {"
                      "  y = Loop(n, \"\", x) <body = b (i, go, v) => (go, w) { w = If(no) <"
                      "  then_branch = t () => (mask) {}, else_branch = e () => (v) {}> }> }");
    oph_assert_run(session, V(4), OPH_INPUTS(OPH_SCALAR(int64_t, 2), V(4)));
    oph_session_release(session);
}

static void missing_ops_come_before_any_other_complaint(void **state) {
    static const char *const others[] = {
        "{ y = test.Halve(nowhere)  z = test.Gone(x) }",
        "{ y = local.A(x) }" FUNCTION "A (x) => (y) { h = local.A(x)  y = test.Gone(h) }",
        "{ y = If(x) <then_branch = t () => (r) { r = test.Gone(x) }> }",
    };
    oph_test *test = *state;
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        char model[1024];
        oph_session *session = NULL;
        (void)snprintf(model, sizeof model, MODEL "g (float x) => (y) %s", others[i]);
        oph_assert_error(
            test_create_session(test->host, model, SESSION_OPTIONS(.device = "moon"), &session),
            OPH_NOT_FOUND, "no op \"test.Gone\" at version 1; loaded");
    }
}

static void hundreds_of_missing_ops_are_all_listed(void **state) {
    char model[16384];
    int length = snprintf(model, sizeof model, MODEL "g (float x) => (x) {");
    for (int i = 0; i < 400; i++)
        length +=
            snprintf(model + length, sizeof model - (size_t)length, " y%d = test.Gone%d(x)", i, i);
    (void)snprintf(model + length, sizeof model - (size_t)length, "}");
    oph_error *error = test_session_error(*state, model);
    assert_non_null(strstr(oph_error_message(error), "no ops \"test.Gone0\" at version 1, "));
    oph_assert_error(error, OPH_NOT_FOUND, "\"test.Gone399\" at version 1; loaded");
}

static oph_error *load_and_run(oph_host *host, void *context) {
    (void)context;
    oph_session *session = NULL;
    oph_error *error = oph_test_create_session(
        host,
        MODEL "g (float[2] x, bool c, float[K] d) => (float[K] y) <float[1] d = {1}, float[3] "
              "three = {1, 2, "
              "3}, bool no = {0}, float[L] a, float[L] b> {"
              "  a = If(c) <then_branch = t () => (r) " BAD ", else_branch = e () => (x) {}>"
              "  b = If(no) <then_branch = t () => (nowhere) {}, else_branch = e () => (a) {}>"
              "  y = Loop(\"\", c, b) <body = b (i, go, v) => (no, w) { w = test.Positives(v) }> }",
        &session);
    if (!error) error = test_run_error(session, OPH_INPUTS(V(1, 2), FALSE, V(1)));
    oph_session_release(session);
    return error;
}

static void every_allocation_may_fail(void **state) {
    assert_true(oph_test_fail_each_allocation(*state, load_and_run, NULL) > 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ops_test(only_a_run_that_reaches_the_error_fails),
        ops_test(a_body_that_is_sure_to_run_is_checked_when_it_is_loaded),
        ops_test(an_empty_stack_has_its_type_though_the_body_cannot_run),
        ops_test(a_malformed_branch_is_refused_unless_a_constant_rules_it_out),
        ops_test(an_input_that_only_a_ruled_out_branch_reads_need_not_be_fed),
        ops_test(missing_ops_come_before_any_other_complaint),
        ops_test(hundreds_of_missing_ops_are_all_listed),
        ops_test(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
