/* Callbacks that ignore a refusal, or leave the floating-point mode changed, give no wrong answer.
 */
#include <fenv.h>

#include "ops.h"

enum callback { COMPUTE, INFER, CREATE, PREPARE, DESTROY, CALLBACK_COUNT };

/* What the op does wrong, and in which callback. */
static void (*misdeed)(oph_call *call);
static enum callback culprit;

static oph_code act(oph_call *call, enum callback callback) {
    if (misdeed && callback == culprit) misdeed(call);
    return OPH_OK;
}

static oph_code compute(oph_call *call) {
    *oph_f32(oph_output(call, 0)) = 1;
    return act(call, COMPUTE);
}
static oph_code infer(oph_call *call) {
    return act(call, INFER);
}
static oph_code create(oph_call *call, void **out_state) {
    return (*out_state = oph_allocate(call, 1)) ? act(call, CREATE) : OPH_OUT_OF_MEMORY;
}
static oph_code prepare(oph_call *call, int64_t input, const oph_tensor *value) {
    (void)input, (void)value;
    return act(call, PREPARE);
}
static void destroy(oph_call *call, void *state) {
    oph_free(call, state);
    act(call, DESTROY);
}

static oph_code get_rounding(oph_call *call) {
    *oph_i32(oph_output(call, 0)) = fegetround();
    return OPH_OK;
}

/* Op has every callback. Bare has only a kernel, so that its warm step is the kernel itself. */
static int setup(void **state) {
    static const oph_op full = {.size = sizeof full,
                                .signature = "Op(x: float32[], w: float32[]) -> (y: float32[])",
                                .compute = compute,
                                .infer = infer,
                                .create = create,
                                .destroy = destroy,
                                .prepare = prepare};
    static const oph_op bare = {.size = sizeof bare,
                                .signature = "Bare(x: float32[]) -> (y: float32[])",
                                .compute = compute};
    static const oph_op rounding = {.size = sizeof rounding,
                                    .signature = "Rounding(x: float32[]) -> (y: int32[])",
                                    .compute = get_rounding};
    static const oph_op any_shape = {.size = sizeof any_shape,
                                     .signature = "AnyShape(x: float32) -> (y: float32[])",
                                     .compute = compute};
    static const oph_op *const ops[] = {&full, &bare, &rounding, &any_shape, NULL};
    static const oph_plugin plugin = {.size = sizeof plugin, .domain = "bad", .ops = ops};
    misdeed = NULL;
    if (oph_test_setup(state) != 0) return -1;
    oph_test_reopen(*state, 0, 2);
    oph_assert_ok(oph_host_register_plugin(((oph_test *)*state)->host, "bad", &plugin, NULL));
    return 0;
}

#define FULL "g (float x) => (y) <float w = {2}> { y = bad.Op(x, w) }"
#define BARE "g (float x) => (y) { y = bad.Bare(x) }"
#define FOLDED "g (float x) => (y) <float w = {2}> { y = bad.Bare(w) }"

static oph_error *run(oph_session *session) {
    return test_run_error(session, OPH_INPUTS(OPH_SCALAR(float, 1)));
}

static oph_error *create_and_run(oph_test *test, const char *model) {
    oph_session *session = NULL;
    oph_error *error = oph_test_create_session(test->host, model, &session);
    if (!error) error = run(session);
    oph_session_release(session);
    return error;
}

/* ---- Refusals ---- */

static void ask_for_memory(oph_call *call) {
    oph_allocate(call, UINT64_MAX);
}
static void ask_for_scratch(oph_call *call) {
    oph_scratch(call, UINT64_MAX);
}
static void ask_for_prepared(oph_call *call) {
    oph_allocate_prepared(call, UINT64_MAX);
}
static void ask_for_device_scratch(oph_call *call) {
    oph_device_scratch(call, 1);
}
static void allocate_vector(oph_call *call) {
    oph_allocate_output(call, 0, 1, &(const int64_t){3});
}
static void set_vector(oph_call *call) {
    oph_set_output_shape(call, 0, 1, &(const oph_dim){3});
}
static void set_bool(oph_call *call) {
    oph_set_output_dtype(call, 0, OPH_BOOL);
}
static void give_resource(oph_call *call) {
    oph_output_resource(call, 0, NULL);
}

