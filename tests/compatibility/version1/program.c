/* A program as written for release 1.0, which calls every function of host.h and bridges.h, and
 * runs each op of plugin.c. Usage: program PLUGIN */
#include <limits.h>
#include <unistd.h>

#include <ophost/bridges.h>
#include <ophost/testing.h>

static char plugin_path[PATH_MAX];

static int setup(void **state) {
    if (oph_test_setup(state) != 0) return -1;
    oph_test *test = *state;
    oph_test_reopen(test, OPH_HOST_NO_SEARCH, 2);
    oph_assert_ok(oph_host_load_plugin(test->host, plugin_path, NULL));
    return 0;
}

static void assert_reached(oph_test *test, const char *callback) {
    char line[64];
    (void)snprintf(line, sizeof line, "reached %s.", callback);
    oph_assert_logged(test, OPH_LOG_DEBUG, line);
}

static void assert_type(const oph_type *type, const char *expected) {
    char text[64];
    assert_int_equal(oph_type_format(type, text, sizeof text), strlen(expected));
    assert_string_equal(text, expected);
}

/* Runs a model in the text syntax that has one output, and at most one input. */
static void assert_model(oph_test *test, const char *text, const oph_tensor *input,
                         const oph_tensor *expected) {
    oph_session *session = oph_test_session(test, text);
    oph_assert_run(session, expected, &input, input != NULL);
    oph_session_release(session);
}

static oph_node node_of(const char *op, const char *const *input, const char *const *output) {
    return (oph_node){.size = sizeof(oph_node),
                      .domain = "frozen",
                      .op = op,
                      .inputs = input,
                      .input_count = 1,
                      .outputs = output,
                      .output_count = 1};
}

static const char *const x = "x", *const t = "t", *const y = "y";
static const char scale_twice[] =
    "g (float[N] x) => (y) { t = frozen.Scale<factor = 3.0>(x) [last] y = frozen.Scale(t) }";

static oph_graph *parse(oph_test *test, const char *text) {
    oph_graph *graph = NULL;
    oph_assert_ok(
        oph_graph_parse(test->host, text, strlen(text), OPH_FORMAT_ONNX_TEXT, "/", &graph));
    return graph;
}

static oph_session *open_session(oph_graph *graph, const oph_session_options *options) {
    oph_session *session = NULL;
    oph_assert_ok(oph_session_create(graph, options, &session));
    oph_graph_release(graph);
    return session;
}

/* ---- The plugin ---- */

static void ops_compute(void **state) {
    oph_test *test = *state;
    assert_model(test, scale_twice, OPH_VECTOR(float, 1, 2, 3), OPH_VECTOR(float, 6, 12, 18));
    assert_reached(test, "create_factor");
    assert_reached(test, "destroy_factor");
    assert_model(test, "g () => (y) <float[2] w = {1, 2}> { y = frozen.Sum(w) }", NULL,
                 OPH_SCALAR(float, 3));
    assert_reached(test, "prepare_sum");
    assert_model(test, "g (x) => (y) { t = frozen.Same(x) y = frozen.Positive(t) }",
                 OPH_VECTOR(double, 1, -2, 3), OPH_VECTOR(double, 1, 3));
    assert_model(test, "g () => (y) { y = frozen.Keep<number = 7>() }", NULL,
                 OPH_SCALAR(int64_t, 7));
    assert_reached(test, "destroy_cell");
}

static void ops_have_versions_and_domains(void **state) {
    assert_model(*state, "<opset_import: [\"frozen\": 1]> g () => (y) { y = frozen.Name() }", NULL,
                 OPH_SCALAR(oph_string, OPH_TEXT("first")));
    assert_model(*state, "<opset_import: [\"frozen\": 3]> g () => (y) { y = frozen.Name() }", NULL,
                 OPH_SCALAR(oph_string, OPH_TEXT("second")));
    assert_model(*state, "g () => (y) { y = frozen.other.Name() }", NULL,
                 OPH_SCALAR(oph_string, OPH_TEXT("other")));
}

