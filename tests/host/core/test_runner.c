/* Runners: bound buffers, the embedder's allocator for outputs, cancellation and observers. */
#include "ops.h"

#define OPTIONS(...) (&(oph_runner_options){.size = sizeof(oph_runner_options), __VA_ARGS__})

/* The runner keeps its session. */
static oph_runner *create_runner(oph_test *test, const char *text,
                                 const oph_runner_options *options) {
    oph_session *session = oph_test_session(test, text);
    oph_runner *runner = NULL;
    oph_assert_ok(oph_runner_create(session, options, &runner));
    oph_session_release(session);
    return runner;
}

static void a_warm_run_allocates_nothing(void **state) {
    oph_test *test = *state;
    oph_runner *runner = create_runner(
        test,
        MODEL
        "g (float[N] x, string[N] words) => (float[N] y, float total, string[N] loud, int64 n) "
        "<float zero = {0}> {"
        "  a = test.Halve(x)  b = test.Positives(a)  y = test.Add(a, b)  loud = test.Shout(words)"
        "  h = test.Load<shared_name = \"s\">()  n = test.Read(h)"
        "  total = Scan(zero, y) <num_scan_inputs = 1, body = b (sum, item) => (next) { next = "
        "test.Add(sum, item) }> }",
        NULL);
    const oph_tensor *x = OPH_VECTOR(float, 2, 4);
    const oph_tensor *y = OPH_VECTOR(float, 0, 0);
    const oph_tensor *total = OPH_SCALAR(float, 0);
    static char long_word[5000];
    const oph_tensor *words = OPH_VECTOR(oph_string, OPH_TEXT("a"), {long_word, sizeof long_word});
    oph_assert_ok(oph_runner_bind_input(runner, 0, x));
    oph_assert_ok(oph_runner_bind_input(runner, 1, words));
    oph_assert_ok(oph_runner_bind_output(runner, 0, y));
    oph_assert_ok(oph_runner_bind_output(runner, 1, total));
    oph_assert_ok(oph_runner_run(runner));
    int64_t allocations = test->allocation_count;
    oph_f32(x)[1] = 10;
    oph_assert_ok(oph_runner_run(runner));
    assert_int_equal(test->allocation_count, allocations);
    oph_assert_tensor_equal(y, OPH_VECTOR(float, 2, 10));
    oph_assert_tensor_equal(total, OPH_SCALAR(float, 12));
    assert_string_equal(oph_strings(oph_runner_output(runner, 2))[0].data, "a!");
    oph_runner_release(runner);
}

static void an_input_can_be_rebound_to_any_view_of_its_shape(void **state) {
    oph_runner *runner =
        create_runner(*state, MODEL "g (float[N] x) => (float[N] y) { y = test.Halve(x) }", NULL);
    float numbers[] = {2, 4, 6, 8};
    const struct { int64_t start, stride; } views[] = {{0, 1}, {2, 1}, {0, 2}, {1, 1}};
    oph_tensor x = {.dtype = OPH_FLOAT32, .rank = 1, .shape = (const int64_t[]){2}};
    for (size_t i = 0; i < sizeof views / sizeof *views; i++) {
        x.data = numbers;
        x.byte_offset = (uint64_t)views[i].start * sizeof(float);
        x.strides = &views[i].stride;
        oph_assert_ok(oph_runner_bind_input(runner, 0, &x));
        assert_null(oph_runner_output(runner, 0));
        oph_assert_ok(oph_runner_run(runner));
        const float *first = numbers + views[i].start;
        oph_assert_tensor_equal(oph_runner_output(runner, 0),
                                OPH_VECTOR(float, first[0] / 2, first[views[i].stride] / 2));
    }
    x.data = NULL;
    oph_assert_error(oph_runner_bind_input(runner, 0, &x), OPH_INVALID_ARGUMENT, "has no data");
    oph_runner_release(runner);
}