static void task_asks_for_memory(void *call, int64_t begin, int64_t end, int64_t worker) {
    (void)begin, (void)end, (void)worker;
    ask_for_memory(call);
}
static void ask_in_tasks(oph_call *call) {
    oph_parallel_for(call, 64, 1, task_asks_for_memory, call);
}

static void (*const refused[])(oph_call *) = {
    ask_for_memory,  ask_for_scratch, ask_for_prepared, ask_for_device_scratch, ask_in_tasks,
    allocate_vector, set_vector,      set_bool,         give_resource};

static void any_callback_that_ignores_a_refusal_fails(void **state) {
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++) {
        misdeed = refused[i];
        for (culprit = COMPUTE; culprit <= PREPARE; culprit++) {
            oph_error *error = create_and_run(*state, FULL);
            oph_assert_error(error, error ? oph_error_code(error) : OPH_FAILED, "(bad.Op)");
        }
        culprit = COMPUTE;
        oph_error *error = create_and_run(*state, FOLDED);
        oph_assert_error(error, error ? oph_error_code(error) : OPH_FAILED, "(bad.Bare)");
    }
}

static void a_warm_kernel_fails_for_that_run_alone(void **state) {
    oph_session *session = oph_test_session(*state, BARE);
    oph_assert_ok(run(session));
    culprit = COMPUTE;
    misdeed = allocate_vector;
    oph_assert_error(run(session), OPH_INVALID_ARGUMENT, "the shape [3], but [] was inferred");
    misdeed = ask_for_memory;
    oph_assert_error(run(session), OPH_OUT_OF_MEMORY, "out of memory");
    misdeed = NULL;
    oph_assert_ok(run(session));
    oph_session_release(session);
}

static oph_caller *create_caller(oph_test *test) {
    const oph_node node = UNARY_NODE("bad", "AnyShape", "x", "y");
    oph_graph *graph = NULL;
    oph_session *session = NULL;
    oph_caller *caller = NULL;
    oph_assert_ok(oph_graph_create_op(test->host, &node, NULL, &graph));
    oph_assert_ok(oph_session_create(graph, NULL, &session));
    oph_assert_ok(oph_caller_create(session, NULL, &caller));
    oph_session_release(session);
    oph_graph_release(graph);
    return caller;
}

static oph_error *call_with(oph_caller *caller, const oph_tensor *x) {
    return oph_caller_call(caller, OPH_INPUTS(x), OPH_INPUTS(OPH_SCALAR(float, 0)), NULL);
}

static void a_repeated_call_fails_for_each_refusal(void **state) {
    oph_caller *caller = create_caller(*state);
    culprit = COMPUTE;
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++) {
        misdeed = NULL;
        for (int j = 0; j < 3; j++) oph_assert_ok(call_with(caller, OPH_SCALAR(float, 1)));
        misdeed = refused[i];
        oph_error *error = call_with(caller, OPH_SCALAR(float, 1));
        assert_non_null(error);
        oph_error_release(error);
    }
    oph_caller_release(caller);
}

static void try_to_load(oph_call *call) {
    oph_load_resource(call, "absent.Load", NULL, 0, &(oph_resource *){NULL});
}

static void a_kernel_may_do_without_a_resource(void **state) {
    culprit = COMPUTE;
    misdeed = try_to_load;
    oph_assert_ok(create_and_run(*state, BARE));
}

/* ---- The floating-point mode ---- */

static void round_upward(oph_call *call) {
    (void)call;
    fesetround(FE_UPWARD);
}

static void no_callback_leaves_the_mode_changed(void **state) {
    misdeed = round_upward;
    fesetround(FE_DOWNWARD);
    for (culprit = COMPUTE; culprit < CALLBACK_COUNT; culprit++) {
        oph_assert_ok(create_and_run(*state, FULL));
        oph_assert_ok(create_and_run(*state, FOLDED));
        assert_int_equal(fegetround(), FE_DOWNWARD);
    }
    fesetround(FE_TONEAREST);
    assert_int_equal(oph_test_take_log(*state, OPH_LOG_WARNING, "bad.Op changed the floating"), 1);
}

