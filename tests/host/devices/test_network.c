/* Linear, LSTM and Linear on two mock devices, with the CUDA plugin's kernels, and between them an
 * op that only the CPU has. The same graph with nothing placed gives the expected values. */
#include <math.h>
#include <pthread.h>

#include "../core/ops.h"

enum { WORDS = 30, HIDDEN = 10, STEPS = 4, BATCH = 3, MOST_ELEMENTS = 512 };

/* ---- The op between them ---- */

/* y = x |x|, whose slope is 2 |x|. */
static oph_code bend(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    const oph_tensor *factor = call->input_count > 1 ? oph_input(call, 1) : x;
    for (int64_t i = 0; i < oph_count(x); i++)
        oph_f32(oph_output(call, 0))[i] =
            (float)call->input_count * fabsf(oph_f32(x)[i]) * oph_f32(factor)[i];
    return OPH_OK;
}

static int setup(void **state) {
    const oph_op forward = {sizeof forward, "Bend(x: float32[*S]) -> (y: float32[*S])",
                            .compute = bend, .gradient = "BendGrad"};
    const oph_op backward = {
        sizeof backward, "BendGrad(x: float32[*S], y_grad: float32[*S]) -> (x_grad: float32[*S])",
        .compute = bend};
    const oph_plugin plugin = {sizeof plugin, "custom",
                               .ops = (const oph_op *const[]){&forward, &backward, NULL}};
    int status = oph_test_setup(state);
    if (status == 0)
        oph_assert_ok(
            oph_host_register_plugin(((oph_test *)*state)->host, "custom", &plugin, NULL));
    return status;
}

/* ---- The network ---- */

static const struct source {
    const char *name;
    int32_t rank;
    int64_t shape[3];
} sources[] = {
    {"x", 3, {STEPS, BATCH, WORDS}}, /* the inputs, then the parameters */
    {"h", 3, {1, BATCH, HIDDEN}},
    {"c", 3, {1, BATCH, HIDDEN}},
    {"w1", 2, {WORDS, HIDDEN}},
    {"b1", 1, {HIDDEN}},
    {"w", 3, {1, 4 * HIDDEN, HIDDEN}},
    {"r", 3, {1, 4 * HIDDEN, HIDDEN}},
    {"b", 2, {1, 8 * HIDDEN}},
    {"w2", 2, {HIDDEN, WORDS}},
    {"b2", 1, {WORDS}},
};
enum { INPUTS = 3, SOURCES = sizeof sources / sizeof *sources, RESULTS = 3 };

static const char *const outputs[RESULTS + SOURCES] = {
    "y", "new_h", "new_c", "dx", "dh", "dc", "dw1", "db1", "dw", "dr", "db", "dw2", "db2"};

static oph_tensor source_tensor(int index) {
    static float elements[SOURCES][MOST_ELEMENTS];
    for (int i = 0; i < MOST_ELEMENTS; i++)
        elements[index][i] = 0.6F * sinf((float)(i * i % 997 + 31 * index));
    return (oph_tensor){elements[index], .rank = sources[index].rank, .dtype = OPH_FLOAT32,
                        .shape = sources[index].shape};
}

/* Where the first Linear, the LSTM and the second Linear run. */
struct placement {
    const char *first, *lstm, *second;
};
static const struct placement on_cpu, spread = {"mock:0", "mock:1", "mock:0"};

#define NAMES(...) (const char *const[]){__VA_ARGS__}, OPH_DETAIL_LENGTH(const char *, __VA_ARGS__)
#define NODE(device_name, domain, op, inputs, results)                                             \
    { sizeof(oph_node), domain, op, NULL, NAMES inputs, NAMES results, .device = (device_name) }

static void add_layers(oph_graph *graph, struct placement devices) {
    const oph_node nodes[] = {
        NODE(devices.first, "", "MatMul", ("x", "w1"), ("projected")),
        NODE(devices.first, "", "Add", ("projected", "b1"), ("embedded")),
        NODE(NULL, "custom", "Bend", ("embedded"), ("bent")),
        NODE(devices.lstm, "", "LSTM", ("bent", "w", "r", "b", "", "h", "c"),
             ("states", "new_h", "new_c")),
        NODE(devices.second, "", "MatMul", ("states", "w2"), ("scores")),
        NODE(devices.second, "", "Add", ("scores", "b2"), ("y")),
    };
    for (size_t i = 0; i < sizeof nodes / sizeof *nodes; i++)
        oph_assert_ok(oph_graph_add_node(graph, &nodes[i]));
}

