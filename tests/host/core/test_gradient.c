/* The Gradient node. Expected values are worked by hand from the formulas beside them. */
#include "ops.h"

static oph_code multiply(oph_call *call) {
    const oph_tensor *a = oph_input(call, 0);
    for (int64_t i = 0; i < oph_count(a); i++)
        oph_f32(oph_output(call, 0))[i] =
            oph_f32(a)[i] * oph_f32(oph_input(call, 1))[i] * oph_float_attribute(call, 0);
    return OPH_OK;
}

static int skipped_gradients;

static oph_code multiply_gradient(oph_call *call) {
    const oph_tensor *gradient = oph_input(call, 0);
    for (int side = 0; side < 2; side++) {
        skipped_gradients += !oph_output(call, side);
        for (int64_t i = 0; oph_output(call, side) && i < oph_count(gradient); i++)
            oph_f32(oph_output(call, side))[i] = oph_f32(gradient)[i] *
                                                 oph_f32(oph_input(call, 2 - side))[i] *
                                                 oph_float_attribute(call, 0);
    }
    return OPH_OK;
}

/* y = x * x. Its gradient takes the optional output, which the models below leave out. */
static oph_code square(oph_call *call) {
    float x = *oph_f32(oph_input(call, 0));
    *oph_f32(oph_output(call, 0)) = x * x;
    if (oph_output(call, 1)) *oph_f32(oph_output(call, 1)) = 2 * x;
    return OPH_OK;
}

#define OP(...) (&(const oph_op){.size = sizeof(oph_op), .signature = __VA_ARGS__})

static oph_error *register_ops(oph_host *host) {
    const oph_op *const ops[] = {
        OP("Mul<by: float = 1>(a: float32[*S], b: float32[*S]) -> (c: float32[*S])",
           .compute = multiply, .gradient = "MulGrad"),
        OP("MulGrad<by: float>(c_grad: float32[*S], a: float32[*S], b: float32[*S]) -> (a_grad?: "
           "float32[*S], b_grad?: float32[*S])",
           .compute = multiply_gradient),
        OP("Square(x: float32[]) -> (y: float32[], slope?: float32[])", .compute = square,
           .gradient = "SquareGrad"),
        OP("SquareGrad<by: float = 1>(y_grad: float32[], slope: float32[]) -> (x_grad: float32[])",
           .compute = multiply),
        OP("Broken(x: float32[]) -> (z: float32[], slope?: float32[])", .compute = square,
           .gradient = "SquareGrad"),
        NULL,
    };
    return oph_host_register_plugin(
        host, "d", &(oph_plugin){.size = sizeof(oph_plugin), .domain = "d", .ops = ops}, NULL);
}

static int setup(void **state) {
    int status = test_ops_setup(state);
    if (status == 0) oph_assert_ok(register_ops(((oph_test *)*state)->host));
    return status;
}

#define GRADIENT "ai.onnx.preview.training.Gradient"
#define S(value) OPH_SCALAR(float, value)

static void gradients_add_up_over_every_use_and_pass_through_functions(void **state) {
    /* y = 3 (x w) x, so dy/dx = 6 x w and dy/dw = 3 x x. The node comes first on purpose. */
    oph_session *session = oph_test_session(
        *state, MODEL "g (float[N] x, float[N] w) => (float[N] dx) { dx, dw = " GRADIENT
                      "<xs = [\"x\", \"w\"], y = \"y\">(x, w)"
                      "  p = local.F(x, w)  y = d.Mul<by = 3.0>(p, x) }" FUNCTION
                      "F (a, b) => (c) { c = d.Mul(a, b) }");
    const oph_tensor *inputs[] = {OPH_VECTOR(float, 1, 2), OPH_VECTOR(float, 5, 7)};
    assert_type(session, "dw", "float32[N]");
    skipped_gradients = 0;
    oph_assert_run(session, OPH_VECTOR(float, 30, 84), inputs, 2);
    assert_int_equal(skipped_gradients, 1);
    assert_fetch(session, "dw", OPH_VECTOR(float, 3, 12), inputs, 2);
    oph_session_release(session);
}

