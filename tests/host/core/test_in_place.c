/* Outputs that take an input's memory. */
#include "ops.h"

static int overwrites;

/* Adds b[0] to each element of a. */
static oph_code shift(oph_call *call) {
    const oph_tensor *a = oph_input(call, 0);
    const oph_tensor *y = oph_output(call, 0);
    overwrites += y->data == a->data;
    for (int64_t i = 0; i < oph_count(y); i++)
        oph_f32(y)[i] = oph_f32(a)[i % oph_count(a)] + oph_f32(oph_input(call, 1))[0];
    return OPH_OK;
}

static oph_code take_longer(oph_call *call) {
    oph_dim a = oph_input_type(call, 0)->dims[0];
    oph_dim b = oph_input_type(call, 1)->dims[0];
    oph_dim longer = a == b ? a : a < 0 || b < 0 ? OPH_DIM_UNKNOWN : a > b ? a : b;
    return oph_set_output_shape(call, 0, 1, &longer);
}

#define OP(...)                                                                                    \
    (&(const oph_op){.size = sizeof(oph_op), .compute = shift, .signature = __VA_ARGS__})
#define F(...) OPH_VECTOR(float, __VA_ARGS__)

static oph_error *register_op(oph_host *host, const char *domain, const oph_op *op) {
    return oph_host_register_plugin(host, domain,
                                    &(oph_plugin){.size = sizeof(oph_plugin),
                                                  .domain = domain,
                                                  .ops = (const oph_op *[]){op, NULL}},
                                    NULL);
}

static int setup(void **state) {
    int status = test_ops_setup(state);
    if (status) return status;
    oph_host *host = ((oph_test *)*state)->host;
    oph_assert_ok(register_op(
        host, "d",
        OP("Shift(a: float32[*S], b: float32) -> (y: float32[*S])", .in_place_inputs = 1)));
    oph_assert_ok(register_op(host, "e",
                              OP("Spread(a: float32[?], b: float32[?]) -> (y: float32)",
                                 .infer = take_longer, .in_place_inputs = 1)));
    return 0;
}

static void assert_overwrites(void **state, const char *model, const oph_tensor *b,
                              const oph_tensor *expected, int count) {
    oph_session *session = oph_test_session(*state, model);
    for (int run = 0; run < 2; run++) {
        overwrites = 0;
        oph_assert_run(session, expected, OPH_INPUTS(F(1, 2), b));
        assert_int_equal(overwrites, count);
    }
    oph_session_release(session);
}

#define GRAPH(nodes) MODEL "g (float[N] x, float[M] b) => (y) {" nodes "}"

static void an_output_takes_the_memory_of_an_input_at_its_last_use(void **state) {
    /* Neither the model's input nor its output is shared. */
    assert_overwrites(state,
                      GRAPH("p = d.Shift(x, b)  q = d.Shift(p, b)  v = Flatten(q)"
                            "r = d.Shift(v, b)  s = Neg(r)  y = d.Shift(s, b)"),
                      F(10), OPH_TENSOR(float, (2, 1), -21, -22), 2);
}

static void an_input_that_is_read_again_is_kept(void **state) {
    assert_overwrites(state, GRAPH("p = Neg(x)  q = d.Shift(p, b)  y = Sub(q, p)"), F(10),
                      F(10, 10), 0);
    assert_overwrites(state, GRAPH("p = Neg(x)  v = Flatten(p)  q = d.Shift(p, v)  y = Neg(q)"),
                      F(10), F(2, 3), 0);
}

static void shapes_must_be_sure_to_be_the_same(void **state) {
    assert_overwrites(state, GRAPH("p = Neg(x)  q = e.Spread(p, x)  y = Neg(q)"), F(10), F(0, 1),
                      1);
    assert_overwrites(state, GRAPH("p = Neg(x)  q = e.Spread(p, b)  y = Neg(q)"), F(10, 0, 0),
                      F(-9, -8, -9), 0);
}

static void the_kernel_of_another_plugin_is_given_memory_of_its_own(void **state) {
    const oph_kernel kernel = {.size = sizeof kernel, .op = "d.Shift", .compute = shift};
    oph_assert_ok(
        oph_host_register_plugin(((oph_test *)*state)->host, "other",
                                 &(oph_plugin){.size = sizeof(oph_plugin),
                                               .domain = "other",
                                               .kernels = (const oph_kernel *[]){&kernel, NULL}},
                                 NULL));
    assert_overwrites(state, GRAPH("p = Neg(x)  q = d.Shift(p, b)  y = Neg(q)"), F(10), F(-9, -8),
                      0);
}

static void a_bit_with_no_input_is_refused(void **state) {
    oph_assert_error(register_op(((oph_test *)*state)->host, "f",
                                 OP("F(a: float32) -> (y: float32)", .in_place_inputs = 2)),
                     OPH_INVALID_ARGUMENT, "`in_place_inputs` needs");
}

int main(void) {
#define TEST(function) cmocka_unit_test_setup_teardown(function, setup, oph_test_teardown)
    const struct CMUnitTest tests[] = {
        TEST(an_output_takes_the_memory_of_an_input_at_its_last_use),
        TEST(an_input_that_is_read_again_is_kept),
        TEST(shapes_must_be_sure_to_be_the_same),
        TEST(the_kernel_of_another_plugin_is_given_memory_of_its_own),
        TEST(a_bit_with_no_input_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
