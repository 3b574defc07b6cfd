/* An op's definition as a pattern. The kernel here computes nothing: it fills its outputs with its
 * first attribute, or with MARK, so a result shows whether it ran and what it was given. */
#include "ops.h"

#include <stdio.h>

#define MARK 1000

static oph_code mark(oph_call *call) {
    const oph_attribute *first = call->attribute_count ? call->attributes[0] : NULL;
    float value = !first ? MARK : first->floats ? first->floats[0] : (float)first->ints[0];
    for (int64_t i = 0; i < call->output_count; i++)
        for (int64_t j = 0; oph_output(call, i) && j < oph_count(oph_output(call, i)); j++)
            oph_f32(oph_output(call, i))[j] = value;
    return OPH_OK;
}

#define OP(...)                                                                                    \
    (&(const oph_op){.size = sizeof(oph_op),                                                       \
                     .compute = mark,                                                              \
                     .flags = OPH_OP_REPLACES_DEFINITION,                                          \
                     .signature = __VA_ARGS__})
#define OPS(...) ((const oph_op *const[]){__VA_ARGS__, NULL})
#define F(...) OPH_VECTOR(float, __VA_ARGS__)
#define UNARY(name) name "(x: float32[*S]) -> (y: float32[*S])"
#define GRADIENT "ai.onnx.preview.training.Gradient"
#define OPSET(version) "<ir_version: 8, opset_import: [\"\" : " #version "]>"

static oph_error *try_ops(void **state, const oph_op *const *ops) {
    return oph_host_register_plugin(
        ((oph_test *)*state)->host, "r.so",
        &(oph_plugin){.size = sizeof(oph_plugin), .domain = "r", .ops = ops}, NULL);
}
#define LOAD(...) oph_assert_ok(try_ops(state, OPS(__VA_ARGS__)))

/* The matches of this file's ops read `expected`, as in "Silu(s y) Silu(t z)". */
#define assert_matches(model, expected) assert_string_equal(matches(state, model), expected)

static const char *matches(void **state, const char *model) {
    static char text[256];
    oph_session *session = oph_test_session(*state, model);
    const oph_graph_info *info = oph_session_describe(session);
    char *at = text;
    *at = '\0';
    for (int64_t i = 0; i < info->rewrite_count; i++) {
        const oph_rewrite_info *rewrite = info->rewrites[i];
        if (strcmp(rewrite->op->domain, "r") != 0) continue;
        at += sprintf(at, "%s%s", at == text ? "" : " ", rewrite->op->name);
        for (int64_t j = 0; j < rewrite->node_count; j++)
            at += sprintf(at, "%c%s", j ? ' ' : '(', rewrite->nodes[j]);
        at += sprintf(at, ")");
    }
    oph_session_release(session);
    return text;
}

static void assert_gives(void **state, const char *model, const oph_tensor *x,
                         const oph_tensor *expected) {
    oph_session *session = oph_test_session(*state, model);
    oph_assert_run(session, expected, OPH_INPUTS(x));
    oph_session_release(session);
}

#define GRAPH(nodes) MODEL "g (float[N] x) => (y) {" nodes "}"
#define GATE OP(UNARY("Gate"), .definition = "s = Relu(x)  y = Mul(x, s)")
#define GATED GRAPH("s = Relu(x)  y = Mul(x, s)")

static void the_op_runs_where_a_model_spells_it_out(void **state) {
    LOAD(GATE);
    assert_gives(state, GATED, F(2, -3), F(MARK, MARK));
    assert_matches(GRAPH("s = Relu(x)  a = Mul(s, x)  t = Relu(a)  y = Mul(a, t)"),
                   "Gate(s a) Gate(t y)");
    assert_matches(GRAPH("n = Neg(x)  s = Relu(n)  y = Mul(x, s)"), "");
    assert_matches(GRAPH("s = Relu(x)  y = Div(x, s)"), "");
    assert_matches(
        GRAPH("y = Scan(x) <num_scan_inputs = 1, body = b (e) => (o) { o = local.F(e) }>") FUNCTION
        "F (a) => (b) { s = Relu(a)  b = Mul(s, a) }",
        "Gate(s b)");

    oph_session *session = NULL;
    oph_assert_ok(test_create_session(((oph_test *)*state)->host, GATED,
                                      SESSION_OPTIONS(.flags = OPH_SESSION_NO_REWRITES), &session));
    assert_int_equal(oph_session_describe(session)->rewrite_count, 0);
    oph_assert_run(session, F(4, 0), OPH_INPUTS(F(2, -3)));
    oph_session_release(session);
}