#define SCAN_MODEL                                                                                 \
    MODEL "g (float start, float[T] x, float w) => (float dw) {"                                   \
          "  last, all = Scan(start, x) <num_scan_inputs = 1, scan_input_directions = [1], body "  \
          "= b (h, item) => (next, square) {"                                                      \
          "    ww = d.Square(w)  p = d.Mul(h, item)  next = d.Mul(p, ww)  square = "               \
          "d.Square(item) }>"                                                                      \
          "  ds, dx, dw = " GRADIENT "<xs = [\"start\", \"x\", \"w\"], y = \"last\">(start, x, w)" \
          "  dall = " GRADIENT "<xs = [\"x\"], y = \"all\">(x) }"

static void gradients_pass_through_time(void **state) {
    /* last = start x0 x1 w^4, and the sum of all is x0^2 + x1^2. */
    oph_session *session = oph_test_session(*state, SCAN_MODEL);
    const oph_tensor *inputs[] = {S(7), OPH_VECTOR(float, 3, 5), S(2)};
    oph_assert_run(session, S(7 * 15 * 4 * 8), inputs, 3);
    assert_fetch(session, "ds", S(15 * 16), inputs, 3);
    assert_fetch(session, "dx", OPH_VECTOR(float, 7 * 5 * 16, 7 * 3 * 16), inputs, 3);
    assert_fetch(session, "dall", OPH_VECTOR(float, 6, 10), inputs, 3);
    inputs[1] = EMPTY(0);
    oph_assert_run(session, S(0), inputs, 3);
    assert_fetch(session, "ds", S(1), inputs, 3);
    assert_fetch(session, "dx", EMPTY(0), inputs, 3);
    oph_session_release(session);
}

static void gradients_pass_through_nested_scans_along_any_axis(void **state) {
    /* y[j] is the product of column j, times k once for each row. */
    oph_session *session = oph_test_session(
        *state, MODEL "g (float[R, C] x, float k) => (float[R, C] dx) <float one = {1}> {"
                      "  y = Scan(x) <num_scan_inputs = 1, scan_input_axes = [1], body = outer "
                      "(column) => (product) {"
                      "    product = Scan(one, column) <num_scan_inputs = 1, body = inner (p, "
                      "item) => (q) { t = d.Mul(item, k)  q = d.Mul(p, t) }> }>"
                      "  dx, dk = " GRADIENT "<xs = [\"x\", \"k\"], y = \"y\">(x, k) }");
    const oph_tensor *inputs[] = {OPH_TENSOR(float, (2, 3), 1, 2, 3, 4, 5, 6), S(10)};
    oph_assert_run(session, OPH_TENSOR(float, (2, 3), 400, 500, 600, 100, 200, 300), inputs, 2);
    assert_fetch(session, "dk", S(20 * (4 + 10 + 18)), inputs, 2);
    oph_session_release(session);
}

static void gradients_pass_through_a_loop_with_a_branch_in_it(void **state) {
    /* While v is below 10 it is squared, and then multiplied by w: from 2, y = x^4 w. */
    oph_session *session = oph_test_session(
        *state, MODEL "g (int64 n, float x, float w) => (float dx) {"
                      "  y = Loop(n, \"\", x) <body = b (i, c, float v) => (c, next) { small = "
                      "test.Below<limit = 10>(v)"
                      "    next = If(small) <then_branch = t () => (r) { r = d.Square(v) }, "
                      "else_branch = e () => (r) { r = d.Mul(v, w) }> }>"
                      "  dx, dw = " GRADIENT "<xs = [\"x\", \"w\"], y = \"y\">(x, w) }");
    const oph_tensor *inputs[] = {OPH_SCALAR(int64_t, 3), S(2), S(5)};
    oph_assert_run(session, S(4 * 8 * 5), inputs, 3);
    assert_fetch(session, "dw", S(16), inputs, 3);
    oph_session_release(session);
}

