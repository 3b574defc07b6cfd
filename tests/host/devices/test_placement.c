/* Placement, copies and streams, on the mock devices with kernels for the ops of "test". */
#include "../core/ops.h"
#include "mock_device.h"
#include "toy_device.h"

static void halve_later(const struct mock_work *work) {
    for (int64_t i = 0; i < oph_count(work->tensors); i++)
        oph_f32(&work->tensors[1])[i] = oph_f32(work->tensors)[i] / 2;
}

static oph_code halve(oph_call *call) {
    return mock_launch(call, halve_later, 0, NULL, NULL);
}

/* Goes through scratch memory, to exercise it. */
static void add_later(const struct mock_work *work) {
    const oph_tensor *tensors = work->tensors;
    for (int64_t i = 0; i < oph_count(tensors); i++)
        oph_f32(&tensors[3])[i] = oph_f32(&tensors[0])[i] + oph_f32(&tensors[1])[i];
    memcpy(tensors[2].data, tensors[3].data, (size_t)oph_bytes(tensors));
}

static oph_code add(oph_call *call) {
    oph_tensor scratch = *oph_output(call, 0);
    scratch.data = oph_device_scratch(call, (uint64_t)oph_bytes(&scratch));
    return scratch.data ? mock_launch(call, add_later, 0, &scratch, NULL) : OPH_FAILED;
}

static void count_up_later(const struct mock_work *work) {
    for (int64_t i = 0; i < oph_count(&work->tensors[1]); i++)
        oph_f32(&work->tensors[1])[i] = (float)i;
}

static oph_code count_up(oph_call *call) {
    if (!oph_allocate_output(call, 0, 1, oph_i64(oph_input(call, 0)))) return OPH_FAILED;
    return mock_launch(call, count_up_later, 1, NULL, NULL);
}

static void read_later(const struct mock_work *work) {
    *oph_i64(&work->tensors[1]) = *oph_i64(&work->tensors[2]);
}

static oph_code read_number(oph_call *call) {
    oph_tensor number = *oph_output(call, 0);
    number.data = (void *)oph_upload(call, oph_input_handle(call, 0), oph_input_resource(call, 0),
                                     sizeof(int64_t));
    return number.data ? mock_launch(call, read_later, 1, &number, NULL) : OPH_FAILED;
}

static oph_code new_number(oph_call *call) {
    int64_t *number = oph_allocate(call, sizeof *number);
    if (number) *number = call->device_index;
    return number ? oph_output_resource(call, 0, number) : OPH_OUT_OF_MEMORY;
}

#define KERNEL(name, ...)                                                                          \
    (&(const oph_kernel){                                                                          \
        .size = sizeof(oph_kernel), .op = (name), .device = "mock", .compute = __VA_ARGS__})

static oph_error *register_all(oph_host *host) {
    const oph_kernel *const kernels[] = {
        KERNEL("test.Halve", halve),
        KERNEL("test.Add", add, .dtype = OPH_FLOAT32),
        KERNEL("test.CountUp", count_up, .host_inputs = 1),
        KERNEL("test.Read", read_number),
        KERNEL("test.New", new_number),
        NULL,
    };
    const oph_plugin plugin = {.size = sizeof plugin,
                               .domain = "mock",
                               .kernels = kernels,
                               .devices = (const oph_device *const[]){&mock_device, NULL}};
    oph_error *error = test_ops_register(host);
    return error ? error : oph_host_register_plugin(host, "mock", &plugin, NULL);
}

static struct mock_counts before;
#define SINCE_BEFORE(field) (mock_counts().field - before.field)

static int setup(void **state) {
    int status = oph_test_setup(state);
    if (status == 0) oph_assert_ok(register_all(((oph_test *)*state)->host));
    before = mock_counts();
    return status;
}

static int teardown(void **state) {
    return oph_test_teardown(state) || mock_counts().live_blocks || mock_counts().live_streams;
}

/* A node "output = test.Op(input[, other])" on a device. */
struct placed {
    const char *output;
    const char *op;
    const char *device;
    const char *inputs[2];
};