static void any_output_can_be_bound_rebound_and_unbound(void **state) {
    const char *const names[] = {"y", "y", "x", "same", "w"};
    oph_runner *runner = create_runner(*state,
                                       MODEL "g (float[N] x) => (float[N] y) <float[1] w = {7}> { "
                                             "y = test.Halve(x)  same = test.Identity(y) }",
                                       OPTIONS(.output_names = names, .output_count = 5));
    const oph_tensor *x = OPH_VECTOR(float, 4);
    oph_assert_ok(oph_runner_bind_input(runner, 0, x));
    float buffers[2][5] = {{0}};
    const int64_t one = 1;
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 5; i++)
            oph_assert_ok(oph_runner_bind_output(
                runner, i,
                &(oph_tensor){
                    .data = &buffers[round][i], .dtype = OPH_FLOAT32, .rank = 1, .shape = &one}));
        oph_assert_ok(oph_runner_run(runner));
        assert_memory_equal(buffers[round], ((float[]){2, 2, 4, 2, 7}), sizeof buffers[round]);
    }
    const oph_tensor *longer = OPH_VECTOR(float, 2, 6);
    oph_assert_ok(oph_runner_bind_input(runner, 0, longer));
    for (int attempt = 0; attempt < 2; attempt++)
        oph_assert_error(oph_runner_run(runner), OPH_INVALID_ARGUMENT,
                         "output 0 is float32[2], but the buffer bound to it is float32[1]");
    assert_null(oph_runner_output(runner, 0));
    for (int i = 0; i < 5; i++) oph_assert_ok(oph_runner_bind_output(runner, i, NULL));
    oph_assert_ok(oph_runner_run(runner));
    oph_assert_tensor_equal(oph_runner_output(runner, 3), OPH_VECTOR(float, 1, 3));
    assert_true(buffers[1][0] == 2);
    oph_assert_error(oph_runner_bind_output(runner, 5, x), OPH_OUT_OF_RANGE,
                     "there is no output 5");
    oph_assert_error(oph_runner_bind_output(runner, 0, OPH_SCALAR(oph_string, OPH_TEXT(""))),
                     OPH_INVALID_ARGUMENT, "must be numeric");
    oph_runner_release(runner);
}

struct pile {
    float memory[16];
    int64_t used;
};

static void *allocate_from_pile(void *user_data, int64_t output, const oph_tensor *like) {
    (void)output;
    struct pile *pile = user_data;
    if (pile->used + oph_count(like) > 16) return NULL;
    pile->used += oph_count(like);
    return pile->memory + pile->used - oph_count(like);
}

static void the_embedder_allocates_the_outputs_of_each_run(void **state) {
    struct pile pile = {{0}, 0};
    oph_runner *runner =
        create_runner(*state,
                      MODEL "g (float[N] x) => (float[N] y, float[M] kept, float[N] same) { y = "
                            "test.Halve(x)  kept = test.Positives(x)  same = test.Identity(x) }",
                      OPTIONS(.allocate_output = allocate_from_pile, .user_data = &pile));
    const oph_tensor *x = OPH_VECTOR(float, -2, 4);
    oph_assert_ok(oph_runner_bind_input(runner, 0, x));
    for (int i = 0; i < 3; i++) {
        oph_assert_ok(oph_runner_run(runner));
        assert_memory_equal(pile.memory + 5 * i, ((float[]){-1, 2, 4, -2, 4}), 5 * sizeof(float));
    }
    oph_assert_error(oph_runner_run(runner), OPH_OUT_OF_MEMORY,
                     "the embedder gave no memory for output 0");
    pile.used = 0;
    oph_assert_ok(oph_runner_run(runner));
    assert_ptr_equal(oph_runner_output(runner, 1)->data, pile.memory + 2);
    oph_runner_release(runner);
}

static void a_runner_holds_a_handle_until_it_is_taken_or_runs_again(void **state) {
    oph_runner *runner = create_runner(*state, MODEL "g () => (int64 h) { h = test.New() }", NULL);
    for (int i = 0; i < 2; i++) oph_assert_ok(oph_runner_run(runner));
    oph_assert_live(*state, 1);
    oph_value *handle = NULL;
    oph_assert_ok(oph_runner_take_output(runner, 0, &handle));
    oph_value_release(handle);
    oph_assert_live(*state, 0);
    oph_assert_error(oph_runner_take_output(runner, 0, &handle), OPH_INVALID_ARGUMENT,
                     "its handle has been taken");
    oph_assert_ok(oph_runner_run(runner));
    oph_runner_release(runner);
}

static int32_t on_second_poll(void *polls) {
    return ++*(int *)polls == 2;
}

static void a_run_is_cancelled_ahead_or_by_its_poll(void **state) {
    int polls = 0;
    oph_runner *runner =
        create_runner(*state, MODEL "g (bool wait) => (bool y) { y = test.Wait(wait) }",
                      OPTIONS(.interrupted = on_second_poll, .user_data = &polls));
    const oph_tensor *wait = OPH_SCALAR(bool, true);
    oph_assert_ok(oph_runner_bind_input(runner, 0, wait));
    oph_runner_cancel(runner);
    oph_assert_error(oph_runner_run(runner), OPH_CANCELLED, "cancelled");
    assert_int_equal(polls, 0);
    oph_assert_error(oph_runner_run(runner), OPH_CANCELLED,
                     "node \"y\" (test.Wait): the run was cancelled");
    assert_int_equal(polls, 2);
    *oph_u8(wait) = false;
    oph_assert_ok(oph_runner_run(runner));
    oph_runner_release(runner);
}