static void shape_functions_pass_names_on(void **state) {
    const char *text = "g (float[N] x) => (y) { t = frozen.Length(x) y = frozen.Count(t) }";
    oph_session *session = oph_test_session(*state, text);
    assert_type(oph_session_describe(session)->outputs[0]->type, "int32[N]");
    oph_assert_run(session, OPH_VECTOR(int32_t, 0, 1), OPH_INPUTS(OPH_VECTOR(float, 5, 5)));
    oph_session_release(session);
}

static void ops_fail_with_their_own_words(void **state) {
    oph_test *test = *state;
    oph_session *session = NULL;
    oph_assert_error(oph_test_create_session(
                         test->host, "g (bool[N, 2] x) => (y) { y = frozen.Length(x) }", &session),
                     OPH_INVALID_ARGUMENT, "bool[N, 2] is not a vector");
    oph_assert_error(
        oph_test_create_session(
            test->host, "g () => (y) <int64[1] x = {-4}> { y = frozen.Count(x) }", &session),
        OPH_OUT_OF_RANGE, "the length is -4");
    session = oph_test_session(test, "g (x) => (y) { y = frozen.Sum(x) }");
    oph_value *output = NULL;
    oph_assert_error(oph_session_run(session, &x, OPH_INPUTS(OPH_VECTOR(float, 1)), &y, &output, 1),
                     OPH_UNSUPPORTED, "it is not a weight");
    oph_session_release(session);
}

static void user_data_is_released_for_each_host(void **state) {
    oph_test *test = *state;
    const char *text = "g () => (y) { y = frozen.Hosts() }";
    oph_host *second = NULL;
    oph_assert_ok(oph_host_create(&test->options, &second));
    oph_assert_ok(oph_host_load_plugin(second, plugin_path, NULL));
    assert_model(test, text, NULL, OPH_SCALAR(int64_t, 2));
    oph_host_release(second);
    assert_model(test, text, NULL, OPH_SCALAR(int64_t, 1));
}

static void assert_describes_load(const oph_op_info *op) {
    assert_string_equal(op->name, "Load");
    assert_true(op->flags & OPH_OP_LOADS_RESOURCE);
    assert_int_equal(op->output_count, 1);
    assert_string_equal(op->outputs[0]->resource_type, "frozen.Cell");
    assert_int_equal(op->attribute_count, 3);
    assert_int_equal(op->attributes[0]->kind, OPH_ATTRIBUTE_INT);
    assert_string_equal(op->attributes[1]->default_value->strings[0].data, "");
}

static void a_library_describes_itself_and_unloads(void **state) {
    oph_test *test = *state;
    oph_library *library = NULL;
    oph_assert_ok(oph_host_load_plugin(test->host, plugin_path, &library));
    const oph_library_info *info = oph_library_describe(library);
    assert_string_equal(info->domain, "frozen");
    assert_int_equal(info->domain_version, 3);
    assert_int_equal(info->flags, OPH_PLUGIN_UNLOADABLE);
    assert_string_equal(info->ops[0]->doc, "Multiplies by `factor`.");
    assert_string_equal(info->ops[0]->gradient, "ScaleGrad");
    assert_non_null(strstr(info->ops[0]->samples, "[1, 2]"));
    assert_string_equal(info->ops[0]->inputs[0]->dims[0], "*S");
    assert_describes_load(info->ops[11]);
    assert_int_equal(info->resource_types[0]->version, 3);
    assert_string_equal(info->kernels[0]->op, "frozen.Scale");
    assert_string_equal(info->devices[0]->name, "heap");
    oph_assert_ok(oph_host_unload_plugin(test->host, library));
    oph_library_retain(library);
    oph_library_release(library);
    oph_assert_libraries(test, 1);
    oph_library_release(library);
    oph_assert_libraries(test, 0);
}