static void add_gradients(oph_graph *graph) {
    const char *names[SOURCES];
    oph_string texts[SOURCES];
    for (int i = 0; i < SOURCES; i++) {
        names[i] = sources[i].name;
        texts[i] = (oph_string){names[i], (int64_t)strlen(names[i])};
    }
    const oph_attribute xs = {sizeof xs, "xs", OPH_ATTRIBUTE_STRINGS, SOURCES, .strings = texts};
    const oph_attribute y = {sizeof y, "y", OPH_ATTRIBUTE_STRING, 1,
                             .strings = &(oph_string){"y", 1}};
    const oph_node node = {.size = sizeof node,
                           .domain = "ai.onnx.preview.training",
                           .op = "Gradient",
                           .inputs = names,
                           .input_count = SOURCES,
                           .outputs = outputs + RESULTS,
                           .output_count = SOURCES,
                           .attributes = (const oph_attribute *const[]){&xs, &y},
                           .attribute_count = 2};
    oph_assert_ok(oph_graph_add_node(graph, &node));
}

static oph_session *open_network(oph_test *test, struct placement devices, int output_count) {
    oph_graph *graph = NULL;
    oph_assert_ok(oph_graph_create(test->host, "network", &graph));
    for (int i = 0; i < SOURCES; i++) {
        const oph_tensor tensor = source_tensor(i);
        const oph_dim dims[3] = {OPH_DIM_UNKNOWN, BATCH, sources[i].shape[2]};
        const oph_type type = {sizeof type, OPH_FLOAT32, 3, .dims = dims};
        oph_parameter *parameter = NULL;
        if (i >= INPUTS) oph_assert_ok(oph_parameter_create(test->host, &tensor, &parameter));
        oph_assert_ok(parameter ? oph_graph_add_parameter(graph, sources[i].name, parameter)
                                : oph_graph_add_input(graph, sources[i].name, &type));
        oph_parameter_release(parameter);
    }
    add_layers(graph, devices);
    if (output_count > RESULTS) add_gradients(graph);
    for (int i = 0; i < output_count; i++)
        oph_assert_ok(oph_graph_add_output(graph, outputs[i], NULL));
    oph_session *session = NULL;
    oph_assert_ok(oph_session_create(graph, SESSION_OPTIONS(.threads = 1), &session));
    oph_graph_release(graph);
    return session;
}

/* ---- Runs ---- */

struct run {
    oph_session *session;
    oph_tensor inputs[INPUTS];
    oph_value *values[RESULTS + SOURCES];
    oph_error *error;
};

static struct run start_run(oph_session *session) {
    return (struct run){session, .inputs = {source_tensor(0), source_tensor(1), source_tensor(2)}};
}

static void *perform(void *context) {
    struct run *run = context;
    run->error = oph_session_run(
        run->session, NULL, OPH_INPUTS(&run->inputs[0], &run->inputs[1], &run->inputs[2]), NULL,
        run->values, oph_session_describe(run->session)->output_count);
    return NULL;
}

static void assert_values(const struct run *actual, const struct run *expected, int first,
                          int end) {
    assert_null(actual->error);
    assert_null(expected->error);
    for (int i = first; i < end; i++)
        oph_assert_tensor_close(oph_value_tensor(actual->values[i]),
                                oph_value_tensor(expected->values[i]), 1e-4);
}

static void close_run(struct run *run) {
    for (int i = 0; i < RESULTS + SOURCES; i++) oph_value_release(run->values[i]);
    oph_session_release(run->session);
}

