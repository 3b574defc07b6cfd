/* What a handler of crashes is told of the op that its thread is in. */
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include <ophost/testing.h>
#include <uninstalled/host_private.h>

#define MODEL "<ir_version: 10, opset_import: [\"mine\" : 1]>\n"
#define NODE "node \"step\" (mine.Tell) of the plugin teller"

enum { TEXT_BYTES = 256 };
static char in_create[TEXT_BYTES], in_compute[TEXT_BYTES], in_task[TEXT_BYTES],
    in_destroy[TEXT_BYTES];
static atomic_bool has_helped, has_signal_stack;

static oph_code create(oph_call *call, void **out_state) {
    *out_state = call;
    oph_running_op_format(in_create, TEXT_BYTES);
    return OPH_OK;
}

static void destroy(oph_call *call, void *state) {
    (void)call, (void)state;
    oph_running_op_format(in_destroy, TEXT_BYTES);
}

static void task(void *context, int64_t begin, int64_t end, int64_t worker) {
    (void)context, (void)begin, (void)end;
    while (!worker && !has_helped) usleep(100);
    if (!worker) return;
    stack_t stack;
    has_signal_stack = sigaltstack(NULL, &stack) == 0 && !(stack.ss_flags & SS_DISABLE);
    oph_running_op_format(in_task, TEXT_BYTES);
    has_helped = true;
}

static oph_code compute(oph_call *call) {
    has_helped = false;
    oph_parallel_for(call, 2, 1, task, NULL);
    oph_running_op_format(in_compute, TEXT_BYTES);
    *oph_i64(oph_output(call, 0)) = 1;
    return *oph_i64(oph_input(call, 0)) ? oph_fail(call, OPH_FAILED, "as it was told") : OPH_OK;
}

static oph_session *create_session(oph_test *test, int64_t deadline_microseconds) {
    const oph_op op = {sizeof op, "Tell(fails: int64[]) -> (y: int64[])", .compute = compute,
                       .create = create, .destroy = destroy};
    const oph_plugin plugin = {
        .size = sizeof plugin, .domain = "mine", .ops = (const oph_op *const[]){&op, NULL}};
    oph_assert_ok(oph_host_register_plugin(test->host, "teller", &plugin, NULL));
    const char *text = MODEL "g (int64 x) => (y) { [step] y = mine.Tell(x) }";
    const oph_session_options options = {
        .size = sizeof options, .threads = 2, .deadline_microseconds = deadline_microseconds};
    oph_graph *graph = NULL;
    oph_session *session = NULL;
    oph_assert_ok(
        oph_graph_parse(test->host, text, strlen(text), OPH_FORMAT_ONNX_TEXT, NULL, &graph));
    oph_assert_ok(oph_session_create(graph, &options, &session));
    oph_graph_release(graph);
    return session;
}

static void each_callback_and_its_tasks_name_the_op_until_they_return(void **state) {
    oph_session *session = create_session(*state, INT64_C(600000000));
    assert_non_null(strstr(in_create, NODE));
    assert_int_equal(oph_running_op_format(NULL, 0), 0);

    oph_assert_run(session, OPH_SCALAR(int64_t, 1), OPH_INPUTS(OPH_SCALAR(int64_t, 0)));
    assert_non_null(strstr(in_compute, NODE));
    assert_string_equal(in_task, in_compute);
    assert_true(has_signal_stack);
    assert_int_equal(oph_running_op_format(NULL, 0), 0);

    oph_value *output = NULL;
    oph_assert_error(
        oph_session_run(session, NULL, OPH_INPUTS(OPH_SCALAR(int64_t, 1)), NULL, &output, 1),
        OPH_FAILED, "as it was told");
    assert_int_equal(oph_running_op_format(NULL, 0), 0);

    oph_session_release(session);
    assert_non_null(strstr(in_destroy, NODE));
    assert_int_equal(oph_running_op_format(NULL, 0), 0);
}

static void a_run_with_no_deadline_notes_nothing(void **state) {
    oph_session *session = create_session(*state, 0);
    oph_assert_run(session, OPH_SCALAR(int64_t, 1), OPH_INPUTS(OPH_SCALAR(int64_t, 0)));
    assert_string_equal(in_compute, "");
    oph_session_release(session);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        oph_unit_test(each_callback_and_its_tasks_name_the_op_until_they_return),
        oph_unit_test(a_run_with_no_deadline_notes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