static void a_value_within_is_never_lost(void **state) {
    LOAD(GATE);
    assert_matches(GRAPH("s = Relu(x)  m = Mul(x, s)  y = Add(m, s)"), "");
    assert_matches(MODEL "g (float[N] x) => (y, s) { s = Relu(x)  y = Mul(x, s) }", "");

    oph_session *session =
        oph_test_session(*state, GRAPH("s = Relu(x)  unused = Neg(s)  y = Mul(x, s)"));
    for (int i = 0; i < 2; i++) {
        oph_value *values[2];
        oph_assert_ok(oph_session_run(session, NULL, OPH_INPUTS(F(2, 3)),
                                      (const char *[]){"y", i ? "s" : "unused"}, values, 2));
        oph_assert_tensor_equal(oph_value_tensor(values[0]), F(4, 9));
        oph_assert_tensor_equal(oph_value_tensor(values[1]), i ? F(2, 3) : F(-2, -3));
        oph_value_release(values[0]);
        oph_value_release(values[1]);
        assert_fetch(session, "y", F(MARK, MARK), OPH_INPUTS(F(2, 3)));
    }
    oph_session_release(session);

    /* y = x^2, whose gradient reads s. */
    session = oph_test_session(
        *state, GRAPH("s = Relu(x)  y = Mul(x, s)  dx = " GRADIENT "<xs = [\"x\"], y = \"y\">(x)"));
    assert_fetch(session, "dx", F(4, 6), OPH_INPUTS(F(2, 3)));
    oph_session_release(session);
}

static void the_signature_must_be_sure_to_fit(void **state) {
    LOAD(
        OP("Bias(x: float32[*S, D], b: float32[D]) -> (y: float32[*S, D])",
           .definition = "s = Add(x, b)  y = Abs(s)"),
        OP("Four(x: float32[4]) -> (y: float32[4])", .definition = "y = Floor(x)"),
        OP("Loose(x: float32[*S], w: float32) -> (y: float32[*S])", .definition = "y = Sub(x, w)"));
#define BIASED(x, b) MODEL "g (" x " x, " b " b) => (y) { s = Add(b, x)  y = Abs(s) }"
    assert_matches(BIASED("float[N, 3]", "float[3]"), "Bias(s y)");
    assert_matches(BIASED("float[2, D]", "float[D]"), "Bias(s y)");
    assert_matches(BIASED("double[N, 3]", "double[3]"), "");
    assert_matches(BIASED("float[N, 3]", "float[1]"), "");
    assert_matches(BIASED("float[N, D]", "float[3]"), "");
    assert_matches(BIASED("float[N, ?]", "float[?]"), "");
    assert_matches(BIASED("float[]", "float[3]"), "");
    assert_matches(BIASED("", ""), "");
    assert_matches(MODEL "g (float[4] x) => (y) { y = Floor(x) }", "Four(y)");
    assert_matches(GRAPH("y = Floor(x)"), "");
    assert_matches(MODEL "g (float[2, 3] x, float[3] w) => (y) { y = Sub(x, w) }", "Loose(y)");
    assert_matches(MODEL "g (float[3] x, float[2, 3] w) => (y) { y = Sub(x, w) }", "");
    assert_matches(MODEL "g (float[A] x, float[B] w) => (y) { y = Sub(x, w) }", "");
    assert_matches(MODEL "g (float[] x, float[2] w) => (y) { y = Sub(x, w) }", "");
    assert_matches(MODEL "g (float[] x, float w) => (y) { y = Sub(x, w) }", "Loose(y)");
}