static void the_ledger_lists_holders(void **state) {
    oph_test *test = *state;
    oph_session *session = oph_test_session(
        test, "g () => (y) { z = frozen.Keep<number = 7>()"
              " y = frozen.Load<number = 5, container = \"c\", shared_name = \"n\">() }");
    oph_value *handle = oph_test_run(session, NULL, 0);
    oph_ledger *ledger = NULL;
    oph_assert_ok(oph_ledger_create(test->host, &ledger));
    const oph_ledger_info *info = oph_ledger_describe(ledger);
    assert_int_equal(info->resource_count, 2);
    assert_int_equal(info->resources[0]->plugin_references, 2);
    const oph_resource_info *cell = info->resources[1];
    assert_string_equal(cell->name, "n");
    assert_string_equal(cell->description, "holds 5");
    assert_string_equal(cell->device, "cpu");
    assert_int_equal(cell->bytes, 8);
    assert_int_equal(cell->container_references, 1);
    assert_int_equal(cell->handle_references, 1);
    oph_ledger_release(ledger);
    oph_assert_sessions(test, 1);
    oph_assert_states(test, 1);
    oph_session_release(session);
    oph_host_clear_container(test->host, "c");
    char text[64];
    oph_tensor_format(oph_value_tensor(handle), text, sizeof text);
    assert_string_equal(text, "<frozen.Cell #2: holds 5>");
    oph_value_release(handle);
    oph_assert_live(test, 0);
    oph_assert_destroyed(test, 2);
}

/* ---- Devices ---- */

static void count_copies(void *user_data, const oph_step_info *step) {
    *(int *)user_data += step->source_device != NULL;
}

static void values_move_between_devices(void **state) {
    oph_test *test = *state;
    int32_t type = 0, index = 0;
    oph_assert_ok(oph_host_find_device(test->host, "heap:1", &type, &index));
    assert_true(type == OPH_DEVICE_OTHER && index == 1);
    oph_graph *graph = NULL;
    oph_node nodes[] = {node_of("Scale", &x, &t), node_of("Scale", &t, &y)};
    nodes[0].device = "heap:0";
    oph_assert_ok(oph_graph_create(test->host, NULL, &graph));
    oph_assert_ok(oph_graph_add_input(graph, x, NULL));
    oph_assert_ok(oph_graph_add_output(graph, y, NULL));
    for (int i = 0; i < 2; i++) oph_assert_ok(oph_graph_add_node(graph, &nodes[i]));
    int copies = 0;
    oph_assert_ok(oph_graph_list_steps(graph, "heap:1", count_copies, &copies));
    assert_int_equal(copies, 3);
    const oph_session_options options = {.size = sizeof options, .device = "heap:1"};
    oph_session *session = open_session(graph, &options);
    oph_value *input = NULL;
    oph_assert_ok(oph_value_copy(test->host, OPH_VECTOR(float, 1, 2), "heap:0", &input));
    oph_assert_run(session, OPH_VECTOR(float, 4, 8), OPH_INPUTS(oph_value_tensor(input)));
    oph_value_release(input);
    oph_session_release(session);
    oph_test_close(test);
    const char *const callbacks[] = {
        "allocate", "free_memory",  "create_stream",  "destroy_stream", "synchronize",
        "copy",     "create_event", "destroy_event",  "record_event",   "wait_event",
        "enter",    "leave",        "scale_on_device"};
    for (size_t i = 0; i < sizeof callbacks / sizeof *callbacks; i++)
        assert_reached(test, callbacks[i]);
}

static void a_kernel_reads_a_resource_on_its_device(void **state) {
    const char *text =
        "g (int64 x) => (y) { t = frozen.Load<number = 5>() y = frozen.Add(t, x, x) }";
    assert_model(*state, text, OPH_SCALAR(int64_t, 2), OPH_SCALAR(int64_t, 9));
    const oph_session_options options = {.size = sizeof options, .device = "heap"};
    oph_session *session = open_session(parse(*state, text), &options);
    oph_assert_run(session, OPH_SCALAR(int64_t, 1), OPH_INPUTS(OPH_SCALAR(int64_t, 2)));
    oph_session_release(session);
}

/* ---- Graphs ---- */

static oph_graph *scale_as_a_function(oph_host *host) {
    const oph_attribute factor = {.size = sizeof factor,
                                  .name = "factor",
                                  .kind = OPH_ATTRIBUTE_FLOAT,
                                  .floats = (const float[]){10}};
    oph_node node = node_of("Scale", &x, &y);
    node.attributes = (const oph_attribute *[]){&factor};
    node.attribute_count = 1;
    oph_graph *body = NULL;
    oph_assert_ok(oph_graph_create_op(host, &node, NULL, &body));
    return body;
}