static void outputs_and_gradients_equal_the_cpus_on_several_threads(void **state) {
    enum { THREADS = 3 };
    struct run expected = start_run(open_network(*state, on_cpu, RESULTS + SOURCES));
    oph_session *placed = open_network(*state, spread, RESULTS + SOURCES);
    struct run runs[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) runs[i] = start_run(placed);
    for (int i = 0; i < THREADS; i++) {
        oph_session_retain(placed);
        assert_int_equal(pthread_create(&threads[i], NULL, perform, &runs[i]), 0);
    }
    oph_session_release(placed);
    perform(&expected);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        assert_values(&runs[i], &expected, 0, RESULTS + SOURCES);
        close_run(&runs[i]);
    }
    close_run(&expected);
}

enum { LISTING_CAPACITY = 2048 };

static void list_copy(void *listing, const oph_step_info *step) {
    const size_t length = strlen(listing);
    if (!step->source_device) return;
    (void)snprintf((char *)listing + length, LISTING_CAPACITY - length, "%s %s>%s; ", step->node,
                   step->source_device, step->device);
}

/* The copies that the second run makes, by when the parameters have been uploaded. */
static void assert_copies(oph_test *test, int output_count, const char *expected) {
    char listing[LISTING_CAPACITY] = "";
    const oph_runner_options options = {sizeof options, .observe = list_copy, .user_data = listing};
    struct run run = start_run(open_network(test, spread, output_count));
    oph_runner *runner = NULL;
    oph_assert_ok(oph_runner_create(run.session, &options, &runner));
    for (int i = 0; i < INPUTS; i++)
        oph_assert_ok(oph_runner_bind_input(runner, i, &run.inputs[i]));
    for (int i = 0; i < 2; i++) {
        listing[0] = '\0';
        oph_assert_ok(oph_runner_run(runner));
    }
    assert_string_equal(listing, expected);
    oph_runner_release(runner);
    close_run(&run);
}

#define FORWARD_COPIES                                                                             \
    "x cpu>mock:0; embedded mock:0>cpu; bent cpu>mock:1; h cpu>mock:1; c cpu>mock:1; "             \
    "states mock:1>mock:0; "
#define OUTPUT_COPIES "y mock:0>cpu; new_h mock:1>cpu; new_c mock:1>cpu; "
#define BACKWARD_COPIES                                                                            \
    "states_grad mock:0>mock:1; bent_grad mock:1>cpu; embedded_grad cpu>mock:0; "
#define GRADIENT_COPIES                                                                            \
    "x_grad mock:0>cpu; h_grad mock:1>cpu; c_grad mock:1>cpu; w1_grad mock:0>cpu; "                \
    "b1_grad mock:0>cpu; w_grad mock:1>cpu; r_grad mock:1>cpu; b_grad mock:1>cpu; "                \
    "w2_grad mock:0>cpu; b2_grad mock:0>cpu; "

static void a_value_is_copied_only_where_it_crosses_to_another_device(void **state) {
    assert_copies(*state, RESULTS, FORWARD_COPIES OUTPUT_COPIES);
    /* Each gradient op runs where its forward op did, so only gradients go back. */
    assert_copies(*state, RESULTS + SOURCES,
                  FORWARD_COPIES BACKWARD_COPIES OUTPUT_COPIES GRADIENT_COPIES);
}

static void an_lstm_carries_on_with_the_state_that_another_device_left(void **state) {
    struct run whole = start_run(open_network(*state, on_cpu, RESULTS));
    struct run first = start_run(open_network(*state, spread, RESULTS));
    struct run second =
        start_run(open_network(*state, (struct placement){.lstm = "mock:2"}, RESULTS));
    const int64_t half[] = {STEPS / 2, BATCH, WORDS};
    first.inputs[0].shape = second.inputs[0].shape = half;
    second.inputs[0].data = oph_f32(first.inputs) + half[0] * half[1] * half[2];
    perform(&whole);
    perform(&first);
    assert_null(first.error);
    for (int i = 1; i < INPUTS; i++) second.inputs[i] = *oph_value_tensor(first.values[i]);
    perform(&second);
    assert_values(&second, &whole, 1, RESULTS);
    close_run(&second);
    close_run(&first);
    close_run(&whole);
}

#define network_test(function) cmocka_unit_test_setup_teardown(function, setup, oph_test_teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        network_test(outputs_and_gradients_equal_the_cpus_on_several_threads),
        network_test(a_value_is_copied_only_where_it_crosses_to_another_device),
        network_test(an_lstm_carries_on_with_the_state_that_another_device_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
