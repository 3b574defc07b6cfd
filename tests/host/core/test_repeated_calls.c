/* A caller of one kernel repeats a call without its frame. Nothing else may show a difference. */
#include "ops.h"

#define OUTPUTS OPH_INPUTS

/* What the kernel of Act does before it adds its inputs. */
static enum { NOTHING, FAIL, MISSHAPE, CONFIRM, CANCEL, USE_SCRATCH, CALL_AGAIN } act;
static oph_session *session;
static oph_caller *caller;
static const oph_call *last_call;

static oph_code compute(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    const oph_tensor *z = oph_input(call, 2);
    int what = act;
    act = NOTHING;
    if (what == FAIL) return oph_fail(call, OPH_OUT_OF_RANGE, "as asked");
    if (what == MISSHAPE) oph_allocate_output(call, 1, 1, &(const int64_t){7});
    if (what == CONFIRM)
        assert_ptr_equal(oph_allocate_output(call, 1, x->rank, x->shape), oph_output(call, 1));
    if (what == CANCEL) oph_session_cancel(session);
    for (int i = 0; what == USE_SCRATCH && i < 4; i++)
        memset(oph_scratch(call, 1 << 16), 1, 1 << 16);
    if (what == CALL_AGAIN) {
        const oph_tensor *inner = OPH_VECTOR(float, 0, 0, 0);
        const oph_tensor *ones = OPH_VECTOR(float, 1, 1, 1);
        oph_assert_ok(oph_caller_call(caller, OPH_INPUTS(ones, ones), OUTPUTS(inner), NULL));
        oph_assert_tensor_equal(inner, OPH_VECTOR(float, 2, 2, 2));
    }
    assert_null(oph_input(call, 1));
    assert_null(oph_output(call, 0));
    last_call = call;
    for (int64_t i = 0; i < oph_count(x); i++)
        oph_f32(oph_output(call, 1))[i] = oph_f32(x)[i] + oph_f32(z)[i];
    return OPH_OK;
}

static void *give_user_data(void *user_data, int64_t output, const oph_tensor *like) {
    assert_int_equal(output, 0);
    assert_int_equal(like->dtype, OPH_FLOAT32);
    return user_data;
}

static void open_caller(oph_test *test, const char *text) {
    const oph_caller_options options = {.size = sizeof options, .allocate_output = give_user_data};
    session = oph_test_session(test, text);
    oph_assert_ok(oph_caller_create(session, &options, &caller));
}

static int close_caller(void **state) {
    oph_caller_release(caller);
    oph_session_release(session);
    return oph_test_teardown(state);
}

static oph_error *add(float number, float *sums) {
    const oph_tensor *x = OPH_VECTOR(float, number, 1);
    return oph_caller_call(caller, OPH_INPUTS(x, OPH_VECTOR(float, 10, 20)), NULL, 0, sums);
}

static void assert_adds(float number) {
    float sums[2] = {0};
    oph_assert_ok(add(number, sums));
    assert_true(sums[0] == number + 10 && sums[1] == 21);
}

/* Afterwards a call of `add` is a repeated one. */
static void warm_up(oph_test *test) {
    static const oph_op op = {.size = sizeof op,
                              .signature =
                                  "Act(x: float32[*S], gap?: float32[], z?: float32[*S]) -> "
                                  "(unused?: float32[], y?: float32[*S])",
                              .compute = compute};
    static const oph_op *const ops[] = {&op, NULL};
    const oph_plugin plugin = {.size = sizeof plugin, .domain = "local", .ops = ops};
    oph_assert_ok(oph_host_register_plugin(test->host, "act", &plugin, NULL));
    open_caller(test, MODEL "g (x, z) => (y) { \"\", y = local.Act(x, \"\", z) }");
    assert_adds(1);
    const oph_call *in_frame = last_call;
    assert_adds(2);
    assert_ptr_not_equal(last_call, in_frame);
}