static oph_code refuse_negative(oph_call *call) {
    return oph_float_attribute(call, 0) < 0 ? oph_fail(call, OPH_UNSUPPORTED, "negative") : OPH_OK;
}

static void attributes_and_constants_are_bound(void **state) {
    LOAD(OP(UNARY("Leak<slope: float>"), .infer = refuse_negative,
            .definition = "e = Elu<alpha = @slope>(x)  y = LeakyRelu<alpha = @slope>(e)"),
         OP(UNARY("Shift<by: float>"),
            .definition = "two = Constant<value = float {2}>()  k = Constant<value_float = @by>()"
                          "like = CastLike(k, x)  p = Pow(x, two)  y = Add(p, like)"));
    assert_gives(state, GRAPH("e = Elu<alpha = 3.0>(x)  y = LeakyRelu<alpha = 3.0>(e)"), F(1),
                 F(3));
    assert_gives(state, GRAPH("e = Elu(x)  y = LeakyRelu<alpha = 1.0>(e)"), F(5), F(1));
    assert_matches(GRAPH("e = Elu<alpha = 3.0>(x)  y = LeakyRelu<alpha = 2.0>(e)"), "");
    assert_matches(GRAPH("e = Elu<alpha = -1.0>(x)  y = LeakyRelu<alpha = -1.0>(e)"), "");
#define SHIFTED(two, k)                                                                            \
    MODEL "g (float[N] x) => (y) <" two ", " k "> { p = Pow(x, two)  y = Add(k, p) }"
    assert_gives(state, SHIFTED("int64 two = {2}", "float k = {7}"), F(1), F(7));
    assert_gives(state, SHIFTED("float[1] two = {2}", "float[1] k = {8}"), F(1), F(8));
    assert_matches(SHIFTED("float two = {3}", "float k = {7}"), "");
    assert_matches(SHIFTED("float two = {2}", "float[1, 1] k = {7}"), "");
    assert_matches(SHIFTED("float two = {2}", "float[2] k = {7, 7}"), "");
    assert_matches(GRAPH("two = Constant<value_float = 2.0>()  p = Pow(x, two)  y = Add(x, p)"),
                   "");
}

static void a_constant_means_its_type_and_its_sign_too(void **state) {
#define STEPS "q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z)"
    LOAD(OP("Steps(x: float32[*S], s: float32[]) -> (y: float32[*S])",
            .definition = "z = Constant<value = uint8 {0}>() " STEPS),
         OP(UNARY("Pole"), .definition = "z = Constant<value_float = 0.0>()  y = Div(x, z)"),
         OP("Half(x: T[*S]) -> (y: T[*S]) where T: float",
            .definition = "h = Constant<value_float = 0.5>()  y = Mul(x, h)"));
#define STEPPED(type) MODEL "g (float[N] x, float s) => (y) <" type " z = {0}> {" STEPS "}"
    assert_matches(STEPPED("uint8"), "Steps(q y)");
    assert_matches(STEPPED("int8"), "");
    assert_matches(GRAPH("z = Constant<value_float = 0.0>()  y = Div(x, z)"), "Pole(y)");
    assert_matches(GRAPH("z = Constant<value_float = -0.0>()  y = Div(x, z)"), "");
    assert_matches(MODEL "g (double[N] x) => (y) <double h = {0.5}> { y = Mul(h, x) }", "Half(y)");
}