/* A graph from "x" to "y", with "w" as a parameter if there is one. */
static oph_graph *build(oph_test *test, const struct placed *nodes, oph_parameter *parameter) {
    oph_graph *graph = NULL;
    const oph_type vector = {sizeof vector, OPH_FLOAT32, 1, (const oph_dim[]){OPH_DIM_UNKNOWN},
                             NULL,          NULL};
    oph_assert_ok(oph_graph_create(test->host, "placed", &graph));
    oph_assert_ok(oph_graph_add_input(graph, "x", &vector));
    oph_assert_ok(oph_graph_add_output(graph, "y", NULL));
    if (parameter) oph_assert_ok(oph_graph_add_parameter(graph, "w", parameter));
    for (; nodes->op; nodes++) {
        const oph_node node = {.size = sizeof node,
                               .domain = "test",
                               .op = nodes->op,
                               .inputs = nodes->inputs,
                               .input_count = !!nodes->inputs[0] + !!nodes->inputs[1],
                               .outputs = &nodes->output,
                               .output_count = 1,
                               .device = nodes->device};
        oph_assert_ok(oph_graph_add_node(graph, &node));
    }
    return graph;
}

static oph_error *create_placed(oph_test *test, const struct placed *nodes,
                                const oph_session_options *options, oph_session **out_session) {
    oph_graph *graph = build(test, nodes, NULL);
    oph_error *error = oph_session_create(graph, options, out_session);
    oph_graph_release(graph);
    return error;
}

enum { LISTING_CAPACITY = 512 };

static void list_step(void *listing, const oph_step_info *step) {
    size_t length = strlen(listing);
    (void)snprintf((char *)listing + length, LISTING_CAPACITY - length, "%s %s %s%s%s; ", step->op,
                   step->node, step->source_device ? step->source_device : "",
                   step->source_device ? ">" : "", step->device);
}

static const struct placed two_devices[] = {
    {"a", "Add", "mock:0", {"x", "w"}}, {"b", "Halve", "mock:0", {"a"}},
    {"c", "Halve", "mock:1", {"b"}},    {"d", "Add", "mock:1", {"b", "c"}},
    {"e", "Forward", NULL, {"d"}},      {"f", "Add", "mock:0", {"e", "w"}},
    {"y", "Add", "mock:0", {"f", "x"}}, {0},
};

static void each_value_is_copied_once_to_each_device_that_needs_it(void **state) {
    oph_test *test = *state;
    oph_parameter *parameter = NULL;
    oph_assert_ok(oph_parameter_create(test->host, OPH_VECTOR(float, 4, 8), &parameter));
    oph_graph *built = build(test, two_devices, parameter);
    /* Placement is kept in a saved model. */
    oph_value *bytes = NULL;
    oph_graph *graph = NULL;
    oph_assert_ok(oph_graph_serialize(built, &bytes));
    oph_assert_ok(oph_graph_parse(test->host, oph_value_tensor(bytes)->data,
                                  (uint64_t)oph_bytes(oph_value_tensor(bytes)), OPH_FORMAT_ONNX,
                                  NULL, &graph));
    char listing[LISTING_CAPACITY] = "";
    oph_assert_ok(oph_graph_list_steps(graph, NULL, list_step, listing));
    assert_string_equal(listing, "Copy x cpu>mock:0; Copy w cpu>mock:0; Add a mock:0; Halve b "
                                 "mock:0; Copy b mock:0>mock:1; Halve c mock:1; "
                                 "Add d mock:1; Copy d mock:1>cpu; Forward e cpu; Copy e "
                                 "cpu>mock:0; Add f mock:0; Add y mock:0; Copy y mock:0>cpu; ");

    oph_session *sessions[2];
    for (int i = 0; i < 2; i++) {
        oph_assert_ok(oph_session_create(graph, NULL, &sessions[i]));
        oph_assert_run(sessions[i], OPH_VECTOR(float, 14, 28), OPH_INPUTS(OPH_VECTOR(float, 4, 8)));
    }
    assert_int_equal(SINCE_BEFORE(uploads), 2 * 2 + 1);
    before = mock_counts();
    oph_assert_run(sessions[0], OPH_VECTOR(float, 7, 14), OPH_INPUTS(OPH_VECTOR(float, 0, 0)));
    assert_true(SINCE_BEFORE(uploads) == 2 && SINCE_BEFORE(device_copies) == 1 &&
                SINCE_BEFORE(downloads) == 2);
    assert_true(SINCE_BEFORE(waits) == 2 && SINCE_BEFORE(allocations) == 0);
    oph_assert_ok(
        oph_parameter_assign(oph_graph_find_parameter(graph, "w"), OPH_VECTOR(float, 0, 4)));
    for (int i = 0; i < 2; i++)
        oph_assert_run(sessions[i], OPH_VECTOR(float, 0, 7), OPH_INPUTS(OPH_VECTOR(float, 0, 0)));
    for (int i = 0; i < 2; i++) oph_session_release(sessions[i]);
    oph_value_release(bytes);
    oph_graph_release(graph);
    oph_graph_release(built);
    oph_parameter_release(parameter);
}

