/* An op's definition as its fallback and its gradient. Expected values are worked by hand. */
#include "ops.h"

#include <stdio.h>

static int kernel_runs;

static oph_code cube(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    kernel_runs++;
    for (int64_t i = 0; i < oph_count(x); i++)
        oph_f32(oph_output(call, 0))[i] = oph_f32(x)[i] * oph_f32(x)[i] * oph_f32(x)[i];
    return OPH_OK;
}

/* Adds up the last axis of a vector, and the first of anything else. */
static oph_code define_total(oph_call *call, const char **out_definition) {
    int32_t rank = oph_input_type(call, 0)->rank;
    if (rank < 1) return oph_fail(call, OPH_INVALID_ARGUMENT, "the rank is %d", rank);
    char *text = oph_scratch(call, 128);
    if (!text) return OPH_FAILED;
    snprintf(text, 128,
             "axes = Constant<value_ints = [%d]>()  y = ReduceSum<keepdims = 0>(x, axes)",
             rank - 1);
    *out_definition = text;
    return OPH_OK;
}

static oph_code define_nothing(oph_call *call, const char **out_definition) {
    (void)call;
    (void)out_definition;
    return OPH_OK;
}

static oph_code refuse_odd_lengths(oph_call *call) {
    oph_dim length = oph_input_type(call, 0)->dims[0];
    return length > 0 && length % 2 ? oph_fail(call, OPH_INVALID_ARGUMENT, "the length is odd")
                                    : OPH_OK;
}

#define OP(...) (&(const oph_op){.size = sizeof(oph_op), .signature = __VA_ARGS__})
#define CUBE "square = Mul(x, x)  y = Mul(square, x)"

static oph_error *register_ops(oph_host *host) {
    const oph_op *const ops[] = {
        OP("Cube(x: T[*S]) -> (y: T[*S]) where T: number", .definition = CUBE),
        OP("Scale<by: float = 2, axis?: int>(x: T[*S], most?: T[]) -> (y: T[*S], plain?: T[*S])",
           .definition = "k = Constant<value_float = @by>()  factor = CastLike(k, x)\n"
                         "plain = Mul(x, factor)  y = Clip(plain, \"\", most)"),
        OP("Total(x: T) -> (y: T)", .define = define_total),
        OP("Twice(x: T) -> (y: T)", .definition = "once = d.Total(x)  y = d.Total(once)"),
        OP("Pairs(x: float32[N], w: float32[N]) -> (y: float32[N])", .definition = "y = Add(x, w)",
           .infer = refuse_odd_lengths),
        OP("Swap(xs: T...) -> (ys: T...)",
           .definition = "\"ys[0]\" = Identity(\"xs[1]\")  \"ys[1]\" = Identity(\"xs[0]\")"),
        OP("Old(x: float32[N]) -> (y: float32[1, N])",
           .definition = "<opset_import: [\"\" : 11]> y = Unsqueeze<axes = [0]>(x)"),
        OP("Pick(flag: bool[], x: float32[*S]) -> (y: float32[*S])",
           .definition = "y = If(flag) <then_branch = a () => (p) { p = d.Cube(x) },"
                         "              else_branch = b () => (q) { q = Neg(x) }>"),
        OP("Double(x: float32[*S]) -> (y: float32[*S])", .definition = "y = Add(x, x)",
           .gradient = "DoubleGrad"),
        OP("DoubleGrad(y_grad: float32[*S]) -> (x_grad: float32[*S])",
           .definition = "x_grad = Sum(y_grad, y_grad, y_grad)"),
        OP("Effect(x: float32[*S]) -> (y: float32[*S])", .definition = CUBE, .compute = cube,
           .flags = OPH_OP_EFFECT),
        OP("Endless(x: T) -> (y: T)", .definition = "y = d.Endless(x)"),
        OP("Silent(x: T) -> (y: T)", .define = define_nothing),
        OP("Lazy(x: T) -> (y: T)", .definition = "z = Neg(x)"),
        OP("Lost(x: T) -> (y: T)", .definition = "y = Sigmod(x)"),
        OP("Stray(x: T) -> (y: T)", .definition = "y = Elu<alpha = @alpha>(x)"),
        OP("Liar(x: T[*S]) -> (y: T[*S])", .definition = "y = Concat<axis = 0>(x, x)"),
        OP("Slope(x: T) -> (y: T)", .definition = "n = Neg(x)  y = ai.onnx.preview.training."
                                                  "Gradient<xs = [\"x\"], y = \"n\">(x)"),
        NULL,
    };
    const oph_kernel *const kernels[] = {
        &(oph_kernel){
            .size = sizeof(oph_kernel), .op = "Cube", .dtype = OPH_FLOAT32, .compute = cube},
        NULL};
    return oph_host_register_plugin(
        host, "d",
        &(oph_plugin){.size = sizeof(oph_plugin), .domain = "d", .ops = ops, .kernels = kernels},
        NULL);
}