static void nodes_that_gave_way_to_their_definitions_still_match(void **state) {
#define ADD_NORM "s = Add(x, x)  y = RMSNormalization<epsilon = "
    LOAD(OP("AddNorm<epsilon: float>(x: float32[*S, D], w: float32[D]) -> (y: float32[*S, D])",
            .definition = "<opset_import: [\"\" : 23]>" ADD_NORM "@epsilon>(s, w)"),
         OP(UNARY("Curve"), .definition = "c = Celu(x)  y = Neg(c)"));
#define NORMED(nodes) OPSET(23) "g (float[N, 2] x) => (z) <float[2] w = {1, 2}> {" nodes "}"
    const oph_tensor *x = OPH_TENSOR(float, (1, 2), 2, 2);
    oph_session *session = oph_test_session(*state, NORMED(ADD_NORM "48.0>(s, w)  z = Neg(y)"));
    oph_assert_run(session, OPH_TENSOR(float, (1, 2), -48, -48), OPH_INPUTS(x));
    oph_value *values[2];
    oph_assert_ok(
        oph_session_run(session, NULL, OPH_INPUTS(x), (const char *[]){"z", "s"}, values, 2));
    oph_assert_tensor_equal(oph_value_tensor(values[0]), OPH_TENSOR(float, (1, 2), -0.5f, -1));
    oph_value_release(values[0]);
    oph_value_release(values[1]);
    oph_session_release(session);
    assert_matches(NORMED(ADD_NORM "48.0>(s, w)  z = Add(y, s)"), "");
    assert_matches(NORMED(ADD_NORM "48.0, axis = 0>(s, w)  z = Neg(y)"), "");

    assert_gives(state, GRAPH("c = Celu(x)  y = Neg(c)"), F(1), F(MARK));
    assert_gives(state, OPSET(28) "g (float[N] x) => (y) { c = Celu(x)  y = Neg(c) }", F(1),
                 F(MARK));
    assert_gives(state, GRAPH("c = Celu<alpha = 2.0>(x)  y = Neg(c)"), F(1), F(-1));
    assert_gives(state, GRAPH("c = Celu(x)  n = Neg(c)  y = Sub(n, c)"), F(1), F(-2));
}

static void a_definition_that_ends_in_an_idle_cast_is_still_checked(void **state) {
    LOAD(GATE, &(oph_op){.size = sizeof(oph_op),
                         .signature = "Plus(a: T[N], b: T[N]) -> (y: T[N]) where T: float",
                         .definition = "s = Add(a, b)  y = CastLike(s, a)"});
    oph_session *session = oph_test_session(
        *state,
        MODEL "g (float[A] a, float[B] b) => (y) { p = r.Plus(a, b)  s = Relu(p)  y = Mul(p, s) }");
    oph_assert_run(session, F(MARK), OPH_INPUTS(F(1), F(2)));
    oph_assert_error(test_run_error(session, OPH_INPUTS(F(1, 2), F(3))), OPH_INVALID_ARGUMENT,
                     "r.Plus");
    oph_session_release(session);
}

static void nodes_that_were_folded_still_match(void **state) {
    LOAD(OP("Norm(x: float32[N], w: float32[N]) -> (y: float32[N])",
            .definition = "two = Constant<value_float = 2.0>()  root = Sqrt(two)  d = Div(x, root)"
                          "n = Neg(w)  y = Mul(d, n)"));
    assert_matches(MODEL "g (float[2] x) => (y) <float two = {2}, float[2] w = {1, 2}> {"
                         "root = Sqrt(two)  d = Div(x, root)  n = Neg(w)  y = Mul(d, n) }",
                   "Norm(d y)");
}