static void a_buffer_is_not_reused_while_another_device_reads_it(void **state) {
    /* "a" is dead on mock:0 once it is copied, but mock:1 is busy, and so copies it late. */
    const struct placed nodes[] = {
        {"p", "Halve", "mock:1", {"x"}},    {"q", "Halve", "mock:1", {"p"}},
        {"r", "Halve", "mock:1", {"q"}},    {"s", "Halve", "mock:1", {"r"}},
        {"t", "Halve", "mock:1", {"s"}},    {"a", "Halve", "mock:0", {"x"}},
        {"b", "Add", "mock:1", {"t", "a"}}, {"c", "Add", "mock:0", {"x", "x"}},
        {"y", "Add", "mock:0", {"b", "c"}}, {0},
    };
    oph_session *session = NULL;
    oph_assert_ok(create_placed(*state, nodes, NULL, &session));
    for (int i = 1; i <= 20; i++)
        oph_assert_run(session, OPH_VECTOR(float, 81.F * i),
                       OPH_INPUTS(OPH_VECTOR(float, 32.F * i)));
    oph_session_release(session);
}

static void a_default_device_leaves_shapes_and_what_has_no_kernel_on_the_cpu(void **state) {
    oph_test *test = *state;
    const char text[] = MODEL "g (float[N, 2] x, float[M] v) => (float[] y) {"
                              "  h = test.Halve(x)  s = test.Shape(h)  k = test.Positives(v)  j = "
                              "test.Halve(k)  r = test.Reshape(j, s)  y = test.Add(h, r) }";
    oph_graph *graph = NULL;
    oph_session *session = NULL;
    char listing[LISTING_CAPACITY] = "";
    oph_assert_ok(
        oph_graph_parse(test->host, text, sizeof text - 1, OPH_FORMAT_ONNX_TEXT, NULL, &graph));
    oph_assert_ok(oph_graph_list_steps(graph, "mock:2", list_step, listing));
    assert_string_equal(listing, "Copy x cpu>mock:2; Halve h mock:2; Shape s cpu; Positives k cpu; "
                                 "Copy k cpu>mock:2; Halve j mock:2; "
                                 "Reshape r mock:2; Add y mock:2; Copy y mock:2>cpu; ");
    oph_assert_ok(oph_session_create(graph, SESSION_OPTIONS(.device = "mock:2"), &session));
    oph_assert_run(session, OPH_TENSOR(float, (1, 2), 6, 12),
                   OPH_INPUTS(OPH_TENSOR(float, (1, 2), 2, 4), OPH_VECTOR(float, 10, -1, 20)));
    oph_assert_run(session, EMPTY(0, 2), OPH_INPUTS(EMPTY(0, 2), OPH_VECTOR(float, -1)));
    oph_session_release(session);
    oph_graph_release(graph);
}