enum { TRACE_CAPACITY = 256 };

static void trace_step(void *trace, const oph_step_info *step) {
    size_t length = strlen(trace);
    (void)snprintf((char *)trace + length, TRACE_CAPACITY - length, "%s:%" PRId64 ":%s=%g ",
                   step->op, step->depth, step->output_names[0],
                   step->end_nanoseconds >= step->start_nanoseconds ? oph_f32(step->outputs[0])[0]
                                                                    : -1);
}

static void an_observer_sees_every_step(void **state) {
    char trace[TRACE_CAPACITY] = "";
    oph_runner *runner =
        create_runner(*state,
                      MODEL "g (float[N] x) => (float[N] y) { y = Scan(x) <num_scan_inputs = 1, "
                            "body = b (item) => (half) { half = test.Halve(item) }> }",
                      OPTIONS(.observe = trace_step, .user_data = trace));
    const oph_tensor *x = OPH_VECTOR(float, 2, 6);
    oph_assert_ok(oph_runner_bind_input(runner, 0, x));
    oph_assert_ok(oph_runner_run(runner));
    assert_string_equal(trace, "Halve:1:half=1 Halve:1:half=3 Scan:0:y=1 ");
    oph_runner_release(runner);
}

static void any_byte_but_zero_is_true_in_each_run(void **state) {
    oph_runner *runner =
        create_runner(*state, MODEL "g (bool[N] x) => (y) { y = test.Forward(x) }", NULL);
    uint8_t bytes[] = {0, 255, 2, 1};
    oph_tensor x = {.data = bytes, .dtype = OPH_BOOL, .rank = 1, .shape = (const int64_t[]){2}};
    oph_assert_ok(oph_runner_bind_input(runner, 0, &x));
    const uint8_t seconds[] = {255, 0, 1, 128};
    for (size_t i = 0; i < sizeof seconds; i++) {
        bytes[1] = seconds[i];
        oph_assert_ok(oph_runner_run(runner));
        assert_memory_equal(oph_runner_output(runner, 0)->data, ((uint8_t[]){0, bytes[1] != 0}), 2);
        assert_int_equal(bytes[1], seconds[i]);
    }
    x.strides = (const int64_t[]){2};
    oph_assert_ok(oph_runner_bind_input(runner, 0, &x));
    oph_assert_ok(oph_runner_run(runner));
    assert_memory_equal(oph_runner_output(runner, 0)->data, ((uint8_t[]){0, 1}), 2);
    oph_runner_release(runner);
}

static void a_bad_string_that_is_fed_is_no_fault_of_an_op(void **state) {
    const char *const models[] = {
        MODEL "g (string[N] x) => (y) { y = test.Forward(x) }", MODEL
        "g (string[N] x) => (y) { y = Scan(x) <num_scan_inputs = 1, body = b (s) => (s) {}> }"};
    for (size_t i = 0; i < sizeof models / sizeof *models; i++) {
        oph_runner *runner = create_runner(*state, models[i], NULL);
        const oph_tensor *x = OPH_VECTOR(oph_string, OPH_TEXT("a"), OPH_TEXT("b"));
        oph_assert_ok(oph_runner_bind_input(runner, 0, x));
        oph_assert_ok(oph_runner_run(runner));
        oph_strings(x)[1].length = -1;
        oph_error *error = oph_runner_run(runner);
        assert_null(oph_error_fault(error));
        oph_assert_error(error, OPH_INVALID_ARGUMENT, "input \"x\": string 1 has length -1");
        oph_runner_release(runner);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ops_test(a_warm_run_allocates_nothing),
        ops_test(an_input_can_be_rebound_to_any_view_of_its_shape),
        ops_test(any_output_can_be_bound_rebound_and_unbound),
        ops_test(the_embedder_allocates_the_outputs_of_each_run),
        ops_test(a_runner_holds_a_handle_until_it_is_taken_or_runs_again),
        ops_test(a_run_is_cancelled_ahead_or_by_its_poll),
        ops_test(an_observer_sees_every_step),
        ops_test(any_byte_but_zero_is_true_in_each_run),
        ops_test(a_bad_string_that_is_fed_is_no_fault_of_an_op),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