static void a_branch_hands_over_what_cannot_be_computed_again(void **state) {
    /* Tick has state, so the factor must be the one that the forward pass saw. */
    oph_session *session = oph_test_session(
        *state, MODEL "g (bool c, float x) => (float dx) {"
                      "  y = If(c) <then_branch = t () => (r) { n = test.Tick()  k = Cast<to = "
                      "1>(n)  r = d.Mul(x, k) }, else_branch = e () => (x) {}>"
                      "  dx = " GRADIENT "<xs = [\"x\"], y = \"y\">(x) }");
    for (int run = 1; run <= 3; run++)
        oph_assert_run(session, S(run), OPH_INPUTS(OPH_SCALAR(bool, true), S(5)));
    oph_assert_run(session, S(1), OPH_INPUTS(OPH_SCALAR(bool, false), S(5)));
    oph_session_release(session);
}

/* The bytes that a session holds for the gradient of y = x t^length, with t^length in one step. */
static int64_t bytes_for_body(oph_test *test, int length) {
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    assert_non_null(stream);
    (void)fprintf(stream,
                  MODEL "g (float x, float[1] m) => (float[1] dm) { dm = " GRADIENT
                        "<xs = [\"m\"], y = \"y\">(m)"
                        "  y = Scan(x, m) <num_scan_inputs = 1, body = b (v0, t) => (v%d) {",
                  length);
    for (int i = 0; i < length; i++) (void)fprintf(stream, " v%d = d.Mul(v%d, t)", i + 1, i);
    (void)fputs(" }> }", stream);
    assert_int_equal(fclose(stream), 0);
    int64_t before = test->live_bytes;
    oph_session *session = oph_test_session(test, text);
    free(text);
    int64_t bytes = test->live_bytes - before;
    oph_assert_run(session, OPH_VECTOR(float, 3.0F * length),
                   OPH_INPUTS(S(3), OPH_VECTOR(float, 1)));
    oph_session_release(session);
    return bytes;
}

static void the_gradient_of_a_long_body_takes_memory_in_proportion(void **state) {
    oph_test *test = *state;
    oph_assert_ok(oph_host_load_plugin(test->host, "std", NULL));
    assert_true(bytes_for_body(test, 2000) < 5 * bytes_for_body(test, 500));
}

static void a_branch_hands_over_values_in_only_some_steps(void **state) {
    /* Each step whose flag is set multiplies by all of w, in a Scan that the other steps lack. */
#define STEP                                                                                       \
    "next = If(flag) <else_branch = e () => (v) {}, then_branch = t () => (r) {"                   \
    "  r = Scan(v, w) <num_scan_inputs = 1, body = b (p, k) => (q) { q = d.Mul(p, k) }> }>"
#define OVER_FLAGS(nodes)                                                                          \
    MODEL "g (bool[2, 2] flags, float x, float[2] w) => (float[2] dw) <int64 two = {2}> {"         \
          "  dw = " GRADIENT "<xs = [\"w\"], y = \"y\">(w)" nodes "}"
    static const char *const models[] = {
        OVER_FLAGS("y = Scan(x, flags) <num_scan_inputs = 1, body = b (u, row) => (z) {"
                   "  z = Scan(u, row) <num_scan_inputs = 1, body = b (v, flag) => (next) {" STEP
                   "}> }>"),
        OVER_FLAGS(
            "y = Loop(two, \"\", x) <body = b (i, c, float u) => (c, z) { row = Gather(flags, i)"
            "  z = Loop(two, \"\", u) <body = b (j, go, float v) => (go, next) {"
            "  flag = Gather(row, j) " STEP "}> }>"),
    };
    for (int model = 0; model < 2; model++) {
        oph_session *session = oph_test_session(*state, models[model]);
        for (unsigned bits = 0; bits < 16; bits++) {
            /* With n flags set, y = x (w0 w1)^n, and w0 w1 is 2. */
            int count = __builtin_popcount(bits);
            float slope = 3 * (float)(count << count);
            const oph_tensor *flags =
                OPH_TENSOR(bool, (2, 2), bits & 1, bits & 2, bits & 4, bits & 8);
            oph_assert_run(session, OPH_VECTOR(float, slope, slope / 2),
                           OPH_INPUTS(flags, S(3), OPH_VECTOR(float, 1, 2)));
        }
        oph_session_release(session);
    }
}