static void a_missing_device_or_kernel_is_named(void **state) {
    oph_test *test = *state;
    oph_session *session = NULL;
    oph_assert_error(
        create_placed(test, (const struct placed[]){{"y", "Positives", "mock:1", {"x"}}, {0}}, NULL,
                      &session),
        OPH_UNSUPPORTED,
        "node \"y\" (test.Positives): it is placed on mock:1, but the op has no mock kernel for "
        "float32");
    oph_assert_error(create_placed(test,
                                   (const struct placed[]){{"y", "Halve", "mock:3", {"x"}}, {0}},
                                   NULL, &session),
                     OPH_NOT_FOUND,
                     "node \"y\": no device \"mock:3\": this machine has 3 of that kind; the "
                     "devices are cpu, mock:0, mock:1, mock:2");
    oph_assert_error(oph_host_find_device(test->host, "tpu", NULL, NULL), OPH_NOT_FOUND,
                     "no plugin serves that kind, and tpu.so");
    oph_assert_error(oph_host_find_device(test->host, "mock:x", NULL, NULL), OPH_NOT_FOUND,
                     "a device is named like");
    const oph_plugin twin = {.size = sizeof twin,
                             .domain = "twin",
                             .devices = (const oph_device *const[]){&mock_device, NULL}};
    oph_assert_error(oph_host_register_plugin(test->host, "twin", &twin, NULL), OPH_ALREADY_EXISTS,
                     "device \"mock\" has the name");
}

static void inputs_and_outputs_may_stay_on_a_device(void **state) {
    oph_test *test = *state;
    oph_session *placed = NULL;
    const struct placed nodes[] = {{"y", "Halve", "mock:1", {"x"}}, {0}};
    oph_assert_ok(
        create_placed(test, nodes, SESSION_OPTIONS(.flags = OPH_SESSION_KEEP_ON_DEVICE), &placed));
    oph_value *values[4];
    oph_assert_ok(oph_value_copy(test->host, OPH_VECTOR(float, 16, 32), "mock:1", &values[0]));
    for (int i = 1; i < 4; i++)
        values[i] = oph_test_run(placed, OPH_INPUTS(oph_value_tensor(values[i - 1])));
    assert_true(SINCE_BEFORE(uploads) == 1 && SINCE_BEFORE(downloads) == 0 &&
                SINCE_BEFORE(device_copies) == 0);
    assert_int_equal(oph_value_tensor(values[3])->device_index, 1);
    oph_session_release(placed);

    /* They outlive their session, and any other takes them. */
    oph_session *plain =
        oph_test_session(test, MODEL "g (float[N] x) => (float[N] y) { y = test.Identity(x) }");
    for (int i = 0; i < 4; i++) {
        oph_assert_run(plain, OPH_VECTOR(float, 16 >> i, 32 >> i),
                       OPH_INPUTS(oph_value_tensor(values[i])));
        oph_value_release(values[i]);
    }
    oph_session_release(plain);
}

/* A stream of the target would not wait for what a DLPack producer has queued on the source. */
static void a_tensor_that_changes_device_is_read_by_a_stream_of_its_own(void **state) {
    oph_test *test = *state;
    oph_value *first = NULL, *second = NULL, *back = NULL;
    oph_assert_ok(oph_value_copy(test->host, OPH_VECTOR(float, 1, 2), "mock:0", &first));
    oph_assert_ok(oph_value_copy(test->host, oph_value_tensor(first), "mock:1", &second));
    assert_true(SINCE_BEFORE(downloads) == 1 && SINCE_BEFORE(device_copies) == 0);
    assert_int_equal(oph_value_tensor(second)->device_index, 1);
    oph_assert_ok(oph_value_copy(test->host, oph_value_tensor(second), NULL, &back));
    oph_assert_tensor_close(oph_value_tensor(back), OPH_VECTOR(float, 1, 2), 0);
    oph_value_release(first);
    oph_value_release(second);
    oph_value_release(back);
}

static oph_code halve_at_once(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    for (int64_t i = 0; i < oph_count(x); i++) oph_f32(oph_output(call, 0))[i] = oph_f32(x)[i] / 2;
    return OPH_OK;
}