static void other_opsets_match_where_they_mean_the_same(void **state) {
    LOAD(OP("Mean(x: float32[N, ?]) -> (y: float32[N, 1])",
            .definition = "axes = Constant<value_ints = [-1]>()  y = ReduceMean(x, axes)"),
         OP("Most<axes: ints>(x: float32[N, ?]) -> (y: float32[N, 1])",
            .definition = "<opset_import: [\"\" : 13]> y = ReduceMax<axes = @axes>(x)"),
         OP(UNARY("Soft"), .definition = "y = Softmax<axis = 1>(x)"));
#define MATRIX(version, nodes)                                                                     \
    OPSET(version) "g (float[N, 3] x) => (y) <int64[1] one = {1}> {" nodes "}"
    assert_matches(MATRIX(11, "y = ReduceMean<axes = [-1]>(x)"), "Mean(y)");
    assert_matches(MATRIX(17, "y = ReduceMean<axes = [1]>(x)"), "Mean(y)");
    assert_matches(MATRIX(18, "y = ReduceMean(x, one)"), "Mean(y)");
    assert_matches(MATRIX(17, "y = ReduceMean<axes = [0]>(x)"), "");
    assert_matches(MATRIX(17, "y = ReduceMean(x)"), "");
    assert_matches(MATRIX(18, "y = ReduceMean<keepdims = 0>(x, one)"), "");
    assert_gives(state, MATRIX(18, "y = ReduceMax(x, one)"), OPH_TENSOR(float, (1, 3), 7, 8, 9),
                 OPH_TENSOR(float, (1, 1), 1));
    assert_matches(MATRIX(18, "y = ReduceMax<noop_with_empty_axes = 1>(x, one)"), "");
    assert_matches(MATRIX(13, "y = Softmax(x)"), "Soft(y)");
    assert_matches(MATRIX(11, "y = Softmax<axis = 1>(x)"), "");
}

static void a_default_that_changed_between_opsets_does_not_match(void **state) {
    LOAD(OP("Spectrum(x: float32) -> (y: float32)", .definition = "y = DFT(x)"),
         OP("Crop(x: float32, r: float32, i: int64) -> (y: float32)",
            .definition = "y = RoiAlign(x, r, i)"));
#define SPECTRUM(version) OPSET(version) "g (float[1, 4, 4, 1] x) => (y) { y = DFT(x) }"
    assert_matches(SPECTRUM(20), "Spectrum(y)");
    assert_matches(SPECTRUM(17), "");
#define CROP(version)                                                                              \
    OPSET(version)                                                                                 \
    "g (float[1, 1, 4, 4] x, float[1, 4] r, int64[1] i) => (y) { y = RoiAlign(x, r, i) }"
    assert_matches(CROP(22), "Crop(y)");
    assert_matches(CROP(10), "");
}

static void casts_that_change_nothing_are_seen_through(void **state) {
    LOAD(OP("Wide(x: T[*S]) -> (y: T[*S]) where T: float",
            .definition = "wide = Cast<to = 1>(x)  e = Exp(wide)  y = CastLike(e, x)"),
         GATE);
#define TYPED(type, nodes) MODEL "g (" type "[N] x) => (y) {" nodes "}"
    assert_matches(TYPED("float16", "w = Cast<to = 1>(x)  e = Exp(w)  y = Cast<to = 10>(e)"),
                   "Wide(w e y)");
    assert_matches(TYPED("float16", "w = Cast<to = 11>(x)  e = Exp(w)  y = Cast<to = 10>(e)"), "");
    assert_matches(TYPED("float16", "y = Exp(x)"), "");
    assert_matches(TYPED("float", "y = Exp(x)"), "Wide(y)");
    assert_matches(GRAPH("a = Cast<to = 1>(x)  s = Relu(a)  b = Identity(x)  y = Mul(b, s)"),
                   "Gate(s y)");
}

static void optional_inputs_and_spellings(void **state) {
    LOAD(OP("Bound<sign: int = 1>(x: float32[*S], low?: float32[], z?: float32[*S]) -> (y: "
            "float32[*S])",
            .spellings =
                (const char *const[]){"<sign = 5> c = Clip(x, low)  y = Abs(c)",
                                      "<sign = -5> c = Clip(x, low)  y = Neg(c)",
                                      "c = Clip(x, low)  a = Abs(c)  y = Add(a, z)", NULL}));
#define LOW "low = Constant<value_float = 1.0>() "
    assert_gives(state, GRAPH("c = Clip(x)  y = Abs(c)"), F(1), F(5));
    assert_gives(state, GRAPH(LOW "c = Clip(x, low)  y = Neg(c)"), F(1), F(-5));
    assert_matches(GRAPH(LOW "c = Clip(x, low, low)  y = Neg(c)"), "");
    assert_matches(GRAPH("c = Clip(x)  a = Abs(c)  late = Sin(x)  y = Add(late, a)"),
                   "Bound(c a y)");
    assert_matches(GRAPH("c = Clip(x)  a = Abs(c)  y = Add(a, a)"), "Bound(c a)");
}