static void a_loop_hands_over_values_whose_shapes_change(void **state) {
    /* Step i multiplies by the sum of the first i + 1 elements of w, so y = x w0 (w0 + w1). */
    oph_session *session = oph_test_session(
        *state, MODEL "g (int64 n, float x, float[2] w) => (float[2] dw) <int64 zero = {0}, int64 "
                      "one = {1}> { y = Loop(n, \"\", x) <body = b (i, c, v) => (c, next) {"
                      "  end = Add(i, one)  indices = Range(zero, end, one)"
                      "  part = Gather(w, indices)  sum = ReduceSum<keepdims = 0>(part)"
                      "  next = Mul(v, sum) }>"
                      "  dw = " GRADIENT "<xs = [\"w\"], y = \"y\">(w) }");
    oph_assert_run(session, OPH_VECTOR(float, 10 * (2 * 2 + 3), 10 * 2),
                   OPH_INPUTS(OPH_SCALAR(int64_t, 2), S(10), OPH_VECTOR(float, 2, 3)));
    oph_session_release(session);
}

static void an_inner_scan_whose_length_changes_is_named_as_the_cause(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g (int64 n, float x, float[2] w) => (float[2] dw) <int64 zero = {0}, int64 "
                      "one = {1}> { y = Loop(n, \"\", x) <body = b (i, c, v) => (c, next) {"
                      "  end = Add(i, one)  indices = Range(zero, end, one)"
                      "  part = Gather(w, indices)"
                      "  next = Scan(v, part) <num_scan_inputs = 1, body = inner (p, item) => (q) {"
                      "    q = Mul(p, item) }> }>"
                      "  dw = " GRADIENT "<xs = [\"w\"], y = \"y\">(w) }");
    const oph_tensor *w = OPH_VECTOR(float, 2, 3);
    oph_assert_error(test_run_error(session, OPH_INPUTS(OPH_SCALAR(int64_t, 2), S(10), w)),
                     OPH_INVALID_ARGUMENT, "a Scan inside this loop must always take the same");
    oph_assert_run(session, OPH_VECTOR(float, 10, 0), OPH_INPUTS(OPH_SCALAR(int64_t, 1), S(10), w));
    oph_session_release(session);
}

static void a_loop_of_no_steps_passes_a_gradient_on_whatever_its_body_gives(void **state) {
    oph_session *session =
        oph_test_session(*state, MODEL "g (int64 n, float[N] x, float[2] w) => (float[N] dx) {"
                                       "  y = Loop(n, \"\", x) <body = b (i, c, v) => (c, next) {"
                                       "  sum = ReduceSum(v)  next = Mul(sum, w) }>"
                                       "  dx = " GRADIENT "<xs = [\"x\"], y = \"y\">(x) }");
    oph_assert_run(
        session, OPH_VECTOR(float, 1, 1, 1),
        OPH_INPUTS(OPH_SCALAR(int64_t, 0), OPH_VECTOR(float, 4, 5, 6), OPH_VECTOR(float, 2, 3)));
    oph_session_release(session);
}

static void a_gradient_may_feed_another_or_lie_in_a_constant_branch(void **state) {
    /* Two steps of descent on x^2: each subtracts a quarter of the slope, and so halves x. */
    oph_session *session = oph_test_session(
        *state, MODEL "g (float x) => (float z) <bool yes = {1}> { y = local.Step(x)"
                      "  z = If(yes) <then_branch = t () => (r) { r = local.Step(y) }, "
                      "else_branch = e () => (y) {}> }" FUNCTION
                      "Step (x) => (next) { loss = d.Square(x)  slope = " GRADIENT
                      "<xs = [\"x\"], y = \"loss\">(x)  half = test.Halve(slope)"
                      "  quarter = test.Halve(half)  next = Sub(x, quarter) }");
    oph_assert_run(session, S(3), OPH_INPUTS(S(12)));
    oph_session_release(session);
}

