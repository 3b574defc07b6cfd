/* Loading a model takes bounded memory and time, however its constants ask to be computed. */
#include <time.h>

#include "ops.h"

enum { MEBIBYTE = 1 << 20 };

static int spins;

/* Works until it is told to stop. */
static oph_code spin(oph_call *call) {
    oph_code code = OPH_OK;
    for (spins++; !code;) code = oph_cancelled(call);
    return code;
}

static oph_code zeros(oph_call *call) {
    memset(oph_output(call, 0)->data, 0, (size_t)oph_bytes(oph_output(call, 0)));
    return OPH_OK;
}

/* Takes time, but none of the processor's. */
static oph_code nap(oph_call *call) {
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    return zeros(call);
}

static oph_code repeat(oph_call *call) {
    for (int64_t i = 0; i < oph_count(oph_output(call, 0)); i++)
        oph_strings(oph_output(call, 0))[i] = oph_strings(oph_input(call, 0))[0];
    return OPH_OK;
}

static oph_code take_scratch(oph_call *call) {
    return oph_scratch(call, (uint64_t)oph_int_attribute(call, 0)) ? zeros(call) : OPH_FAILED;
}

#define OP(...) (&(const oph_op){.size = sizeof(oph_op), .signature = __VA_ARGS__})

static int setup(void **state) {
    const oph_op *const ops[] = {
        OP("Spin() -> (y: float32[])", .compute = spin),
        OP("Nap() -> (y: float32[])", .compute = nap),
        OP("Zeros<n: int>(unused: float32[]) -> (y: float32[n])", .compute = zeros),
        OP("Repeat<n: int>(word: string[]) -> (y: string[n])", .compute = repeat),
        OP("Scratch<bytes: int>() -> (y: float32[])", .compute = take_scratch),
        NULL,
    };
    int status = test_ops_setup(state);
    const oph_plugin plugin = {.size = sizeof plugin, .domain = "f", .ops = ops};
    if (!status)
        oph_assert_ok(oph_host_register_plugin(((oph_test *)*state)->host, "f", &plugin, NULL));
    return status;
}

/* A session of `count` copies of a node, in which each # is the copy's number. The weight w takes
 * 256 KiB. */
static oph_session *open_copies(oph_test *test, int count, const char *node,
                                const oph_session_options *options) {
    char *text = NULL;
    FILE *model = open_memstream(&text, &(size_t){0});
    assert_non_null(model);
    (void)fputs(MODEL "g (float[?] x) => (y0", model);
    for (int i = 1; i < count; i++) (void)fprintf(model, ", y%d", i);
    (void)fprintf(model, ") <float k = {0}, string word = {\"%01000d\"}> {", 0);
    for (int i = 0; i < count; i++)
        for (const char *at = node; *at; at++)
            (void)(*at == '#' ? fprintf(model, "%d", i) : fputc(*at, model));
    (void)fputs(" w = f.Zeros<n = 65536>(k) }", model);
    assert_int_equal(fclose(model), 0);
    oph_session *session = NULL;
    oph_assert_ok(test_create_session(test->host, text, options, &session));
    free(text);
    return session;
}

static int64_t folded_outputs(oph_session *session) {
    const oph_graph_info *info = oph_session_describe(session);
    int64_t count = 0;
    for (int64_t i = 0; i < info->output_count; i++)
        count += (info->outputs[i]->flags & OPH_VALUE_CONSTANT) != 0;
    oph_session_release(session);
    return count;
}

static void results_and_their_strings_share_one_budget(void **state) {
    static const char *const half_mebibytes[] = {" y# = f.Zeros<n = 131072>(k)",
                                                 " y# = f.Repeat<n = 516>(word)"};
    for (int i = 0; i < 2; i++) {
        assert_int_equal(folded_outputs(open_copies(*state, 12, half_mebibytes[i], NULL)), 12);
        assert_int_equal(folded_outputs(open_copies(*state, 12, half_mebibytes[i],
                                                    SESSION_OPTIONS(.memory_limit = 2 * MEBIBYTE))),
                         4);
    }
    assert_in_range(folded_outputs(open_copies(*state, 200, half_mebibytes[0], NULL)), 1, 128);
}

static void a_node_past_the_budget_is_computed_by_the_run(void **state) {
    oph_test *test = *state;
    oph_session *session = open_copies(test, 1, "y# = f.Repeat<n = 2000>(word)", NULL);
    assert_true(test->live_bytes < MEBIBYTE);
    oph_value *words = oph_test_run(session, NULL, 0);
    assert_int_equal(oph_strings(oph_value_tensor(words))[1999].length, 1000);
    oph_value_release(words);
    assert_int_equal(folded_outputs(session), 0);
}

static void scratch_memory_counts_too(void **state) {
    const oph_session_options *limited = SESSION_OPTIONS(.memory_limit = MEBIBYTE);
    const char *some = " y# = f.Scratch<bytes = 900000>()";
    assert_int_equal(folded_outputs(open_copies(*state, 3, some, limited)), 3);
    const char *more = "y# = f.Scratch<bytes = 2000000>()";
    assert_int_equal(folded_outputs(open_copies(*state, 1, more, limited)), 0);
    const char *all = "y# = f.Scratch<bytes = 1000000000000>()";
    assert_int_equal(folded_outputs(open_copies(*state, 1, all, NULL)), 0);
}

static void one_endless_node_uses_up_the_time_of_all(void **state) {
    for (int64_t deadline = 0; deadline <= 1000; deadline += 1000) {
        spins = 0;
        oph_session *session = open_copies(*state, 100, " y# = f.Spin()",
                                           SESSION_OPTIONS(.deadline_microseconds = deadline));
        assert_int_equal(spins, 1);
        assert_int_equal(folded_outputs(session), 0);
    }
}

/* A deadline this short leaves 0.2 s for waiting, and a busy machine only folds fewer. */
static void nodes_that_wait_share_one_budget(void **state) {
    const oph_session_options *hurried = SESSION_OPTIONS(.deadline_microseconds = 1000);
    assert_in_range(folded_outputs(open_copies(*state, 100, " y# = f.Nap()", hurried)), 1, 20);
}

static void preparing_one_weight_in_many_ways_has_a_limit(void **state) {
    const char *node = " y# = test.Weigh<scale = #>(x, w)";
    oph_session_release(open_copies(*state, 20, node, NULL));
    assert_int_equal(test_counts.prepares, 20);
    oph_session_release(open_copies(*state, 20, node, SESSION_OPTIONS(.memory_limit = MEBIBYTE)));
    assert_int_equal(test_counts.prepares, 20 + 4);
}

#define folding_test(function) cmocka_unit_test_setup_teardown(function, setup, oph_test_teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        folding_test(results_and_their_strings_share_one_budget),
        folding_test(a_node_past_the_budget_is_computed_by_the_run),
        folding_test(scratch_memory_counts_too),
        folding_test(one_endless_node_uses_up_the_time_of_all),
        folding_test(nodes_that_wait_share_one_budget),
        folding_test(preparing_one_weight_in_many_ways_has_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