static void the_longer_pattern_wins_and_may_build_on_another(void **state) {
    LOAD(OP(UNARY("Short"), .definition = "y = Exp(x)"),
         OP(UNARY("Long"), .definition = "n = Neg(x)  y = Exp(n)"),
         OP(UNARY("Outer"), .definition = "n = Neg(x)  y = r.Gate(n)"), GATE);
    assert_matches(GRAPH("n = Neg(x)  e = Exp(n)  y = Exp(e)"), "Long(n e) Short(y)");
    assert_matches(GRAPH("n = Neg(x)  s = Relu(n)  y = Mul(n, s)"), "Outer(n s y)");
    oph_session *session =
        oph_test_session(*state, GRAPH("n = Neg(x)  s = Relu(n)  y = Mul(n, s)"));
    assert_fetch(session, "s", F(2), OPH_INPUTS(F(-2)));
    oph_session_release(session);
}

static void an_op_may_have_several_outputs(void **state) {
    LOAD(OP("Both(x: float32[*S]) -> (s: float32[*S], c: float32[*S])",
            .definition = "s = Sin(x)  c = Cos(x)"));
    assert_gives(state, GRAPH("c = Cos(x)  s = Sin(x)  y = Add(s, c)"), F(0), F(2 * MARK));
    assert_matches(GRAPH("s = Sin(x)  n = Neg(s)  c = Cos(x)  y = Add(n, c)"), "");
    oph_session *session =
        oph_test_session(*state, GRAPH("s = Sin(x)  early = Neg(s)  c = Cos(x)  y = Add(s, c)"));
    oph_value *values[2];
    oph_assert_ok(oph_session_run(session, NULL, OPH_INPUTS(F(0)), (const char *[]){"y", "early"},
                                  values, 2));
    oph_assert_tensor_equal(oph_value_tensor(values[0]), F(1));
    oph_value_release(values[0]);
    oph_value_release(values[1]);
    oph_session_release(session);
}

static int64_t offers;

static oph_code count_and_refuse(oph_call *call) {
    offers++;
    return oph_fail(call, OPH_UNSUPPORTED, "never");
}

/* Each Cos could go with each Sin, and the op is asked about every pair that is looked at. */
static int64_t offers_among(void **state, int pairs) {
    static char model[1 << 16];
    char *at = model + sprintf(model, MODEL "g (float[N] x) => (y) {");
    for (int i = 0; i < pairs; i++) at += sprintf(at, " s%d = Sin(x)  c%d = Cos(x)", i, i);
    at += sprintf(at, " y = Sum(x");
    for (int i = 0; i < pairs; i++) at += sprintf(at, ", s%d, c%d", i, i);
    sprintf(at, ") }");
    offers = 0;
    assert_matches(model, "");
    return offers;
}

static void the_work_is_in_proportion_to_the_graph(void **state) {
    LOAD(OP("Both(x: float32[*S]) -> (s: float32[*S], c: float32[*S])", .infer = count_and_refuse,
            .definition = "s = Sin(x)  c = Cos(x)"));
    int64_t few = offers_among(state, 200);
    assert_true(few >= 200);
    assert_true(offers_among(state, 800) <= 5 * few);
}

static void a_type_with_no_kernel_is_left_alone(void **state) {
    LOAD(&(oph_op){.size = sizeof(oph_op),
                   .signature = UNARY("Idle"),
                   .definition = "s = Relu(x)  y = Mul(x, s)",
                   .flags = OPH_OP_REPLACES_DEFINITION});
    assert_matches(GATED, "");
}