static void a_branch_that_cannot_run_spoils_no_gradient_of_the_other(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g (bool c, float[2] x) => (float[2] dx) <int64[1] five = {5}> {"
                      "  y = If(c) <then_branch = t () => (r) { a = Reshape(x, five)  r = Tanh(a) "
                      "}, else_branch = e () => (r) { r = d.Mul(x, x) }>"
                      "  dx = " GRADIENT "<xs = [\"x\"], y = \"y\">(x) }");
    const oph_tensor *x = OPH_VECTOR(float, 1, 2);
    oph_assert_run(session, OPH_VECTOR(float, 2, 4), OPH_INPUTS(OPH_SCALAR(bool, false), x));
    oph_assert_error(test_run_error(session, OPH_INPUTS(OPH_SCALAR(bool, true), x)),
                     OPH_INVALID_ARGUMENT, "node \"a\" (Reshape)");
    oph_session_release(session);
}

/* If each gradient went over all that comes before it, the limit on work would refuse these. */
static void thousands_of_gradients_cost_no_more_than_their_own_paths(void **state) {
    enum { COUNT = 8000 };
    for (int is_shared = 0; is_shared < 2; is_shared++) {
        char *text = NULL;
        FILE *model = open_memstream(&text, &(size_t){0});
        assert_non_null(model);
        (void)fputs(MODEL "g (float v0, float x) => (float d0) {", model);
        for (int i = 0; i < COUNT; i++) {
            char x[16] = "x";
            if (!is_shared) (void)snprintf(x, sizeof x, "v%d", i);
            (void)fprintf(model,
                          " v%d = Neg(v%d)  y%d = d.Mul(%s, v%d)  d%d = " GRADIENT
                          "<xs = [\"%s\"], y = \"y%d\">(%s)",
                          i + 1, i, i, x, i, i, x, i, x);
        }
        (void)fputc('}', model);
        assert_int_equal(fclose(model), 0);
        oph_session *session = oph_test_session(*state, text);
        free(text);
        oph_assert_run(session, S(is_shared ? 3 : 6), OPH_INPUTS(S(3), S(5)));
        oph_session_release(session);
    }
}

/* Each of the gradients is the x of the next. */
static int64_t bytes_for_chain(oph_test *test, int length) {
    char *text = NULL;
    FILE *model = open_memstream(&text, &(size_t){0});
    assert_non_null(model);
    (void)fprintf(model, MODEL "g (float x0) => (float x%d) {", length);
    for (int i = 0; i < length; i++)
        (void)fprintf(model,
                      " y%d = d.Square(x%d)  x%d = " GRADIENT "<xs = [\"x%d\"], y = \"y%d\">(x%d)",
                      i, i, i + 1, i, i, i);
    (void)fputc('}', model);
    assert_int_equal(fclose(model), 0);
    int64_t before = test->live_bytes;
    oph_session *session = oph_test_session(test, text);
    free(text);
    int64_t bytes = test->live_bytes - before;
    oph_session_release(session);
    return bytes;
}

static void a_chain_of_gradients_takes_memory_in_proportion(void **state) {
    oph_test *test = *state;
    oph_assert_ok(oph_host_load_plugin(test->host, "std", NULL));
    assert_true(bytes_for_chain(test, 4000) < 5 * bytes_for_chain(test, 1000));
}