static int setup(void **state) {
    int status = test_ops_setup(state);
    if (status == 0) oph_assert_ok(register_ops(((oph_test *)*state)->host));
    kernel_runs = 0;
    return status;
}

#define GRADIENT "ai.onnx.preview.training.Gradient"
#define F(...) OPH_VECTOR(float, __VA_ARGS__)
#define S(value) OPH_SCALAR(float, value)

static void a_type_with_no_kernel_runs_the_definition(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g (float[N] a, int64[N] b) => (p) { p = d.Cube(a)  q = d.Cube(b) }");
    const oph_tensor *inputs[] = {F(1, 2), OPH_VECTOR(int64_t, 3, -4)};
    assert_fetch(session, "q", OPH_VECTOR(int64_t, 27, -64), inputs, 2);
    assert_int_equal(kernel_runs, 0);
    assert_fetch(session, "p", F(1, 8), inputs, 2);
    assert_int_equal(kernel_runs, 1);
    oph_value *value = NULL;
    oph_assert_error(
        oph_session_run(session, NULL, inputs, 2, (const char *[]){"square"}, &value, 1),
        OPH_NOT_FOUND, "no value \"square\"");
    oph_session_release(session);
}

static void an_unknown_type_is_decided_in_each_run(void **state) {
    oph_session *session = oph_test_session(*state, MODEL "g (x) => (y) { y = d.Cube(x) }");
    oph_test_close(*state);
    for (int round = 1; round <= 2; round++) {
        oph_assert_run(session, OPH_VECTOR(double, 8), OPH_INPUTS(OPH_VECTOR(double, 2)));
        oph_assert_run(session, OPH_VECTOR(double, 27), OPH_INPUTS(OPH_VECTOR(double, 3)));
        oph_assert_run(session, OPH_SCALAR(int32_t, -1), OPH_INPUTS(OPH_SCALAR(int32_t, -1)));
        oph_assert_run(session, F(1, 8), OPH_INPUTS(F(1, 2)));
        assert_int_equal(kernel_runs, round);
    }
    oph_assert_error(test_run_error(session, OPH_INPUTS(OPH_SCALAR(bool, 1))), OPH_INVALID_ARGUMENT,
                     "\"x\" is bool, but must be");
    oph_session_release(session);
}

static void attributes_and_optional_arguments_pass_through(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g (double[N] x, double most) => (a) { a = d.Scale(x)"
                      "  b, plain = d.Scale<by = 10.0>(x, most)  c, e = d.Swap(a, b) }");
    const oph_tensor *inputs[] = {OPH_VECTOR(double, 1, 2), OPH_SCALAR(double, 15)};
    assert_fetch(session, "e", OPH_VECTOR(double, 2, 4), inputs, 2);
    assert_fetch(session, "c", OPH_VECTOR(double, 10, 15), inputs, 2);
    assert_fetch(session, "plain", OPH_VECTOR(double, 10, 20), inputs, 2);
    oph_session_release(session);
}