/* y = Tenfold(Sum(x)) for a parameter x of [1, 2], beside a constant that nothing reads. */
static oph_graph *build(oph_host *host) {
    oph_graph *graph = NULL, *body = scale_as_a_function(host);
    oph_parameter *parameter = NULL;
    oph_value *zero = NULL;
    oph_node nodes[] = {node_of("Sum", &x, &t), node_of("Tenfold", &t, &y)};
    nodes[1].domain = "local";
    oph_assert_ok(oph_graph_create(host, "built", &graph));
    oph_assert_ok(oph_graph_import(graph, "frozen", 1));
    oph_assert_ok(oph_graph_add_function(graph, "local", "Tenfold", body));
    oph_assert_ok(oph_parameter_create(host, OPH_VECTOR(float, 1, 2), &parameter));
    oph_assert_ok(oph_graph_add_parameter(graph, x, parameter));
    oph_assert_ok(oph_value_create(host, OPH_INT8, 0, NULL, &zero));
    oph_assert_ok(oph_graph_add_constant(graph, "zero", zero));
    oph_assert_ok(
        oph_graph_declare(graph, t, &(oph_type){.size = sizeof(oph_type), .dtype = OPH_FLOAT32}));
    oph_assert_ok(oph_graph_add_output(graph, y, NULL));
    for (int i = 0; i < 2; i++) oph_assert_ok(oph_graph_add_node(graph, &nodes[i]));
    oph_value_release(zero);
    oph_parameter_release(parameter);
    oph_graph_release(body);
    return graph;
}

static void a_built_graph_is_saved_and_its_parameter_assigned(void **state) {
    oph_test *test = *state;
    oph_graph *graph = build(test->host);
    oph_assert_ok(oph_graph_save(graph, "frozen.onnx", 0));
    oph_graph_release(graph);
    oph_assert_ok(oph_graph_load(test->host, "frozen.onnx", &graph));
    assert_int_equal(unlink("frozen.onnx"), 0);
    oph_parameter *parameter = oph_graph_find_parameter(graph, x);
    oph_parameter_retain(parameter);
    oph_session *session = open_session(graph, NULL);
    oph_assert_run(session, OPH_SCALAR(float, 30), NULL, 0);
    oph_assert_ok(oph_parameter_assign(parameter, OPH_VECTOR(float, 3, 4)));
    oph_assert_run(session, OPH_SCALAR(float, 70), NULL, 0);
    oph_session_release(session);
    oph_value *value = oph_parameter_read(parameter);
    oph_parameter_release(parameter);
    oph_assert_tensor_equal(oph_value_tensor(value), OPH_VECTOR(float, 3, 4));
    oph_value_release(value);
}

static void a_serialized_graph_is_inferred(void **state) {
    oph_test *test = *state;
    oph_graph *graph = parse(test, scale_twice);
    oph_value *bytes = NULL;
    oph_assert_ok(oph_graph_serialize(graph, &bytes));
    oph_graph_release(graph);
    const oph_tensor *view = oph_value_tensor(bytes);
    oph_assert_ok(oph_graph_parse(test->host, oph_u8(view), (uint64_t)oph_bytes(view),
                                  OPH_FORMAT_ONNX, NULL, &graph));
    oph_value_release(bytes);
    oph_inference *inference = NULL;
    oph_assert_ok(oph_graph_infer(graph, &inference));
    const oph_graph_info *info = oph_inference_describe(inference);
    assert_int_equal(info->inputs[0]->flags, OPH_VALUE_INPUT);
    assert_type(info->outputs[0]->type, "float32[N]");
    assert_true(info->value_count == 3 && info->node_count == 2 && info->library_count == 1);
    assert_string_equal(info->nodes[1]->name, "last");
    oph_inference_release(inference);
    oph_graph_release(graph);
}

static void a_path_is_redirected(void **state) {
    oph_graph *graph = parse(*state, "g () => (y) { y = frozen.Name<file = \"here\">() }");
    oph_assert_ok(oph_graph_redirect_path(graph, "here", "/there"));
    oph_graph_retain(graph);
    oph_session *session = open_session(graph, NULL);
    oph_graph_release(graph);
    assert_string_equal(oph_session_describe(session)->paths[0], "here");
    oph_value_release(oph_test_run(session, NULL, 0));
    oph_assert_logged(*state, OPH_LOG_INFO, "/there");
    oph_session_release(session);
}

/* ---- Runners ---- */