static void a_gradient_is_never_silently_zero(void **state) {
#define BAD(nodes)                                                                                 \
    MODEL "g (float x, float[2] v, int64 i) => (float[] dx) <float k = {1}> { " nodes " }"
#define OF_X " dx = " GRADIENT "<xs = [\"x\"], y = \"y\">(x)"
    static const struct {
        const char *graph;
        oph_code code;
        const char *message;
    } cases[] = {
        {BAD("h = test.Halve(x)  y = d.Square(h)" OF_X), OPH_UNSUPPORTED,
         "node \"h\" (test.Halve): the op lies on the path of a gradient, but has none"},
        {BAD("y = Scan(x, v) <num_scan_inputs = 1, body = b (s, item) => (n) { n = test.Halve(s) "
             "}>" OF_X),
         OPH_UNSUPPORTED, "node \"n\" (test.Halve): the op lies"},
        {BAD("unused, y = d.Square(x)" OF_X), OPH_UNSUPPORTED,
         "its output \"slope\" lies on the path of a gradient, but \"d.SquareGrad\" takes no"},
        {BAD("y = d.Mul(v, v)" OF_X), OPH_UNSUPPORTED, "\"y\" does not depend on \"x\""},
        {BAD("y = d.Broken(x)" OF_X), OPH_INVALID_ARGUMENT,
         "its gradient op \"d.SquareGrad\" has the input \"y_grad\""},
        {BAD("y = test.Below<limit = 0>(x)" OF_X), OPH_INVALID_ARGUMENT, "\"y\" is not a float"},
        {BAD("dx = " GRADIENT "<xs = [\"k\"], y = \"x\">(k)"), OPH_INVALID_ARGUMENT,
         "\"k\" is a constant"},
        {BAD("dx = " GRADIENT "<xs = [\"i\"], y = \"x\">(i)"), OPH_INVALID_ARGUMENT,
         "\"i\" is not a float"},
        {BAD("dx = " GRADIENT "<xs = [\"x\"], y = \"x\">(v)"), OPH_UNSUPPORTED,
         "must be \"x\" itself"},
        {BAD("dx = Loop(i, \"\") <body = b (j, c) => (c, dx) { y = d.Square(x)" OF_X "}>"),
         OPH_UNSUPPORTED, "a gradient cannot be taken inside the body"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        oph_assert_error(test_session_error(*state, cases[i].graph), cases[i].code,
                         cases[i].message);
    /* Off the path, an op needs no gradient. */
    oph_assert_ok(test_session_error(
        *state, BAD("h = test.Halve(x)  c = test.Halve(v)  y = d.Square(x)" OF_X)));
}

static oph_error *differentiate(oph_host *host, void *context) {
    (void)context;
    oph_session *session = NULL;
    oph_error *error = oph_test_create_session(host, SCAN_MODEL, &session);
    if (!error) error = test_run_error(session, OPH_INPUTS(S(7), OPH_VECTOR(float, 3, 5), S(2)));
    oph_session_release(session);
    return error;
}

static void every_allocation_may_fail(void **state) {
    oph_test *test = *state;
    oph_assert_ok(oph_host_load_plugin(test->host, "std", NULL));
    assert_true(oph_test_fail_each_allocation(test, differentiate, NULL) > 10);
}

#define gradient_test(function) cmocka_unit_test_setup_teardown(function, setup, oph_test_teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        gradient_test(gradients_add_up_over_every_use_and_pass_through_functions),
        gradient_test(gradients_pass_through_time),
        gradient_test(gradients_pass_through_nested_scans_along_any_axis),
        gradient_test(gradients_pass_through_a_loop_with_a_branch_in_it),
        gradient_test(a_branch_hands_over_what_cannot_be_computed_again),
        gradient_test(the_gradient_of_a_long_body_takes_memory_in_proportion),
        gradient_test(a_branch_hands_over_values_in_only_some_steps),
        gradient_test(a_loop_hands_over_values_whose_shapes_change),
        gradient_test(an_inner_scan_whose_length_changes_is_named_as_the_cause),
        gradient_test(a_loop_of_no_steps_passes_a_gradient_on_whatever_its_body_gives),
        gradient_test(a_gradient_may_feed_another_or_lie_in_a_constant_branch),
        gradient_test(a_branch_that_cannot_run_spoils_no_gradient_of_the_other),
        gradient_test(thousands_of_gradients_cost_no_more_than_their_own_paths),
        gradient_test(a_chain_of_gradients_takes_memory_in_proportion),
        gradient_test(a_gradient_is_never_silently_zero),
        gradient_test(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
