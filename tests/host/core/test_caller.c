/* Callers: one op, or a model, called with new tensors each time and from many threads. */
#include <pthread.h>
#include <stdatomic.h>

#include "ops.h"

#define OPTIONS(...) (&(oph_caller_options){.size = sizeof(oph_caller_options), __VA_ARGS__})
#define OUTPUTS OPH_INPUTS

static oph_error *create_halver(oph_host *host, const oph_caller_options *options,
                                oph_caller **out_caller) {
    const oph_node node = UNARY_NODE("test", "Halve", "x", "y");
    oph_graph *graph = NULL;
    oph_session *session = NULL;
    oph_error *error = oph_graph_create_op(host, &node, NULL, &graph);
    if (!error) error = oph_session_create(graph, NULL, &session);
    if (!error) error = oph_caller_create(session, options, out_caller);
    oph_session_release(session);
    oph_graph_release(graph);
    return error;
}

static oph_caller *create_caller(oph_test *test, const char *text,
                                 const oph_caller_options *options) {
    oph_session *session = oph_test_session(test, text);
    oph_caller *caller = NULL;
    oph_assert_ok(oph_caller_create(session, options, &caller));
    oph_session_release(session);
    return caller;
}

/* `user_data` is where the first output goes, or NULL to leave it. */
static void take_first(void *user_data, oph_runner *runner) {
    if (user_data) oph_assert_ok(oph_runner_take_output(runner, 0, user_data));
}

static void assert_call(oph_caller *caller, const oph_tensor *expected,
                        const oph_tensor *const *inputs, int64_t count) {
    oph_value *output = NULL;
    oph_assert_ok(oph_caller_call(caller, inputs, count, NULL, 0, &output));
    oph_assert_tensor_equal(oph_value_tensor(output), expected);
    oph_value_release(output);
}

static void each_call_writes_only_to_its_own_buffers(void **state) {
    oph_test *test = *state;
    oph_caller *caller = NULL;
    oph_assert_ok(create_halver(test->host, OPTIONS(.receive = take_first), &caller));
    const oph_tensor *first = OPH_VECTOR(float, 0, 0);
    const oph_tensor *second = OPH_VECTOR(float, 0, 0);
    const oph_tensor *longer = OPH_VECTOR(float, 0, 0, 0);
    oph_assert_ok(
        oph_caller_call(caller, OPH_INPUTS(OPH_VECTOR(float, 2, 4)), OUTPUTS(first), NULL));
    int64_t allocations = test->allocation_count;
    oph_assert_ok(
        oph_caller_call(caller, OPH_INPUTS(OPH_VECTOR(float, 6, 8)), OUTPUTS(second), NULL));
    assert_int_equal(test->allocation_count, allocations);
    assert_call(caller, OPH_VECTOR(float, 5, 6), OPH_INPUTS(OPH_VECTOR(float, 10, 12)));
    oph_assert_ok(
        oph_caller_call(caller, OPH_INPUTS(OPH_VECTOR(float, 2, 2, 2)), OUTPUTS(longer), NULL));
    oph_assert_tensor_equal(first, OPH_VECTOR(float, 1, 2));
    oph_assert_tensor_equal(second, OPH_VECTOR(float, 3, 4));
    oph_assert_tensor_equal(longer, OPH_VECTOR(float, 1, 1, 1));
    oph_caller_release(caller);
}

static void a_view_unlike_the_last_is_never_taken_for_it(void **state) {
    oph_caller *caller = NULL;
    oph_assert_ok(
        create_halver(((oph_test *)*state)->host, OPTIONS(.receive = take_first), &caller));
    const float numbers[] = {2, 4, 6, 8};
    _Alignas(float) char unaligned[sizeof numbers + 1];
    memcpy(unaligned + 1, numbers, sizeof numbers);
    const oph_tensor plain = {
        .data = (void *)numbers, .dtype = OPH_FLOAT32, .rank = 1, .shape = (const int64_t[]){2}};
    oph_tensor views[] = {plain, plain, plain, plain, plain, plain, plain, plain};
    views[0].strides = (const int64_t[]){2};
    views[1].byte_offset = 8;
    views[2].data = unaligned + 1;
    views[3].rank = 0;
    const oph_tensor *expected[] = {OPH_VECTOR(float, 1, 3), OPH_VECTOR(float, 3, 4),
                                    OPH_VECTOR(float, 1, 2), OPH_SCALAR(float, 1)};
    views[4].dtype = OPH_INT32;
    views[5].data = NULL;
    views[6].shape = NULL;
    views[7].device_type = OPH_DEVICE_OTHER;
    for (size_t i = 0; i < sizeof views / sizeof *views; i++) {
        assert_call(caller, OPH_VECTOR(float, 1, 2), OPH_INPUTS(&plain));
        if (i < sizeof expected / sizeof(const oph_tensor *)) {
            assert_call(caller, expected[i], OPH_INPUTS(&views[i]));
            continue;
        }
        oph_error *error = oph_caller_call(caller, OPH_INPUTS(&views[i]), NULL, 0, NULL);
        assert_non_null(error);
        oph_error_release(error);
    }
    oph_caller_release(caller);
}