static void the_next_node_has_the_callers_mode_in_every_run(void **state) {
    oph_session *session =
        oph_test_session(*state, "g (float x) => (z) { y = bad.Bare(x)  z = bad.Rounding(y) }");
    culprit = COMPUTE;
    misdeed = round_upward;
    for (int i = 0; i < 3; i++)
        assert_fetch(session, "z", OPH_SCALAR(int32_t, FE_TONEAREST),
                     OPH_INPUTS(OPH_SCALAR(float, 1)));
    oph_session_release(session);
    oph_assert_logged(*state, OPH_LOG_WARNING, "bad.Bare changed the floating-point mode");
}

static void round_upward_and_fail(oph_call *call) {
    round_upward(call);
    ask_for_memory(call);
}

/* `caught_at` is what the kernel does in a call of another shape than the repeated one. */
static void assert_repeats_are_guarded(oph_test *test, void (*caught_at)(oph_call *call)) {
    oph_caller *caller = create_caller(test);
    culprit = COMPUTE;
    for (int i = 0; i < 3; i++) oph_assert_ok(call_with(caller, OPH_SCALAR(float, 1)));
    misdeed = caught_at;
    oph_error_release(call_with(caller, OPH_VECTOR(float, 1, 2)));
    oph_assert_logged(test, OPH_LOG_WARNING, "bad.AnyShape changed the floating-point mode");
    misdeed = round_upward;
    for (int i = 0; i < 3; i++) {
        oph_assert_ok(call_with(caller, OPH_SCALAR(float, 1)));
        assert_int_equal(fegetround(), FE_TONEAREST);
    }
    oph_caller_release(caller);
}

static void a_caller_guards_its_old_calls_once_a_plugin_is_caught(void **state) {
    assert_repeats_are_guarded(*state, round_upward);
}

static void a_caller_guards_them_too_if_that_call_failed(void **state) {
    assert_repeats_are_guarded(*state, round_upward_and_fail);
}

/* Each of the two parts waits for the other, so one of them is on the pool's thread. */
struct meeting {
    pthread_barrier_t barrier;
    int seen[2];
};

static void look_and_spoil(void *context, int64_t begin, int64_t end, int64_t worker) {
    (void)begin, (void)end;
    struct meeting *meeting = context;
    meeting->seen[worker] = fegetround();
    pthread_barrier_wait(&meeting->barrier);
    if (worker) fesetround(FE_UPWARD);
}

static void meet(oph_call *call) {
    struct meeting meeting;
    pthread_barrier_init(&meeting.barrier, NULL, 2);
    oph_parallel_for(call, 2, 1, look_and_spoil, &meeting);
    pthread_barrier_destroy(&meeting.barrier);
    assert_int_equal(meeting.seen[1], meeting.seen[0]);
}

static void the_pools_threads_work_in_their_callers_mode(void **state) {
    culprit = COMPUTE;
    misdeed = meet;
    const int modes[] = {FE_DOWNWARD, FE_TOWARDZERO, FE_TONEAREST};
    for (int i = 0; i < 3; i++) {
        fesetround(modes[i]);
        oph_assert_ok(create_and_run(*state, BARE));
    }
}

#define careless_test(function) cmocka_unit_test_setup_teardown(function, setup, oph_test_teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        careless_test(any_callback_that_ignores_a_refusal_fails),
        careless_test(a_warm_kernel_fails_for_that_run_alone),
        careless_test(a_repeated_call_fails_for_each_refusal),
        careless_test(a_kernel_may_do_without_a_resource),
        careless_test(no_callback_leaves_the_mode_changed),
        careless_test(the_next_node_has_the_callers_mode_in_every_run),
        careless_test(a_caller_guards_its_old_calls_once_a_plugin_is_caught),
        careless_test(a_caller_guards_them_too_if_that_call_failed),
        careless_test(the_pools_threads_work_in_their_callers_mode),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
