/* If, Loop and Scan. */
#include "ops.h"

#define TRUE OPH_SCALAR(bool, true)
#define FALSE OPH_SCALAR(bool, false)

static void if_runs_only_the_branch_that_is_taken(void **state) {
    oph_session *session =
        oph_test_session(*state, MODEL "g (bool c, float[N] x) => (float[] y) {"
                                       "  y = If(c) <then_branch = t () => (r) { r = test.Halve(x) "
                                       "}, else_branch = e () => (r) { r = test.Positives(x) }> }");
    assert_type(session, "y", "float32[?]");
    oph_assert_run(session, OPH_VECTOR(float, 4), OPH_INPUTS(FALSE, OPH_VECTOR(float, -2, 4)));
    assert_int_equal(test_counts.halves, 0);
    oph_assert_run(session, OPH_VECTOR(float, -1, 2, 3),
                   OPH_INPUTS(TRUE, OPH_VECTOR(float, -2, 4, 6)));
    oph_session_release(session);
}

static void a_constant_condition_leaves_the_other_branch_unchecked(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g (float[2] x) => (float[2] y) <bool c = {0}> {"
                      "  y = If(c) <then_branch = t () => (r) { r = test.Below<limit = 0.0>(x) }, "
                      "else_branch = e () => (r) { r = test.Halve(x) }> }");
    oph_assert_run(session, OPH_VECTOR(float, 1, 2), OPH_INPUTS(OPH_VECTOR(float, 2, 4)));
    oph_session_release(session);
}

static void loop_stops_at_its_count_or_its_condition(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g (int64 limit, bool go, float x, string word) => (float[] all) {"
                      "  last, loud, all, steps, words = Loop(limit, go, x, word) <body = b (i, c, "
                      "float v, string w) => (more, next, louder, v, i, w) {"
                      "    next = test.Add(v, v)  more = test.Below<limit = 10>(next)  louder = "
                      "test.Shout(w) }> }");
    const oph_tensor *inputs[] = {OPH_SCALAR(int64_t, 99), TRUE, OPH_SCALAR(float, 2),
                                  OPH_SCALAR(oph_string, OPH_TEXT("a"))};
    oph_assert_run(session, OPH_VECTOR(float, 2, 4, 8), inputs, 4);
    assert_fetch(session, "last", OPH_SCALAR(float, 16), inputs, 4);
    assert_fetch(session, "steps", OPH_VECTOR(int64_t, 0, 1, 2), inputs, 4);
    assert_fetch(session, "loud", OPH_SCALAR(oph_string, OPH_TEXT("a!!!")), inputs, 4);
    assert_fetch(session, "words",
                 OPH_VECTOR(oph_string, OPH_TEXT("a"), OPH_TEXT("a!"), OPH_TEXT("a!!")), inputs, 4);
    inputs[0] = OPH_SCALAR(int64_t, 2);
    oph_assert_run(session, OPH_VECTOR(float, 2, 4), inputs, 4);
    inputs[1] = FALSE;
    oph_assert_run(session, EMPTY(0), inputs, 4);
    assert_fetch(session, "last", OPH_SCALAR(float, 2), inputs, 4);
    oph_session_release(session);
}

static void carried_values_may_swap_places_and_change_shape(void **state) {
    oph_session *session =
        oph_test_session(*state, MODEL "g (int64 n, float[A] a, float[B] b) => (float[] x) {"
                                       "  x, y = Loop(n, \"\", a, b) <body = b (i, c, p, q) => (c, "
                                       "q, r) { r = test.Identity(p) }> }");
    const oph_tensor *one = OPH_VECTOR(float, 1);
    const oph_tensor *two = OPH_VECTOR(float, 2, 3);
    for (int64_t n = 0; n < 5; n++) {
        oph_assert_run(session, n % 2 ? two : one, OPH_INPUTS(OPH_SCALAR(int64_t, n), one, two));
        assert_fetch(session, "y", n % 2 ? one : two, OPH_INPUTS(OPH_SCALAR(int64_t, n), one, two));
    }
    oph_session_release(session);
}