static void a_call_that_does_not_fit_is_refused(void **state) {
    oph_caller *caller = NULL;
    oph_assert_ok(create_halver(((oph_test *)*state)->host, NULL, &caller));
    const oph_tensor *x = OPH_VECTOR(float, 2);
    const oph_tensor *y = OPH_VECTOR(float, 0);
    oph_assert_ok(oph_caller_call(caller, OPH_INPUTS(x), OUTPUTS(y), NULL));
    oph_assert_error(oph_caller_call(caller, OPH_INPUTS(NULL), OUTPUTS(y), NULL),
                     OPH_INVALID_ARGUMENT, "no value was given for the input \"x\"");
    oph_assert_error(oph_caller_call(caller, OPH_INPUTS(x, x), OUTPUTS(y), NULL),
                     OPH_INVALID_ARGUMENT, "the call has 2 inputs, but must have 1");
    oph_assert_error(oph_caller_call(caller, OPH_INPUTS(x), OUTPUTS(y, y), NULL),
                     OPH_INVALID_ARGUMENT, "the call has 2 outputs, but must have 1");
    oph_assert_error(oph_caller_call(caller, NULL, 1, OUTPUTS(y), NULL), OPH_INVALID_ARGUMENT,
                     "inputs is NULL");
    oph_assert_error(oph_caller_call(caller, OPH_INPUTS(x), NULL, 1, NULL), OPH_INVALID_ARGUMENT,
                     "outputs is NULL");
    oph_assert_error(oph_caller_call(caller, OPH_INPUTS(x), OUTPUTS(OPH_VECTOR(float, 0, 0)), NULL),
                     OPH_INVALID_ARGUMENT, "the buffer bound to it is float32[2]");
    oph_assert_ok(oph_caller_call(caller, OPH_INPUTS(OPH_VECTOR(float, 8)), OUTPUTS(y), NULL));
    oph_assert_tensor_equal(y, OPH_VECTOR(float, 4));
    oph_caller_release(caller);
}

static void *give_user_data(void *user_data, int64_t output, const oph_tensor *like) {
    (void)output, (void)like;
    return user_data;
}

static void each_call_has_its_own_user_data(void **state) {
    oph_caller *caller = NULL;
    oph_assert_ok(create_halver(((oph_test *)*state)->host,
                                OPTIONS(.allocate_output = give_user_data), &caller));
    float halves[2] = {0};
    for (int i = 0; i < 2; i++)
        oph_assert_ok(oph_caller_call(caller, OPH_INPUTS(OPH_SCALAR(float, 6.0F + (float)i)), NULL,
                                      0, &halves[i]));
    assert_true(halves[0] == 3 && halves[1] == 3.5);
    oph_caller_release(caller);
}

static int32_t say_so(void *user_data) {
    return *(bool *)user_data = true;
}

static void a_call_is_interrupted_by_its_poll(void **state) {
    oph_caller *caller = create_caller(*state, MODEL "g (bool x) => (y) { y = test.Wait(x) }",
                                       OPTIONS(.interrupted = say_so));
    bool was_polled = false;
    oph_assert_error(
        oph_caller_call(caller, OPH_INPUTS(OPH_SCALAR(bool, true)), NULL, 0, &was_polled),
        OPH_CANCELLED, "cancelled");
    assert_true(was_polled);
    oph_assert_ok(
        oph_caller_call(caller, OPH_INPUTS(OPH_SCALAR(bool, false)), NULL, 0, &was_polled));
    oph_caller_release(caller);
}

static void a_handle_that_is_not_taken_goes_with_the_call(void **state) {
    oph_test *test = *state;
    oph_caller *caller =
        create_caller(test, MODEL "g () => (h) { h = test.New() }", OPTIONS(.receive = take_first));
    oph_value *handle = NULL;
    oph_assert_ok(oph_caller_call(caller, NULL, 0, NULL, 0, &handle));
    oph_assert_ok(oph_caller_call(caller, NULL, 0, NULL, 0, NULL));
    oph_assert_live(test, 1);
    oph_value_release(handle);
    oph_assert_live(test, 0);
    oph_caller_release(caller);
}