static oph_error *register_toy(oph_test *test, const oph_device *device) {
    const oph_kernel kernel = {
        .size = sizeof kernel, .op = "test.Halve", .device = "toy", .compute = halve_at_once};
    const oph_plugin plugin = {.size = sizeof plugin,
                               .domain = "toy",
                               .kernels = (const oph_kernel *const[]){&kernel, NULL},
                               .devices = (const oph_device *const[]){device, NULL}};
    return oph_host_register_plugin(test->host, "toy", &plugin, NULL);
}

static const struct placed two_kinds[] = {
    {"a", "Halve", "mock:1", {"x"}},
    {"b", "Halve", "toy:1", {"a"}},
    {"y", "Halve", "mock:0", {"b"}},
    {0},
};

static void a_value_goes_between_two_kinds_of_device_through_host_memory(void **state) {
    oph_test *test = *state;
    oph_session *session = NULL;
    int32_t type = 0, index = 0;
    oph_assert_ok(register_toy(test, &toy_device));
    oph_assert_ok(oph_host_find_device(test->host, "toy:1", &type, &index));
    assert_true(type == TOY_DEVICE_TYPE && index == 1);
    oph_assert_ok(create_placed(test, two_kinds, NULL, &session));
    oph_assert_run(session, OPH_VECTOR(float, 1, 2), OPH_INPUTS(OPH_VECTOR(float, 8, 16)));
    assert_true(SINCE_BEFORE(uploads) == 2 && SINCE_BEFORE(downloads) == 2 &&
                SINCE_BEFORE(device_copies) == 0);
    oph_session_release(session);
}

static oph_code synchronize_unless_lost(oph_call *call, void *stream) {
    (void)stream;
    return *(const bool *)call->user_data ? oph_fail(call, OPH_FAILED, "it is lost") : OPH_OK;
}

static void a_device_that_fails_is_named_and_can_recover(void **state) {
    bool is_lost = true;
    oph_device device = toy_device;
    device.synchronize = synchronize_unless_lost;
    device.user_data = &is_lost;
    oph_session *session = NULL;
    oph_assert_ok(register_toy(*state, &device));
    oph_assert_ok(create_placed(*state, two_kinds, NULL, &session));
    oph_assert_error(test_run_error(session, OPH_INPUTS(OPH_VECTOR(float, 8))), OPH_FAILED,
                     "toy:1: it is lost");
    is_lost = false;
    oph_assert_run(session, OPH_VECTOR(float, 1), OPH_INPUTS(OPH_VECTOR(float, 8)));
    oph_session_release(session);
}

static void a_malformed_device_or_view_is_refused(void **state) {
    oph_test *test = *state;
    oph_device device = toy_device;
    device.name = "toy:0";
    oph_assert_error(register_toy(test, &device), OPH_INVALID_ARGUMENT,
                     "a short name with no colon");
    device.name = "toy";
    device.copy = NULL;
    oph_assert_error(register_toy(test, &device), OPH_INVALID_ARGUMENT,
                     "device \"toy\" lacks a callback");

    oph_value *value = NULL;
    oph_tensor view = *OPH_VECTOR(float, 1, 2);
    view.device_type = TOY_DEVICE_TYPE;
    oph_assert_error(oph_value_copy(test->host, &view, NULL, &value), OPH_UNSUPPORTED,
                     "DLPack device type 4, which no plugin serves");
    view.strides = (int64_t[]){-1};
    oph_assert_error(oph_value_copy(test->host, &view, NULL, &value), OPH_UNSUPPORTED,
                     "must be numeric, dense and aligned");
    oph_assert_error(
        oph_value_copy(test->host, OPH_SCALAR(oph_string, OPH_TEXT("a")), "mock", &value),
        OPH_UNSUPPORTED, "a string tensor cannot leave host memory");
}