static void scan_walks_any_axis_in_either_direction(void **state) {
    oph_session *session = oph_test_session(
        *state,
        MODEL "g (float[B] start, float[B, T] x) => (float[B] total) {"
              "  total, rows, columns = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = "
              "[-1], scan_input_directions = [1],"
              "    scan_output_axes = [0, 1], scan_output_directions = [0, 1],"
              "    body = b (sum, item) => (next, next, next) { next = test.Add(sum, item) }> }");
    assert_type(session, "rows", "float32[T, B]");
    const oph_tensor *inputs[] = {OPH_VECTOR(float, 0, 100),
                                  OPH_TENSOR(float, (2, 3), 1, 2, 3, 4, 5, 6)};
    oph_assert_run(session, OPH_VECTOR(float, 6, 115), inputs, 2);
    assert_fetch(session, "rows", OPH_TENSOR(float, (3, 2), 3, 106, 5, 111, 6, 115), inputs, 2);
    assert_fetch(session, "columns", OPH_TENSOR(float, (2, 3), 6, 5, 3, 115, 111, 106), inputs, 2);
    inputs[1] = EMPTY(2, 0);
    oph_assert_run(session, inputs[0], inputs, 2);
    assert_fetch(session, "rows", EMPTY(0, 2), inputs, 2);
    assert_fetch(session, "columns", EMPTY(2, 0), inputs, 2);
    oph_assert_run(session, EMPTY(0), OPH_INPUTS(EMPTY(0), EMPTY(0, 3)));
    oph_session_release(session);
}

static void a_stack_of_no_steps_takes_named_sizes_from_the_inputs(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g (int64 count, int64 width, float[N] x) => (float[?, N] rows) {"
                      "  rows = Loop(count, \"\") <body = b (i, go) => (go, row) { row = "
                      "test.CountUp(width) }> }");
    oph_assert_run(
        session, EMPTY(0, 2),
        OPH_INPUTS(OPH_SCALAR(int64_t, 0), OPH_SCALAR(int64_t, 2), OPH_VECTOR(float, 1, 2)));
    oph_session_release(session);
}

static void bodies_nest_and_see_the_values_around_them(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g (float[R, C] x, float k) => (float[R, C] y) {"
                      "  y = Scan(x) <num_scan_inputs = 1, body = outer (row) => (sums) {"
                      "    sums = Scan(row) <num_scan_inputs = 1, body = inner (item) => (sum) { "
                      "sum = test.Add(item, k) }> }> }");
    for (int k = 0; k < 20; k += 10)
        oph_assert_run(session, OPH_TENSOR(float, (2, 2), 1.F + k, 2.F + k, 3.F + k, 4.F + k),
                       OPH_INPUTS(OPH_TENSOR(float, (2, 2), 1, 2, 3, 4), OPH_SCALAR(float, k)));
    oph_session_release(session);
}

static void faults_in_loops_are_named_once(void **state) {
    oph_session *session =
        oph_test_session(*state, MODEL "g (float[T, N] x, float[U] other) => (float[] y) {"
                                       "  y = Scan(x, other) <num_scan_inputs = 2, body = b (row, "
                                       "unused) => (kept) { kept = test.Positives(row) }> }");
    const oph_tensor *two = OPH_VECTOR(float, 0, 0);
    oph_assert_error(
        test_run_error(session, OPH_INPUTS(OPH_TENSOR(float, (2, 2), 1, 2, 3, -4), two)),
        OPH_INVALID_ARGUMENT,
        "node \"y\" (Scan): \"kept\" is float32[1] in step 1, but was float32[2] before");
    oph_assert_error(test_run_error(session, OPH_INPUTS(OPH_TENSOR(float, (1, 1), 1), two)),
                     OPH_INVALID_ARGUMENT, "\"other\" has 2 steps, but \"x\" has 1");
    oph_error *error =
        test_run_error(session, OPH_INPUTS(OPH_TENSOR(float, (2, 1), 1, __builtin_nanf("")), two));
    assert_null(strstr(oph_error_message(error), "Scan"));
    oph_assert_error(error, OPH_OUT_OF_RANGE, "node \"kept\" (test.Positives): element 0 is NaN");
    oph_assert_run(session, OPH_TENSOR(float, (2, 1), 1, 3),
                   OPH_INPUTS(OPH_TENSOR(float, (2, 2), 1, -2, 3, -4), two));
    oph_session_release(session);
}