static void a_faulty_pattern_is_refused_with_its_plugin(void **state) {
#define REFUSED(code, text, ...) oph_assert_error(try_ops(state, OPS(OP(__VA_ARGS__))), code, text)
#define FAULTY(code, text, nodes) REFUSED(code, text, UNARY("A"), .definition = (nodes))
    FAULTY(OPH_BAD_FILE, "r.so: op \"r.A\": its definition: 1:11: expected", "y = Relu(x");
    FAULTY(OPH_INVALID_ARGUMENT, "\"z\" is not an input of the op", "y = Add(x, z)");
    FAULTY(OPH_INVALID_ARGUMENT, "no node computes the output \"y\"", "z = Relu(x)");
    FAULTY(OPH_INVALID_ARGUMENT, "no node reads the input \"x\"", "y = RandomNormal()");
    FAULTY(OPH_INVALID_ARGUMENT, "no attribute \"k\"", "y = Elu<alpha = @k>(x)");
    FAULTY(OPH_INVALID_ARGUMENT, "\"y\" is defined twice", "y = Relu(x)  y = Neg(x)");
    FAULTY(OPH_INVALID_ARGUMENT, "is not connected", "r = RandomNormal()  y = Relu(x)");
    FAULTY(OPH_UNSUPPORTED, "a node with a body", "y = If(x) <then_branch = a () => (x) {}>");
    REFUSED(OPH_INVALID_ARGUMENT, "spellings[1]: the op has no attribute \"k\"", UNARY("A"),
            .spellings = (const char *const[]){"y = Neg(x)", "<k = 1> y = Neg(x)", NULL});
    REFUSED(OPH_UNSUPPORTED, "variadic", "A(x: T...) -> (y: T)", .definition = "y = Neg(x)");
    REFUSED(OPH_INVALID_ARGUMENT, "needs a `definition` or `spellings`", UNARY("A"));
    LOAD(OP(UNARY("A"), .definition = "y = Elu<alfa = 1.0>(x)"));
    oph_assert_error(test_session_error(*state, GRAPH("y = Elu(x)")), OPH_INVALID_ARGUMENT,
                     "r.so: op \"r.A\": its definition: node \"y\": Elu has no attribute \"alfa\"");
}

static oph_error *create_and_run(oph_host *host, void *text) {
    oph_session *session = NULL;
    oph_error *error = test_create_session(host, text, NULL, &session);
    if (!error) error = test_run_error(session, OPH_INPUTS(F(1, 2)));
    oph_session_release(session);
    return error;
}

static void each_allocation_may_fail(void **state) {
    LOAD(GATE, OP(UNARY("Outer<k: float>"),
                  .definition = "k = Constant<value_float = @k>()  g = r.Gate(x)  y = Add(g, k)"));
#define CHAIN GRAPH("s = Relu(x)  g = Mul(x, s)  k = Constant<value_float = 3.0>()  y = Add(g, k)")
    assert_gives(state, CHAIN, F(1), F(3));
    oph_test_fail_each_allocation(*state, create_and_run, CHAIN);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        oph_unit_test(the_op_runs_where_a_model_spells_it_out),
        oph_unit_test(a_value_within_is_never_lost),
        oph_unit_test(the_signature_must_be_sure_to_fit),
        oph_unit_test(attributes_and_constants_are_bound),
        oph_unit_test(a_constant_means_its_type_and_its_sign_too),
        oph_unit_test(nodes_that_gave_way_to_their_definitions_still_match),
        oph_unit_test(a_definition_that_ends_in_an_idle_cast_is_still_checked),
        oph_unit_test(nodes_that_were_folded_still_match),
        oph_unit_test(other_opsets_match_where_they_mean_the_same),
        oph_unit_test(a_default_that_changed_between_opsets_does_not_match),
        oph_unit_test(casts_that_change_nothing_are_seen_through),
        oph_unit_test(optional_inputs_and_spellings),
        oph_unit_test(the_longer_pattern_wins_and_may_build_on_another),
        oph_unit_test(an_op_may_have_several_outputs),
        oph_unit_test(the_work_is_in_proportion_to_the_graph),
        oph_unit_test(a_type_with_no_kernel_is_left_alone),
        oph_unit_test(a_faulty_pattern_is_refused_with_its_plugin),
        oph_unit_test(each_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