static void other_shapes_strides_and_buffers_come_in_any_order(void **state) {
    warm_up(*state);
    const oph_tensor *ones = OPH_VECTOR(float, 1, 1, 1);
    oph_tensor strided = *OPH_VECTOR(float, 1, 2, 3);
    strided.shape = strided.strides = (const int64_t[]){2};
    for (int turn = 0; turn < 6; turn++) {
        const oph_tensor *y = OPH_VECTOR(float, 0, 0);
        oph_assert_ok(oph_caller_call(caller, OPH_INPUTS(&strided, &strided), OUTPUTS(y), NULL));
        oph_assert_tensor_equal(y, OPH_VECTOR(float, 2, 6));
        for (int i = 0; i < turn % 3; i++) {
            const oph_tensor *longer = OPH_VECTOR(float, 0, 0, 0);
            oph_assert_ok(oph_caller_call(caller, OPH_INPUTS(ones, ones), OUTPUTS(longer), NULL));
            oph_assert_tensor_equal(longer, OPH_VECTOR(float, 2, 2, 2));
        }
        for (int i = 0; i < turn % 4; i++) assert_adds((float)i);
        oph_assert_error(oph_caller_call(caller, OPH_INPUTS(y, ones), OUTPUTS(y), NULL),
                         OPH_INVALID_ARGUMENT, "[3]");
        oph_assert_error(oph_caller_call(caller, OPH_INPUTS(y, y), OUTPUTS(ones), NULL),
                         OPH_INVALID_ARGUMENT, "the buffer bound to it is float32[3]");
    }
}

static void a_failure_names_its_node_and_is_forgotten(void **state) {
    warm_up(*state);
    float sums[2];
    act = FAIL;
    oph_assert_error(add(0, sums), OPH_OUT_OF_RANGE, "local.Act");
    assert_adds(3);
    act = MISSHAPE;
    oph_assert_error(add(0, sums), OPH_INVALID_ARGUMENT, "the shape [7], but [2] was inferred");
    act = CONFIRM;
    assert_adds(4);
    oph_assert_error(add(0, NULL), OPH_OUT_OF_MEMORY, "gave no memory for output 0");
    assert_adds(5);
}

static void only_a_call_in_progress_is_cancelled(void **state) {
    warm_up(*state);
    float sums[2];
    act = CANCEL;
    oph_assert_error(add(0, sums), OPH_CANCELLED, "cancelled");
    assert_adds(3);
    oph_session_cancel(session);
    assert_adds(4);
}

static void scratch_memory_is_used_again(void **state) {
    oph_test *test = *state;
    warm_up(test);
    int64_t allocations = 0;
    for (int turn = 0; turn < 4; turn++) {
        act = USE_SCRATCH;
        assert_adds(3);
        if (!turn) allocations = test->allocation_count;
    }
    assert_int_equal(test->allocation_count, allocations);
}

static void a_kernel_calls_its_own_caller(void **state) {
    warm_up(*state);
    act = CALL_AGAIN;
    assert_adds(3);
    assert_adds(4);
}

static void arguments_in_another_order_stay_in_it(void **state) {
    open_caller(*state, MODEL "g (a, b) => (d, c) { c, d = test.Forward(b, a) }");
    for (int i = 0; i < 3; i++) {
        const oph_tensor *d = OPH_SCALAR(float, 0);
        const oph_tensor *c = OPH_SCALAR(float, 0);
        oph_assert_ok(oph_caller_call(caller,
                                      OPH_INPUTS(OPH_SCALAR(float, (float)i), OPH_SCALAR(float, 9)),
                                      OUTPUTS(d, c), NULL));
        assert_true(*oph_f32(d) == (float)i && *oph_f32(c) == 9);
    }
}

static void a_shape_that_the_data_gives_is_never_repeated(void **state) {
    open_caller(*state, MODEL "g (x) => (y) { y = test.Positives(x) }");
    float kept[2] = {0};
    oph_assert_ok(oph_caller_call(caller, OPH_INPUTS(OPH_VECTOR(float, 1, -1)), NULL, 0, kept));
    oph_assert_ok(oph_caller_call(caller, OPH_INPUTS(OPH_VECTOR(float, 2, 3)), NULL, 0, kept));
    assert_true(kept[0] == 2 && kept[1] == 3);
}

#define caller_test(function)                                                                      \
    cmocka_unit_test_setup_teardown(function, test_ops_setup, close_caller)

int main(void) {
    const struct CMUnitTest tests[] = {
        caller_test(other_shapes_strides_and_buffers_come_in_any_order),
        caller_test(a_failure_names_its_node_and_is_forgotten),
        caller_test(only_a_call_in_progress_is_cancelled),
        caller_test(scratch_memory_is_used_again),
        caller_test(a_kernel_calls_its_own_caller),
        caller_test(arguments_in_another_order_stay_in_it),
        caller_test(a_shape_that_the_data_gives_is_never_repeated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