static void running_out_of_device_memory_spares_the_next_run(void **state) {
    oph_test *test = *state;
    oph_session *session = NULL;
    oph_assert_ok(test_create_session(
        test->host, MODEL "g (int64 n) => (float[N] y) { x = test.CountUp(n)  y = test.Halve(x) }",
        SESSION_OPTIONS(.device = "mock"), &session));
    oph_assert_run(session, OPH_VECTOR(float, 0, 0.5F), OPH_INPUTS(OPH_SCALAR(int64_t, 2)));
    oph_assert_error(test_run_error(session, OPH_INPUTS(OPH_SCALAR(int64_t, 1 << 28))),
                     OPH_OUT_OF_MEMORY,
                     "cannot allocate 1073741824 bytes on mock:0: the device is out of memory");
    oph_assert_run(session, OPH_VECTOR(float, 0, 0.5F, 1), OPH_INPUTS(OPH_SCALAR(int64_t, 3)));
    oph_session_release(session);
}

#define LOOP_MODEL                                                                                 \
    MODEL "g (float[T, 2] x) => (float[2] sum, int64[T] numbers, int64 n) <float[2] zero = {0, "   \
          "0}, float[2] w = {2, 4}> {"                                                             \
          "  h = test.Load<start = 42>()  n = test.Read(h)"                                        \
          "  sum, numbers = Scan(zero, x) <num_scan_inputs = 1, body = b (s, item) => (next, "     \
          "number) {"                                                                              \
          "    a = test.Add(item, w)  next = test.Add(s, a)  fresh = test.New()  number = "        \
          "test.Read(fresh) }> }"

static void bodies_run_on_devices_and_resources_are_uploaded_once(void **state) {
    oph_test *test = *state;
    oph_session *session = NULL;
    oph_assert_ok(
        test_create_session(test->host, LOOP_MODEL, SESSION_OPTIONS(.device = "mock:2"), &session));
    const oph_tensor *x = OPH_TENSOR(float, (3, 2), 1, 2, 3, 4, 5, 6);
    for (int i = 0; i < 3; i++) assert_fetch(session, "n", OPH_SCALAR(int64_t, 42), NULL, 0);
    assert_int_equal(SINCE_BEFORE(uploads), 1);
    assert_fetch(session, "sum", OPH_VECTOR(float, 15, 24), &x, 1);
    assert_fetch(session, "numbers", OPH_VECTOR(int64_t, 2, 2, 2), &x, 1);
    oph_session_release(session);
}

static void a_resource_stays_with_the_device_that_made_it(void **state) {
    oph_session *session = NULL;
    const struct placed nodes[] = {{"h", "New", "mock:1", {NULL}}, {"y", "Read", NULL, {"h"}}, {0}};
    oph_assert_ok(create_placed(*state, nodes, NULL, &session));
    oph_assert_error(test_run_error(session, NULL, 0), OPH_INVALID_ARGUMENT,
                     "\"handle\" belongs to mock:1, but the node runs on cpu");
    oph_session_release(session);
}

static void a_handle_of_undeclared_type_is_fed_to_a_device(void **state) {
    oph_test *test = *state;
    oph_session *loader =
        oph_test_session(test, MODEL "g () => (h) { h = test.Load<start = 5>() }");
    oph_value *handle = oph_test_run(loader, NULL, 0);
    oph_node node = UNARY_NODE("test", "Read", "h", "y");
    node.device = "mock:1";
    oph_session *session = NULL;
    oph_graph *lone = NULL;
    oph_assert_ok(oph_graph_create_op(test->host, &node, NULL, &lone));
    oph_assert_ok(oph_session_create(lone, NULL, &session));
    oph_graph_release(lone);
    oph_assert_run(session, OPH_SCALAR(int64_t, 5), OPH_INPUTS(oph_value_tensor(handle)));
    oph_value_release(handle);
    oph_session_release(session);
    oph_session_release(loader);
}

static void *run_often(void *session) {
    oph_error *error = NULL;
    for (int i = 0; i < 10 && !error; i++)
        error = test_run_error(session, OPH_INPUTS(OPH_VECTOR(float, 1, 2)));
    return error;
}