struct seen {
    float output;
    int steps;
    float watched;
};

static void *allocate_output(void *user_data, int64_t output, const oph_tensor *like) {
    return output == 0 && oph_count(like) == 1 ? &((struct seen *)user_data)->output : NULL;
}

static int32_t interrupted(void *user_data) {
    return !user_data;
}

static void observe(void *user_data, const oph_step_info *step) {
    ((struct seen *)user_data)->steps += strcmp(step->op, "Scale") == 0 && step->output_count == 1;
}

static void visit(void *user_data, const oph_watch_point *point) {
    assert_string_equal(point->kind, "computed");
    ((struct seen *)user_data)->watched = *oph_f32(point->tensor);
}

static void a_runner_binds_and_cancels(void **state) {
    oph_session *session = oph_test_session(*state, scale_twice);
    oph_runner *runner = NULL;
    oph_value *taken = NULL;
    const oph_tensor *output = OPH_VECTOR(float, 0);
    oph_assert_ok(oph_runner_create(session, NULL, &runner));
    oph_assert_ok(oph_runner_bind_input(runner, 0, OPH_VECTOR(float, 1)));
    oph_assert_ok(oph_runner_bind_output(runner, 0, output));
    oph_runner_cancel(runner);
    oph_assert_error(oph_runner_run(runner), OPH_CANCELLED, "");
    oph_session_cancel(session); /* no run is in progress */
    oph_assert_ok(oph_runner_run(runner));
    oph_assert_tensor_equal(output, OPH_VECTOR(float, 6));
    oph_assert_tensor_equal(oph_runner_output(runner, 0), output);
    oph_assert_ok(oph_runner_take_output(runner, 0, &taken));
    oph_runner_release(runner);
    oph_session_retain(session);
    oph_session_release(session);
    oph_assert_sessions(*state, 1);
    oph_session_release(session);
    oph_value_retain(taken);
    oph_value_release(taken);
    oph_assert_tensor_close(oph_value_tensor(taken), output, 0);
    oph_value_release(taken);
}

static void a_runner_calls_back(void **state) {
    const oph_session_options limits = {.size = sizeof limits,
                                        .threads = 1,
                                        .memory_limit = 1 << 20,
                                        .flags = OPH_SESSION_OWN_CONTAINERS};
    oph_session *session = open_session(parse(*state, scale_twice), &limits);
    struct seen seen = {0};
    const oph_runner_options options = {.size = sizeof options,
                                        .output_names = &y,
                                        .output_count = 1,
                                        .allocate_output = allocate_output,
                                        .interrupted = interrupted,
                                        .observe = observe,
                                        .user_data = &seen};
    const oph_watch_options watch = {.size = sizeof watch,
                                     .patterns = &t,
                                     .pattern_count = 1,
                                     .visit = visit,
                                     .user_data = &seen};
    oph_runner *runner = NULL;
    oph_assert_ok(oph_runner_create_watched(session, &options, &watch, &runner));
    oph_assert_ok(oph_runner_bind_input(runner, 0, OPH_VECTOR(float, 1)));
    oph_assert_ok(oph_runner_run(runner));
    assert_true(seen.output == 6 && seen.watched == 3 && seen.steps == 2);
    oph_runner_release(runner);
    oph_session_release(session);
}

/* ---- The rest ---- */

static void count_release(void *count) {
    ++*(int *)count;
}

static oph_code refuse(oph_call *call) {
    oph_code code = oph_fail(call, OPH_NOT_FOUND, "%g is lost", oph_float_attribute(call, 0));
    oph_call_set_cause(call, call->user_data, count_release);
    return code;
}

static void the_embedders_op_attaches_a_cause(void **state) {
    oph_test *test = *state;
    static int releases;
    const oph_op op = {.size = sizeof op,
                       .signature = "Refuse<a: float = 1.5>() -> (y: bool[])",
                       .compute = refuse,
                       .flags = OPH_OP_EFFECT,
                       .user_data = &releases};
    const oph_plugin plugin = {
        .size = sizeof plugin, .domain = "own", .ops = (const oph_op *[]){&op, NULL}};
    oph_assert_ok(oph_host_register_plugin(test->host, "own", &plugin, NULL));
    oph_session *session = oph_test_session(test, "g () => (y) { y = own.Refuse() }");
    oph_value *output = NULL;
    oph_error *error = oph_session_run(session, NULL, NULL, 0, NULL, &output, 1);
    assert_ptr_equal(oph_error_cause(error, count_release), &releases);
    assert_null(oph_error_fault(error));
    oph_assert_error(error, OPH_NOT_FOUND, "1.5 is lost");
    assert_int_equal(releases, 1);
    oph_session_release(session);
}