static void a_caller_runs_only_what_it_fetches(void **state) {
    oph_caller *caller = create_caller(
        *state, MODEL "g (float x, float unused) => (z) { y = test.Halve(x)  z = test.Halve(y) }",
        OPTIONS(.output_names = (const char *[]){"y"}, .output_count = 1, .receive = take_first));
    assert_call(caller, OPH_SCALAR(float, 4), OPH_INPUTS(OPH_SCALAR(float, 8), NULL));
    assert_int_equal(test_counts.halves, 1);
    oph_caller_release(caller);
}

enum { THREADS = 4, CALLS = 2000 };

static void *halve_many(void *caller) {
    static _Atomic int next_start;
    int start = atomic_fetch_add(&next_start, CALLS);
    for (int i = start; i < start + CALLS; i++) {
        const oph_tensor *y = OPH_SCALAR(float, 0);
        oph_error *error =
            oph_caller_call(caller, OPH_INPUTS(OPH_SCALAR(float, (float)i)), OUTPUTS(y), NULL);
        oph_error_release(error);
        if (error || oph_f32(y)[0] * 2 != (float)i) return caller;
    }
    return NULL;
}

static void threads_call_at_once(void **state) {
    oph_caller *caller = NULL;
    oph_assert_ok(create_halver(((oph_test *)*state)->host, NULL, &caller));
    pthread_t threads[THREADS];
    void *failures[THREADS];
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, halve_many, caller);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], &failures[i]);
    for (int i = 0; i < THREADS; i++) assert_null(failures[i]);
    oph_caller_release(caller);
}

struct nesting {
    oph_caller *caller;
    int depth;
    oph_error *error;
};

/* Each level halves its depth, and reads the result only after the levels inside it have run. */
static void call_again(void *user_data, oph_runner *runner) {
    struct nesting *nesting = user_data;
    int depth = nesting->depth++;
    if (depth < 3) {
        oph_error *error = oph_caller_call(
            nesting->caller, OPH_INPUTS(OPH_SCALAR(float, (float)depth + 1)), NULL, 0, nesting);
        if (error) nesting->error = error;
    }
    oph_assert_tensor_equal(oph_runner_output(runner, 0), OPH_SCALAR(float, (float)depth / 2));
}

static oph_error *nest_calls(oph_host *host, void *context) {
    (void)context;
    struct nesting nesting = {0};
    oph_error *error = create_halver(host, OPTIONS(.receive = call_again), &nesting.caller);
    if (!error)
        error =
            oph_caller_call(nesting.caller, OPH_INPUTS(OPH_SCALAR(float, 0)), NULL, 0, &nesting);
    oph_caller_release(nesting.caller);
    if (!error && !nesting.error) assert_int_equal(nesting.depth, 4);
    return error ? error : nesting.error;
}

static void calls_nest_and_survive_each_failed_allocation(void **state) {
    assert_true(oph_test_fail_each_allocation(*state, nest_calls, NULL) > 0);
}

static void an_idle_caller_gives_up_its_memory_at_the_limit(void **state) {
    oph_test *test = *state;
    oph_session *session = NULL;
    oph_assert_ok(test_create_session(test->host,
                                      MODEL "g (int64 n) => (y) { y = test.CountUp(n) }",
                                      SESSION_OPTIONS(.memory_limit = 8000), &session));
    oph_caller *callers[2];
    for (int i = 0; i < 2; i++) oph_assert_ok(oph_caller_create(session, NULL, &callers[i]));
    for (int i = 0; i < 4; i++)
        oph_assert_ok(
            oph_caller_call(callers[i % 2], OPH_INPUTS(OPH_SCALAR(int64_t, 1000)), NULL, 0, NULL));
    for (int i = 0; i < 2; i++) oph_caller_release(callers[i]);
    oph_session_release(session);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ops_test(each_call_writes_only_to_its_own_buffers),
        ops_test(a_view_unlike_the_last_is_never_taken_for_it),
        ops_test(a_call_that_does_not_fit_is_refused),
        ops_test(each_call_has_its_own_user_data),
        ops_test(a_call_is_interrupted_by_its_poll),
        ops_test(a_handle_that_is_not_taken_goes_with_the_call),
        ops_test(a_caller_runs_only_what_it_fetches),
        ops_test(threads_call_at_once),
        ops_test(calls_nest_and_survive_each_failed_allocation),
        ops_test(an_idle_caller_gives_up_its_memory_at_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