static void threads_share_a_placed_session_while_its_parameter_changes(void **state) {
    enum { THREADS = 4 };
    oph_test *test = *state;
    oph_parameter *parameter = NULL;
    oph_session *session = NULL;
    oph_assert_ok(oph_parameter_create(test->host, OPH_VECTOR(float, 0, 0), &parameter));
    oph_graph *graph = build(test, two_devices, parameter);
    oph_assert_ok(oph_session_create(graph, NULL, &session));
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_often, session), 0);
    for (int i = 1; i <= 10; i++) {
        oph_assert_ok(oph_parameter_assign(parameter, OPH_VECTOR(float, 4.F * i, 0)));
        oph_assert_run(session, OPH_VECTOR(float, 7.F * i, 0), OPH_INPUTS(OPH_VECTOR(float, 0, 0)));
    }
    for (int i = 0; i < THREADS; i++) {
        void *error = NULL;
        pthread_join(threads[i], &error);
        oph_assert_ok(error);
    }
    oph_graph_release(graph);
    oph_parameter_release(parameter);
    oph_session_release(session);
}

static oph_error *run_placed(oph_host *host, void *context) {
    (void)context;
    oph_session *session = NULL;
    oph_error *error =
        test_create_session(host, LOOP_MODEL, SESSION_OPTIONS(.device = "mock"), &session);
    if (!error) error = test_run_error(session, OPH_INPUTS(OPH_TENSOR(float, (1, 2), 1, 2)));
    oph_session_release(session);
    return error;
}

static void add_up_watched(void *sum, const oph_watch_point *point) {
    assert_int_equal(point->tensor->device_type, OPH_DEVICE_CPU);
    *(float *)sum += oph_f32(point->tensor)[0];
}

static void a_watched_value_is_downloaded_from_its_device(void **state) {
    const struct placed nodes[] = {
        {"a", "Halve", "mock:0", {"x"}}, {"y", "Halve", "mock:1", {"a"}}, {0}};
    float sum = 0;
    const oph_watch_options watch = {
        .size = sizeof watch, .visit = add_up_watched, .user_data = &sum};
    const oph_tensor *x = OPH_VECTOR(float, 4);
    oph_session *session = NULL;
    oph_runner *runner = NULL;
    oph_assert_ok(create_placed(*state, nodes, NULL, &session));
    oph_assert_ok(oph_runner_create_watched(session, NULL, &watch, &runner));
    oph_assert_ok(oph_runner_bind_input(runner, 0, x));
    oph_assert_ok(oph_runner_run(runner));
    assert_true(sum == 4 + 2 + 1);
    oph_runner_release(runner);
    oph_session_release(session);
}

static void every_allocation_may_fail(void **state) {
    assert_true(oph_test_fail_each_allocation(*state, run_placed, NULL) > 10);
}

#define device_test(function) cmocka_unit_test_setup_teardown(function, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        device_test(each_value_is_copied_once_to_each_device_that_needs_it),
        device_test(a_buffer_is_not_reused_while_another_device_reads_it),
        device_test(a_default_device_leaves_shapes_and_what_has_no_kernel_on_the_cpu),
        device_test(a_missing_device_or_kernel_is_named),
        device_test(inputs_and_outputs_may_stay_on_a_device),
        device_test(a_tensor_that_changes_device_is_read_by_a_stream_of_its_own),
        device_test(a_value_goes_between_two_kinds_of_device_through_host_memory),
        device_test(a_device_that_fails_is_named_and_can_recover),
        device_test(a_malformed_device_or_view_is_refused),
        device_test(running_out_of_device_memory_spares_the_next_run),
        device_test(bodies_run_on_devices_and_resources_are_uploaded_once),
        device_test(a_resource_stays_with_the_device_that_made_it),
        device_test(a_handle_of_undeclared_type_is_fed_to_a_device),
        device_test(threads_share_a_placed_session_while_its_parameter_changes),
        device_test(a_watched_value_is_downloaded_from_its_device),
        device_test(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