static void a_bad_control_node_is_refused(void **state) {
#define BAD(node) MODEL "g (float[3] x, float s, bool c) => (float[] y) { y = " node " }"
    static const char *const cases[][2] = {
        {BAD("If(s) <then_branch = t () => (x) {}, else_branch = e () => (x) {}>"),
         "the condition \"s\" is float32[], but must be one bool"},
        {BAD("If(c) <then_branch = t () => (x) {}>"),
         "the attribute \"else_branch\" (graph) is missing"},
        {BAD("If(c) <then_branch = t () => (x) {}, else_branch = e () => (c) {}>"),
         "both must be of one type"},
        {BAD("Scan(x) <num_scan_inputs = 1, body = b (p, q) => (p) {}>"),
         "\"body\" has 2 inputs, but the node gives it 1"},
        {BAD("Scan(x) <num_scan_inputs = 2, body = b (p) => (p) {}>"), "num_scan_inputs is 2"},
        {BAD("Scan(s) <num_scan_inputs = 1, body = b (p) => (p) {}>"),
         "\"s\" is scanned along axis 0, but has rank 0"},
        {BAD("Scan(s, x) <num_scan_inputs = 1, body = b (p, q) => (x) {}>"),
         "a state keeps its shape"},
        {BAD("Scan(x) <num_scan_inputs = 1, body = b (p) => (h) { h = test.New() }>"),
         "\"h\" is a handle, which cannot be stacked"},
        {BAD("If(c, c) <then_branch = t () => (x) {}, else_branch = e () => (x) {}>"),
         "it needs one input, the condition"},
        {BAD("If(c) <then_branch = t () => (x) {}, else_branch = e () => (x, x) {}>"),
         "its branches have 1 and 2 outputs"},
        {BAD("If(c) <then_branch = 1, else_branch = e () => (x) {}>"),
         "\"then_branch\" must be of kind graph, but is the int 1"},
        {BAD("Loop(\"\", c) <bdy = b (i, d) => (d) {}>"),
         "no attribute \"bdy\" (did you mean \"body\"?); the op takes body"},
        {BAD("Scan(\"\", x) <num_scan_inputs = 1, body = b (p, q) => (p) {}>"),
         "its input 0 is missing"},
        {BAD("Scan(x) <num_scan_inputs = 1, scan_input_axes = [0, 0], body = b (p) => (p) {}>"),
         "\"scan_input_axes\" has 2 items, but needs 1"},
        {BAD("Scan(x) <num_scan_inputs = 1, scan_output_directions = [2], body = b (p) => (p) {}>"),
         "has 2, but a direction is 0 or 1"},
        {BAD("Loop(\"\", c, s) <body = b (i, d, p) => (d) {}>"),
         "\"body\" has 1 output, but the node needs 2"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        oph_assert_error(test_session_error(*state, cases[i][0]), OPH_INVALID_ARGUMENT,
                         cases[i][1]);
}

#define BATCHED_SCAN(lengths)                                                                      \
    "<opset_import: [\"\" : 8, \"test\" : 1]> g (float[B] start, float[B, T] x, float w) => "      \
    "(sums) {"                                                                                     \
    "  total, sums = Scan(" lengths ", start, x) <num_scan_inputs = 1, directions = [1],"          \
    "    body = b (sum, item) => (next, shown) {"                                                  \
    "      next = test.Add(sum, item)  shown = test.Add(next, w) }> }"

static void the_scan_of_opset_8_scans_each_item_of_a_batch(void **state) {
    oph_session *session = oph_test_session(*state, BATCHED_SCAN("\"\""));
    assert_type(session, "sums", "float32[B, T]");
    const oph_tensor *inputs[] = {OPH_VECTOR(float, 0, 100),
                                  OPH_TENSOR(float, (2, 3), 1, 2, 3, 4, 5, 6),
                                  OPH_SCALAR(float, 0.5)};
    oph_assert_run(session, OPH_TENSOR(float, (2, 3), 3.5, 5.5, 6.5, 106.5, 111.5, 115.5), inputs,
                   3);
    assert_fetch(session, "total", OPH_VECTOR(float, 6, 115), inputs, 3);
    oph_session_release(session);
    oph_assert_error(test_session_error(*state, BATCHED_SCAN("w")), OPH_UNSUPPORTED,
                     "\"sequence_lens\"");
}

static void a_condition_of_open_type_is_checked_in_the_run(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g (c, float x) => (y) {"
                      "  y = If(c) <then_branch = t () => (x) {}, else_branch = e () => (x) {}> }");
    oph_assert_error(
        test_run_error(session, OPH_INPUTS(OPH_VECTOR(bool, true, true), OPH_SCALAR(float, 1))),
        OPH_INVALID_ARGUMENT, "the condition \"c\" is bool[2], but must be one bool");
    oph_assert_run(session, OPH_SCALAR(float, 1), OPH_INPUTS(TRUE, OPH_SCALAR(float, 1)));
    oph_session_release(session);
}

static void handles_are_captured_carried_and_let_go(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g (float[T] x) => (int64 n) {"
                      "  outer = test.New()  first = test.New()"
                      "  last, seen = Scan(first, x) <num_scan_inputs = 1, body = b (int64 old, "
                      "item) => (int64 fresh, number) {"
                      "    done = test.Append<digit = 7>(outer)  number = test.Read(old)  fresh = "
                      "test.New()  also = test.Append<digit = 4>(fresh) }>"
                      "  n = test.Read(outer) }");
    const oph_tensor *x = OPH_VECTOR(float, 0, 0, 0);
    assert_type(session, "last", "resource<test.Number>");
    oph_assert_run(session, OPH_SCALAR(int64_t, 777), OPH_INPUTS(x));
    assert_fetch(session, "seen", OPH_VECTOR(int64_t, 0, 4, 4), OPH_INPUTS(x));
    oph_assert_live(*state, 0);
    oph_assert_destroyed(*state, 10);
    oph_session_release(session);
}

static void fed_handles_may_be_chosen_or_replaced(void **state) {
    oph_session *loader = oph_test_session(
        *state, MODEL "g () => (int64 h) { h = test.New()  a = test.Append<digit = 7>(h) }");
    oph_value *handle = oph_test_run(loader, NULL, 0);
    const oph_tensor *fed = oph_value_tensor(handle);
    /* No op takes `b` or `c` as it comes, so only their neighbours show that they are handles. */
    oph_session *session = oph_test_session(
        *state, MODEL "g (bool first, int64 count, int64 a, int64 b, int64 c) => (int64 n) {"
                      "  h = If(first) <then_branch = t () => (a) {}, else_branch = e () => (b) {}>"
                      "  n = test.Read(h)"
                      "  last = Loop(count, \"\", c) <body = l (i, go, old) => (go, fresh) { fresh "
                      "= test.New() }>"
                      "  m = test.Read(last) }");
    for (int64_t turn = 0; turn < 2; turn++) {
        const oph_tensor *inputs[] = {OPH_SCALAR(bool, turn), OPH_SCALAR(int64_t, turn), fed, fed,
                                      fed};
        oph_assert_run(session, OPH_SCALAR(int64_t, 7), inputs, 5);
        assert_fetch(session, "m", OPH_SCALAR(int64_t, turn ? 0 : 7), inputs, 5);
    }
    oph_value_release(handle);
    oph_session_release(session);
    oph_session_release(loader);
}

static void a_fed_handle_is_found_through_any_chain_of_choices(void **state) {
    enum { LENGTH = 200 };
    char *text = NULL;
    FILE *model = open_memstream(&text, &(size_t){0});
    assert_non_null(model);
    (void)fputs(MODEL "g (bool c, int64 h0, int64 other, int64 count) => (int64 n) {", model);
    for (int i = 0; i < LENGTH; i++)
        (void)fprintf(model,
                      " h%d = If(c) <then_branch = t () => (r) { r, k = test.Forward(h%d, count) },"
                      " else_branch = e () => (other) {}>",
                      i + 1, i);
    (void)fprintf(model, " n = test.Read(h%d) }", LENGTH);
    assert_int_equal(fclose(model), 0);
    oph_session *session = oph_test_session(*state, text);
    free(text);
    assert_type(session, "h0", "resource<test.Number>");
    assert_type(session, "other", "resource<test.Number>");
    assert_type(session, "count", "int64[]");
    oph_session_release(session);
}

static void a_pure_map_gives_the_same_on_many_threads(void **state) {
    enum { ROWS = 500 };
    oph_test *test = *state;
    oph_session *session = NULL;
    oph_assert_ok(test_create_session(
        test->host,
        MODEL
        "g (float[2, T] x, float[2] k) => (float[T, 2] y) {"
        "  y = Scan(x) <num_scan_inputs = 1, scan_input_axes = [1], body = b (item) => (sum) {"
        "    h = test.New()  n = test.Read(h)  kept = test.Positives(item)  sum = test.Add(kept, "
        "k) }> }",
        SESSION_OPTIONS(.threads = 4), &session));
    float x[2][ROWS];
    float y[ROWS][2];
    for (int i = 0; i < 2 * ROWS; i++)
        y[i % ROWS][i / ROWS] = (x[i / ROWS][i % ROWS] = (float)i + 1) + 0.5F;
    const oph_tensor input = {
        .data = x, .dtype = OPH_FLOAT32, .rank = 2, .shape = (const int64_t[]){2, ROWS}};
    const oph_tensor expected = {
        .data = y, .dtype = OPH_FLOAT32, .rank = 2, .shape = (const int64_t[]){ROWS, 2}};
    const oph_tensor *k = OPH_VECTOR(float, 0.5F, 0.5F);
    for (int round = 0; round < 20; round++) {
        x[0][333] = __builtin_nanf("");
        oph_assert_error(test_run_error(session, OPH_INPUTS(&input, k)), OPH_OUT_OF_RANGE,
                         "node \"kept\" (test.Positives): element 0 is NaN");
        x[0][333] = 334;
        oph_assert_run(session, &expected, OPH_INPUTS(&input, k));
    }
    oph_session_release(session);
}

static void an_endless_loop_ends_at_its_deadline(void **state) {
    oph_test *test = *state;
    oph_session *session = NULL;
    oph_assert_ok(test_create_session(
        test->host,
        MODEL
        "g (float x) => (float y) { y = Loop(\"\", \"\", x) <body = b (i, c, v) => (c, v) {}> }",
        SESSION_OPTIONS(.deadline_microseconds = 5000), &session));
    oph_assert_error(test_run_error(session, OPH_INPUTS(OPH_SCALAR(float, 1))),
                     OPH_DEADLINE_EXCEEDED, "its deadline of 5 ms");
    oph_session_release(session);
}

static oph_error *run_everything(oph_host *host, void *context) {
    (void)context;
    oph_session *session = NULL;
    oph_error *error = test_ops_register(host);
    if (!error)
        error = oph_test_create_session(
            host,
            MODEL
            "g (int64 given, float[2, T] x, int64 n, bool c, string[1] word) => (float[] y, "
            "string[] words, int64 h) <float[2] w = {1, 2}> {"
            "  h = test.Load<shared_name = \"a\">()  half = test.Halve(w)  number = local.F(h)"
            "  y = Scan(x) <num_scan_inputs = 1, scan_input_axes = [1], body = b (item) => (out) { "
            "out = test.Weigh(item, half) }>"
            "  last, words = Loop(n, c, word) <body = b (i, go, said) => (go, loud, loud) {"
            "    loud = If(go) <then_branch = t () => (r) { r = test.Shout(said) }, else_branch = "
            "e () => (said) {}> }>"
            "  unused = test.Read(given) }" FUNCTION
            "F (h) => (n) { t = test.Tick()  d = test.Append<digit = 1>(h)  n = test.Read(h) }",
            &session);
    if (!error)
        error = test_run_error(session, OPH_INPUTS(NULL, OPH_TENSOR(float, (2, 2), 1, 2, 3, 4),
                                                   OPH_SCALAR(int64_t, 3), TRUE,
                                                   OPH_VECTOR(oph_string, OPH_TEXT("a"))));
    oph_session_release(session);
    return error;
}

static void every_allocation_may_fail(void **state) {
    assert_true(oph_test_fail_each_allocation_of_host(*state, run_everything, NULL) > 50);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ops_test(if_runs_only_the_branch_that_is_taken),
        ops_test(a_constant_condition_leaves_the_other_branch_unchecked),
        ops_test(loop_stops_at_its_count_or_its_condition),
        ops_test(carried_values_may_swap_places_and_change_shape),
        ops_test(scan_walks_any_axis_in_either_direction),
        ops_test(a_stack_of_no_steps_takes_named_sizes_from_the_inputs),
        ops_test(bodies_nest_and_see_the_values_around_them),
        ops_test(faults_in_loops_are_named_once),
        ops_test(a_bad_control_node_is_refused),
        ops_test(the_scan_of_opset_8_scans_each_item_of_a_batch),
        ops_test(a_condition_of_open_type_is_checked_in_the_run),
        ops_test(handles_are_captured_carried_and_let_go),
        ops_test(fed_handles_may_be_chosen_or_replaced),
        ops_test(a_fed_handle_is_found_through_any_chain_of_choices),
        ops_test(a_pure_map_gives_the_same_on_many_threads),
        ops_test(an_endless_loop_ends_at_its_deadline),
        oph_unit_test(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