static void a_tensor_goes_through_npy(void **state) {
    oph_test *test = *state;
    const oph_tensor *tensor = OPH_TENSOR(int16_t, (2, 2), 1, 2, 3, 4);
    oph_value *loaded = NULL, *parsed = NULL;
    oph_npy *npy = NULL;
    char bytes[256];
    int16_t last = 0;
    oph_assert_ok(oph_tensor_save(test->host, tensor, "frozen.npy"));
    oph_assert_ok(oph_value_load(test->host, "frozen.npy", &loaded));
    oph_assert_ok(oph_npy_open(test->host, "frozen.npy", &npy));
    FILE *file = fopen("frozen.npy", "rb");
    assert_non_null(file);
    oph_assert_ok(oph_value_parse(test->host, bytes, fread(bytes, 1, sizeof bytes, file), &parsed));
    assert_int_equal(fclose(file) | unlink("frozen.npy"), 0);
    oph_assert_ok(oph_npy_read(npy, 3, 1, &last));
    assert_true(last == 4 && oph_npy_describe(npy)->element_bytes == 2);
    oph_assert_tensor_equal(oph_value_tensor(loaded), tensor);
    oph_assert_tensor_equal(oph_value_tensor(parsed), tensor);
    oph_npy_release(npy);
    oph_value_release(loaded);
    oph_value_release(parsed);
}

static void codes_and_types_keep_their_names(void **state) {
    (void)state;
#define CHECK_CODE(constant, number, name) assert_string_equal(oph_code_name(number), name);
#define CHECK_DTYPE(constant, number, name)                                                        \
    assert_string_equal(oph_dtype_name(number), name);                                             \
    assert_int_equal(oph_dtype_from_name(name), number);
    OPH_CODES(CHECK_CODE)
    OPH_DTYPES(CHECK_DTYPE)
    assert_true(strtol(oph_version(), NULL, 10) >= 1);
}

static void the_bridges_have_a_host_and_no_ids(void **state) {
    (void)state;
    oph_ledger *ledger = NULL;
    oph_bridge_clear_container("");
    oph_bridge_release_all_handles();
    assert_false(oph_bridge_release_handle(1));
    oph_assert_ok(oph_ledger_create(oph_bridge_host(), &ledger));
    assert_int_equal(oph_ledger_describe(ledger)->resource_count, 0);
    oph_ledger_release(ledger);
}

#define plugin_test(function) cmocka_unit_test_setup_teardown(function, setup, oph_test_teardown)

int main(int count, char **words) {
    char folder[] = "/tmp/ophost-program-XXXXXX";
    if (count != 2 || !realpath(words[1], plugin_path) || !mkdtemp(folder) || chdir(folder) != 0)
        return 2;
    const struct CMUnitTest tests[] = {
        plugin_test(ops_compute),
        plugin_test(ops_have_versions_and_domains),
        plugin_test(shape_functions_pass_names_on),
        plugin_test(ops_fail_with_their_own_words),
        plugin_test(user_data_is_released_for_each_host),
        plugin_test(a_library_describes_itself_and_unloads),
        plugin_test(the_ledger_lists_holders),
        plugin_test(values_move_between_devices),
        plugin_test(a_kernel_reads_a_resource_on_its_device),
        plugin_test(a_built_graph_is_saved_and_its_parameter_assigned),
        plugin_test(a_serialized_graph_is_inferred),
        plugin_test(a_path_is_redirected),
        plugin_test(a_runner_binds_and_cancels),
        plugin_test(a_runner_calls_back),
        oph_unit_test(the_embedders_op_attaches_a_cause),
        oph_unit_test(a_tensor_goes_through_npy),
        cmocka_unit_test(codes_and_types_keep_their_names),
        cmocka_unit_test(the_bridges_have_a_host_and_no_ids),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) | rmdir(folder);
}
