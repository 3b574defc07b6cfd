/* Weights are computed once, and loading a model takes bounded memory and time, however its
 * constants ask to be computed. */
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

static int widenings;

static oph_code widen(oph_call *call) {
    widenings++;
    const float scale = oph_input(call, 1) ? *oph_f32(oph_input(call, 1)) : 1;
    for (int64_t i = 0, count = oph_count(oph_input(call, 0)); i < count; i++)
        oph_f32(oph_output(call, 0))[i] = scale * (float)oph_u8(oph_input(call, 0))[i];
    return OPH_OK;
}

static oph_code add(oph_call *call) {
    for (int64_t i = 0; i < oph_count(oph_input(call, 0)); i++)
        oph_f32(oph_output(call, 0))[i] =
            oph_f32(oph_input(call, 0))[i] + oph_f32(oph_input(call, 1))[i];
    return OPH_OK;
}

#define OP(...) (&(const oph_op){.size = sizeof(oph_op), .signature = __VA_ARGS__})

static int setup(void **state) {
    const oph_op *const ops[] = {
        OP("Spin() -> (y: float32[])", .compute = spin),
        OP("Nap() -> (y: float32[])", .compute = nap),
        OP("Zeros<n: int>(unused: float32[]) -> (y: float32[n])", .compute = zeros),
        OP("Repeat<n: int>(word: string[]) -> (y: string[n])", .compute = repeat),
        OP("Scratch<bytes: int>() -> (y: float32[])", .compute = take_scratch),
        OP("Widen(w: uint8[*S], scale?: float32[]) -> (y: float32[*S])", .compute = widen),
        OP("Add(a: float32[*S], b: float32[*S]) -> (y: float32[*S])", .compute = add,
           .in_place_inputs = 1),
        NULL,
    };
    int status = test_ops_setup(state);
    widenings = 0;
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

/* ---- Converted weights ---- */

static oph_graph *parse(const oph_test *test, const char *text) {
    oph_graph *graph = NULL;
    oph_assert_ok(
        oph_graph_parse(test->host, text, strlen(text), OPH_FORMAT_ONNX_TEXT, NULL, &graph));
    return graph;
}

static void a_large_constant_is_widened_as_it_loads(void **state) {
    oph_test *test = *state;
    oph_graph *graph = parse(test, MODEL "g () => (y) { y = f.Widen(w) }");
    oph_value *w = NULL;
    oph_assert_ok(oph_value_create(test->host, OPH_UINT8, 1, (int64_t[]){MEBIBYTE}, &w));
    oph_assert_ok(oph_graph_add_constant(graph, "w", w));
    oph_session *session = NULL;
    oph_assert_ok(oph_session_create(graph, SESSION_OPTIONS(.memory_limit = 1), &session));
    assert_int_equal(folded_outputs(session), 1);
    oph_value_release(w);
    oph_graph_release(graph);
}

/* Two sessions of y = x * 10 * (w * scale / 2), whose w and scale are parameters. */
struct weighed {
    oph_parameter *w, *scale;
    oph_session *sessions[2];
};

static struct weighed open_weighed(const oph_test *test) {
    struct weighed self = {0};
    oph_graph *graph =
        parse(test, MODEL "g (float[2] x) => (y) { wide = f.Widen(w, scale) "
                          "half = test.Halve(wide) y = test.Weigh<scale = 10>(x, half) }");
    oph_assert_ok(oph_parameter_create(test->host, OPH_VECTOR(uint8_t, 2, 4), &self.w));
    oph_assert_ok(oph_parameter_create(test->host, OPH_SCALAR(float, 1), &self.scale));
    oph_assert_ok(oph_graph_add_parameter(graph, "w", self.w));
    oph_assert_ok(oph_graph_add_parameter(graph, "scale", self.scale));
    for (int i = 0; i < 2; i++) oph_assert_ok(oph_session_create(graph, NULL, &self.sessions[i]));
    oph_graph_release(graph);
    return self;
}

static void close_weighed(const struct weighed *self) {
    for (int i = 0; i < 2; i++) oph_session_release(self->sessions[i]);
    oph_parameter_release(self->w);
    oph_parameter_release(self->scale);
}

static void assert_weighed(const struct weighed *self, const oph_tensor *expected, int times) {
    for (int i = 0; i < 6; i++)
        oph_assert_run(self->sessions[i % 2], expected, OPH_INPUTS(OPH_VECTOR(float, 1, 1)));
    assert_int_equal(widenings, times);
    assert_int_equal(test_counts.halves, times);
    assert_int_equal(test_counts.prepares, times);
}

static void parameters_are_converted_and_prepared_once_for_each_assignment(void **state) {
    struct weighed self = open_weighed(*state);
    assert_weighed(&self, OPH_VECTOR(float, 10, 20), 1);
    oph_assert_ok(oph_parameter_assign(self.w, OPH_VECTOR(uint8_t, 6, 8)));
    assert_weighed(&self, OPH_VECTOR(float, 30, 40), 2);
    oph_assert_ok(oph_parameter_assign(self.scale, OPH_SCALAR(float, 2)));
    assert_weighed(&self, OPH_VECTOR(float, 60, 80), 3);
    assert_fetch(self.sessions[0], "wide", OPH_VECTOR(float, 12, 16), NULL, 0);
    assert_fetch(self.sessions[0], "half", OPH_VECTOR(float, 6, 8), NULL, 0);
    close_weighed(&self);
}

static oph_error *assign_and_weigh(oph_host *host, void *context) {
    (void)host;
    const struct weighed *self = context;
    oph_error *error = oph_parameter_assign(self->w, OPH_VECTOR(uint8_t, 6, 8));
    return error ? error : test_run_error(self->sessions[0], OPH_INPUTS(OPH_VECTOR(float, 1, 1)));
}

static void converting_a_parameter_survives_a_lack_of_memory(void **state) {
    struct weighed self = open_weighed(*state);
    oph_test_fail_each_allocation(*state, assign_and_weigh, &self);
    oph_assert_run(self.sessions[0], OPH_VECTOR(float, 30, 40),
                   OPH_INPUTS(OPH_VECTOR(float, 1, 1)));
    close_weighed(&self);
}

static void a_default_is_converted_once_but_what_is_fed_each_time(void **state) {
    oph_session *session =
        oph_test_session(*state, MODEL "g (float[2] x, uint8[2] w = {2, 4}) => (y) { wide = "
                                       "f.Widen(w) y = test.Weigh<scale = 1>(x, wide) }");
    const oph_tensor *x = OPH_VECTOR(float, 1, 1);
    for (int i = 0; i < 3; i++) oph_assert_run(session, OPH_VECTOR(float, 2, 4), OPH_INPUTS(x));
    assert_int_equal(widenings, 1);
    for (uint8_t i = 0; i < 3; i++)
        oph_assert_run(session, OPH_VECTOR(float, i, 1), OPH_INPUTS(x, OPH_VECTOR(uint8_t, i, 1)));
    for (int i = 0; i < 3; i++) oph_assert_run(session, OPH_VECTOR(float, 2, 4), OPH_INPUTS(x));
    assert_int_equal(widenings, 1 + 3 + 1);
    oph_session_release(session);
}

static void no_step_writes_over_a_converted_weight(void **state) {
    oph_graph *graph =
        parse(*state, MODEL "g (float[2] x, uint8[2] w = {2, 4}) => (y) { "
                            "wide = f.Widen(w) sum = f.Add(wide, x) y = test.Halve(sum) }");
    oph_session *sessions[2];
    for (int i = 0; i < 2; i++) oph_assert_ok(oph_session_create(graph, NULL, &sessions[i]));
    for (int i = 0; i < 4; i++)
        oph_assert_run(sessions[i % 2], OPH_VECTOR(float, 2, 3),
                       OPH_INPUTS(OPH_VECTOR(float, 2, 2)));
    assert_int_equal(widenings, 1);
    for (int i = 0; i < 2; i++) oph_session_release(sessions[i]);
    oph_graph_release(graph);
}

static void only_one_form_of_a_weight_is_kept(void **state) {
    oph_session *session = oph_test_session(
        *state,
        MODEL "g (uint8[1] w = {2}) => (y) <float a = {3}, float b = {5}> { p = f.Widen(w, a) "
              "q = f.Widen(w, b) y = test.Weigh<scale = 1>(p, q) }");
    for (int i = 0; i < 3; i++) oph_assert_run(session, OPH_VECTOR(float, 60), NULL, 0);
    assert_int_equal(widenings, 1 + 3);
    oph_session_release(session);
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
        folding_test(a_large_constant_is_widened_as_it_loads),
        folding_test(parameters_are_converted_and_prepared_once_for_each_assignment),
        folding_test(converting_a_parameter_survives_a_lack_of_memory),
        folding_test(a_default_is_converted_once_but_what_is_fed_each_time),
        folding_test(no_step_writes_over_a_converted_weight),
        folding_test(only_one_form_of_a_weight_is_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