static void a_callback_sees_the_types_that_earlier_definitions_give(void **state) {
    const oph_tensor *x = OPH_TENSOR(float, (2, 3), 1, 2, 3, 4, 5, 6);
    oph_session *session = oph_test_session(
        *state, MODEL "g (float[A, B] x) => (y) { rows = d.Total(x)  y = d.Twice(x) }");
    assert_type(session, "rows", "float32[A]");
    assert_type(session, "y", "float32[]");
    oph_assert_run(session, S(21), OPH_INPUTS(x));
    oph_session_release(session);

    session = oph_test_session(*state, MODEL "g (x) => (y) { y = d.Total(x) }");
    oph_assert_run(session, F(6, 15), OPH_INPUTS(x));
    oph_assert_run(session, S(3), OPH_INPUTS(F(1, 2)));
    oph_assert_error(test_run_error(session, OPH_INPUTS(S(1))), OPH_INVALID_ARGUMENT,
                     "node \"y\" (d.Total): the rank is 0");
    oph_session_release(session);
}

static void a_callback_in_a_loop_never_relies_on_the_first_step(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g (float[2, 2] x) => (y) <int64 two = {2}> { y = Loop(two, \"\", x) <body = "
                      "b (i, c, a) => (c, next) { next = d.Total(a) }> }");
    oph_assert_run(session, S(10), OPH_INPUTS(OPH_TENSOR(float, (2, 2), 1, 2, 3, 4)));
    oph_session_release(session);
}

static void the_signature_and_the_shape_function_still_hold(void **state) {
    oph_session *session =
        oph_test_session(*state, MODEL "g (float[A] x, float[B] w) => (y) { y = d.Pairs(x, w) }");
    oph_assert_run(session, F(4, 6), OPH_INPUTS(F(1, 2), F(3, 4)));
    oph_assert_error(test_run_error(session, OPH_INPUTS(F(1, 2), F(3))), OPH_INVALID_ARGUMENT,
                     "(d.Pairs): \"w\" has shape [1], but \"x\" has [2]");
    oph_assert_error(test_run_error(session, OPH_INPUTS(F(1), F(3))), OPH_INVALID_ARGUMENT,
                     "the length is odd");
    oph_assert_run(session, F(4, 6), OPH_INPUTS(F(1, 2), F(3, 4)));
    oph_session_release(session);
}

static void a_definition_has_its_own_opset_and_may_branch(void **state) {
    oph_session *session = oph_test_session(
        *state, MODEL "g (bool flag, float[N] x) => (y) <bool no = {0}> { picked = d.Pick(flag, x)"
                      "  negated = d.Pick(no, picked)  y = d.Old(negated) }");
    oph_assert_run(session, OPH_TENSOR(float, (1, 1), -8), OPH_INPUTS(OPH_SCALAR(bool, 1), F(2)));
    oph_assert_run(session, OPH_TENSOR(float, (1, 1), 2), OPH_INPUTS(OPH_SCALAR(bool, 0), F(2)));
    oph_session_release(session);
}

#define CUBE_GRADIENTS                                                                             \
    MODEL "g (float[N] x) => (dx) { c = d.Cube(x)  y = Mul(c, x)"                                  \
          "  dx = " GRADIENT "<xs = [\"x\"], y = \"y\">(x) }"

static void the_definition_is_the_gradient_and_the_kernel_still_runs(void **state) {
    /* y = x^4, so dy/dx = 4 x^3. */
    oph_session *session = oph_test_session(*state, CUBE_GRADIENTS);
    oph_assert_run(session, F(4, 32), OPH_INPUTS(F(1, 2)));
    assert_int_equal(kernel_runs, 1);
    oph_session_release(session);
}

static void such_a_gradient_passes_through_loops_and_branches(void **state) {
    /* last = x^9, and picked = x^3. */
    oph_session *session = oph_test_session(
        *state, MODEL "g (float x, bool flag) => (dx) <int64 two = {2}> {"
                      "  last = Loop(two, \"\", x) <body = b (i, c, a) => (c, next) {"
                      "    next = d.Cube(a) }>  picked = d.Pick(flag, x)  y = Add(last, picked)"
                      "  dx = " GRADIENT "<xs = [\"x\"], y = \"y\">(x) }");
    oph_assert_run(session, S(9 * 256 + 12), OPH_INPUTS(S(2), OPH_SCALAR(bool, 1)));
    oph_assert_run(session, S(9 * 256 - 1), OPH_INPUTS(S(2), OPH_SCALAR(bool, 0)));
    oph_session_release(session);
}

static void a_named_gradient_goes_before_the_definition(void **state) {
    /* DoubleGrad triples, on purpose, and has only a definition itself. */
    oph_session *session =
        oph_test_session(*state, MODEL "g (float[N] x) => (dx) { y = d.Double(x)"
                                       "  dx = " GRADIENT "<xs = [\"x\"], y = \"y\">(x) }");
    oph_assert_run(session, F(3, 3), OPH_INPUTS(F(1, 2)));
    assert_fetch(session, "y", F(2, 4), OPH_INPUTS(F(1, 2)));
    oph_session_release(session);
}

static void a_definition_may_differentiate_by_the_inputs_of_the_model(void **state) {
    oph_session *session =
        oph_test_session(*state, MODEL "g (float[N] x) => (y) { y = d.Slope(x) }");
    oph_assert_run(session, F(-1, -1), OPH_INPUTS(F(1, 2)));
    oph_session_release(session);
}

static void faults_of_a_definition_are_named(void **state) {
#define REFUSED(op, code, text)                                                                    \
    oph_assert_error(                                                                              \
        test_session_error(*state, MODEL "g (float[2] x) => (y) { y = d." op "(x) }"), code, text)
    REFUSED("Endless", OPH_LIMIT_EXCEEDED, "does a definition use its own op?");
    REFUSED("Silent", OPH_INVALID_ARGUMENT, "(d.Silent): `define` succeeded, but gave no text");
    REFUSED("Lazy", OPH_INVALID_ARGUMENT, "in its definition: no node gives the output \"y\"");
    REFUSED("Lost", OPH_NOT_FOUND, "(d.Lost): in its definition: no op \"Sigmod\" at version 21");
    REFUSED("Stray", OPH_INVALID_ARGUMENT, "@alpha, which is no attribute of \"d.Stray\"");
    REFUSED("Liar", OPH_INVALID_ARGUMENT, "makes \"y\" float32[4], but the op says that it is");
    oph_assert_error(
        test_session_error(*state, MODEL "g (float[2] x) => (y) { n = Neg(x)  y = d.Slope(n) }"),
        OPH_UNSUPPORTED, "a definition can take a gradient only where");
    oph_assert_error(test_session_error(*state,
                                        MODEL "g (float[2] x) => (dx) { y = d.Effect(x)"
                                              "  dx = " GRADIENT "<xs = [\"x\"], y = \"y\">(x) }"),
                     OPH_UNSUPPORTED, "its definition cannot run again");
}

static oph_error *create_and_run(oph_host *host, void *text) {
    oph_session *session = NULL;
    oph_error *error = test_create_session(host, text, NULL, &session);
    if (!error) error = test_run_error(session, OPH_INPUTS(F(1, 2)));
    oph_session_release(session);
    return error;
}

static void each_allocation_may_fail(void **state) {
    oph_assert_ok(create_and_run(((oph_test *)*state)->host, CUBE_GRADIENTS));
    oph_test_fail_each_allocation(*state, create_and_run, CUBE_GRADIENTS);
    oph_test_fail_each_allocation(
        *state, create_and_run,
        MODEL "g (x) => (y) { pairs = d.Pairs(x, x)  row = d.Old(pairs)  y = d.Twice(row) }");
}

int main(void) {
#define TEST(function) cmocka_unit_test_setup_teardown(function, setup, oph_test_teardown)
    const struct CMUnitTest tests[] = {
        TEST(a_type_with_no_kernel_runs_the_definition),
        TEST(an_unknown_type_is_decided_in_each_run),
        TEST(attributes_and_optional_arguments_pass_through),
        TEST(a_callback_sees_the_types_that_earlier_definitions_give),
        TEST(a_callback_in_a_loop_never_relies_on_the_first_step),
        TEST(the_signature_and_the_shape_function_still_hold),
        TEST(a_definition_has_its_own_opset_and_may_branch),
        TEST(the_definition_is_the_gradient_and_the_kernel_still_runs),
        TEST(such_a_gradient_passes_through_loops_and_branches),
        TEST(a_named_gradient_goes_before_the_definition),
        TEST(a_definition_may_differentiate_by_the_inputs_of_the_model),
        TEST(faults_of_a_definition_are_named),
        TEST(each_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
