/* The readers and writers when things go wrong: short files, failed allocations and failed writes.
 * The fixture fails any test that leaks. */
#include <dirent.h>
#include <signal.h>
#include <sys/resource.h>
#include <uchar.h>
#include <unistd.h>

#include <ophost/testing.h>

/* One of everything that the readers and the writer allocate for. Its output has no type and no
 * domain has a version, so saving it runs inference. */
static const char model_text[] =
    "<ir_version: 10, metadata_props: [\"key\": \"value\"]>\n"
    "main (bool c, float[N, ?] x, int8[2] n = {1, -1}) => (y)\n"
    "<string[2] s = {\"a\", \"b\"}, seq(float) unused, int4[1] odd = {1}, float[N, 2] t> {\n"
    "  left_out = Constant <value = complex64[1] {1, 2}, __note = [float {1}]> ()\n"
    "  y = my.local.Pick:one <k = [1, 2], f = [0.5], s = [\"a\"], w = float {1}> (c, t)\n"
    "  [choice] t = If (c) <then_branch = a () => (u) { u = my.local.Same (x) },\n"
    "                       else_branch = b () => (x) <float[1, 2] x = {1, 2}> {}>\n"
    "}\n"
    "<domain: \"my.local\", overload: \"one\"> Pick <k, f, s, w, d = 3> (bool c, p) => (r) {\n"
    "  r = my.local.Same <k = @k> (p)\n"
    "}\n"
    "<domain: \"my.local\"> Same <k> (p) => (p) {}";

static const char npy_file[] =
    "\x93NUMPY\x01\x00\x3a\x00{'descr': '>U1', 'fortran_order': True, 'shape': (2, 2), }"
    "\0\0\0a\0\0\0c\0\0\0b\0\0\0\xe9";

enum { WEIGHT_COUNT = 1 << 20 };

/* ---- Helpers ---- */

static int count_files(void) {
    DIR *folder = opendir(".");
    assert_non_null(folder);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(folder));) count += entry->d_type != DT_DIR;
    closedir(folder);
    return count;
}

static oph_error *parse_text(oph_host *host, const char *text, oph_graph **out_graph) {
    return oph_graph_parse(host, text, strlen(text), OPH_FORMAT_ONNX_TEXT, ".", out_graph);
}

/* A model whose output is one large tensor, in an initializer or in a Constant node. */
static oph_graph *weighted_graph(oph_host *host, bool in_node) {
    oph_graph *graph = NULL;
    oph_value *weights = NULL;
    oph_assert_ok(parse_text(host, "<opset_import: [\"\": 18]> g () => (float[N] w) {}", &graph));
    oph_assert_ok(oph_value_create(host, OPH_FLOAT32, 1, (int64_t[]){WEIGHT_COUNT}, &weights));
    const oph_attribute value = {sizeof value, "value", OPH_ATTRIBUTE_TENSOR,
                                 .tensor = oph_value_tensor(weights)};
    const oph_node node = {.size = sizeof node,
                           .op = "Constant",
                           .outputs = (const char *[]){"w"},
                           .output_count = 1,
                           .attributes = (const oph_attribute *[]){&value},
                           .attribute_count = 1};
    oph_assert_ok(in_node ? oph_graph_add_node(graph, &node)
                          : oph_graph_add_constant(graph, "w", weights));
    oph_value_release(weights);
    return graph;
}

static void save_weighted(oph_host *host, bool in_node, uint64_t flags) {
    oph_graph *graph = weighted_graph(host, in_node);
    oph_assert_ok(oph_graph_save(graph, "model.onnx", flags));
    oph_graph_release(graph);
}

static void remove_model(void) {
    assert_int_equal(unlink("model.onnx"), 0);
    (void)unlink("model.onnx.data");
    assert_int_equal(count_files(), 0);
}

/* In a block of its own, so that a sanitizer sees any read past its end. */
static void *cut(const void *data, size_t length) {
    void *copy = malloc(length ? length : 1);
    assert_non_null(copy);
    return memcpy(copy, data, length);
}

/* ---- Truncation ---- */

static void every_truncation_of_a_binary_model_is_an_error(void **state) {
    oph_test *test = *state;
    oph_graph *graph = NULL;
    oph_value *bytes = NULL;
    oph_assert_ok(parse_text(test->host, model_text, &graph));
    oph_assert_ok(oph_graph_serialize(graph, &bytes));
    oph_graph_release(graph);
    const oph_tensor *whole = oph_value_tensor(bytes);
    for (size_t length = 0; length <= (size_t)oph_count(whole); length++) {
        void *data = cut(whole->data, length);
        oph_error *error = oph_graph_parse(test->host, data, length, OPH_FORMAT_ONNX, NULL, &graph);
        free(data);
        if (length == (size_t)oph_count(whole)) {
            oph_assert_ok(error);
        } else {
            oph_assert_error(error, OPH_BAD_FILE, length ? "truncated" : "empty");
            assert_null(graph);
        }
    }
    oph_graph_release(graph);
    oph_value_release(bytes);
}

static void a_truncated_text_is_an_error_unless_it_ends_between_functions(void **state) {
    oph_test *test = *state;
    for (size_t length = 0; length < strlen(model_text); length++) {
        oph_graph *graph = NULL;
        void *data = cut(model_text, length);
        oph_error *error =
            oph_graph_parse(test->host, data, length, OPH_FORMAT_ONNX_TEXT, NULL, &graph);
        free(data);
        const char *rest = model_text + length;
        if (strncmp(rest + (*rest == '\n'), "<domain", 7) == 0) {
            oph_assert_ok(error);
        } else {
            oph_assert_error(error, OPH_BAD_FILE, "<text>:");
        }
        oph_graph_release(graph);
    }
}

static void every_truncation_of_a_npy_file_is_an_error(void **state) {
    oph_test *test = *state;
    oph_value *value = NULL;
    for (size_t length = 0; length < sizeof npy_file - 1; length++) {
        void *data = cut(npy_file, length);
        oph_error *error = oph_value_parse(test->host, data, length, &value);
        free(data);
        oph_assert_error(error, OPH_BAD_FILE, length ? "truncated" : "empty");
        assert_null(value);
    }
    oph_assert_ok(oph_value_parse(test->host, npy_file, sizeof npy_file - 1, &value));
    oph_assert_tensor_equal(
        oph_value_tensor(value),
        OPH_TENSOR(oph_string, (2, 2), OPH_TEXT("a"), OPH_TEXT("b"), OPH_TEXT("c"), OPH_TEXT("é")));
    oph_value_release(value);
}

/* ---- Allocations ---- */

static oph_error *convert_text(oph_host *host, void *context) {
    (void)context;
    oph_graph *graph = NULL;
    oph_graph *again = NULL;
    oph_value *bytes = NULL;
    oph_error *error = parse_text(host, model_text, &graph);
    if (!error) error = oph_graph_serialize(graph, &bytes);
    const oph_tensor *data = oph_value_tensor(bytes);
    if (!error)
        error = oph_graph_parse(host, data->data, (uint64_t)oph_count(data), OPH_FORMAT_ONNX, NULL,
                                &again);
    oph_graph_release(graph);
    oph_graph_release(again);
    oph_value_release(bytes);
    return error;
}

static oph_error *copy_model_file(oph_host *host, void *context) {
    (void)context;
    oph_graph *graph = NULL;
    oph_error *error = oph_graph_load(host, "model.onnx", &graph);
    if (!error) error = oph_graph_save(graph, "model.onnx", OPH_SAVE_EXTERNAL_DATA);
    oph_graph_release(graph);
    return error;
}

static oph_error *copy_npy_file(oph_host *host, void *context) {
    (void)context;
    oph_value *value = NULL;
    oph_value *again = NULL;
    oph_error *error = oph_value_parse(host, npy_file, sizeof npy_file - 1, &value);
    if (!error) error = oph_tensor_save(host, oph_value_tensor(value), "x.npy");
    if (!error) error = oph_value_load(host, "x.npy", &again);
    oph_value_release(value);
    oph_value_release(again);
    return error;
}

static oph_error *read_refused_text(oph_host *host, void *context) {
    (void)context;
    static const char16_t text[] = u"\ufeffg (int4 x) => (int4 y) { y = Op <t = float[1]> (x) }";
    oph_graph *graph = NULL;
    oph_error *error =
        oph_graph_parse(host, text, sizeof text - sizeof *text, OPH_FORMAT_ONNX_TEXT, NULL, &graph);
    oph_graph_release(graph);
    return error;
}

static void each_allocation_may_fail(void **state) {
    oph_test *test = *state;
    assert_true(oph_test_fail_each_allocation(test, read_refused_text, NULL) > 3);
    assert_true(oph_test_fail_each_allocation(test, convert_text, NULL) > 30);
    assert_true(oph_test_fail_each_allocation(test, copy_npy_file, NULL) > 5);
    assert_int_equal(unlink("x.npy"), 0);

    oph_graph *graph = NULL;
    oph_parameter *parameter = NULL;
    static float zeros[300];
    const oph_tensor initial = {zeros, .rank = 1, .dtype = OPH_FLOAT32, .shape = (int64_t[]){300}};
    oph_assert_ok(parse_text(test->host, "g () => (float[300] w) {}", &graph));
    oph_assert_ok(oph_parameter_create(test->host, &initial, &parameter));
    oph_assert_ok(oph_graph_add_parameter(graph, "w", parameter));
    oph_assert_ok(oph_graph_save(graph, "model.onnx", OPH_SAVE_EXTERNAL_DATA));
    oph_parameter_release(parameter);
    oph_graph_release(graph);
    assert_true(oph_test_fail_each_allocation(test, copy_model_file, NULL) > 10);
    remove_model();
}

static int64_t peak_bytes;

static void *allocate_noting_peak(void *user_data, uint64_t bytes, uint64_t alignment) {
    void *memory = oph_detail_allocate(user_data, bytes, alignment);
    int64_t live = ((oph_test *)user_data)->live_bytes;
    if (live > peak_bytes) peak_bytes = live;
    return memory;
}

static void weights_are_held_once_while_loading_and_saving(void **state) {
    oph_test *test = *state;
    test->options.allocate = allocate_noting_peak;
    oph_test_reopen(test, 0, 1);
    for (int variant = 0; variant < 4; variant++) {
        save_weighted(test->host, variant & 1, variant & 2 ? OPH_SAVE_EXTERNAL_DATA : 0);
        peak_bytes = 0;
        oph_assert_ok(copy_model_file(test->host, NULL));
        assert_in_range(peak_bytes, 4 * WEIGHT_COUNT, 4 * WEIGHT_COUNT * 11 / 10);
        remove_model();
    }
}

/* ---- Files that change, or cannot be written ---- */

/* The room for the weights is asked for after their size was checked, and before they are read. */
static void *allocate_and_truncate(void *user_data, uint64_t bytes, uint64_t alignment) {
    if (bytes > WEIGHT_COUNT) assert_int_equal(truncate("model.onnx", WEIGHT_COUNT), 0);
    return oph_detail_allocate(user_data, bytes, alignment);
}

static void a_file_that_shrinks_while_it_is_read_is_an_error(void **state) {
    oph_test *test = *state;
    save_weighted(test->host, false, 0);
    test->options.allocate = allocate_and_truncate;
    oph_test_reopen(test, 0, 1);
    oph_graph *graph = NULL;
    oph_assert_error(oph_graph_load(test->host, "model.onnx", &graph), OPH_IO_ERROR,
                     "truncated while being read");
    remove_model();
}

static void a_failed_write_is_reported_and_the_old_file_stays(void **state) {
    oph_test *test = *state;
    oph_graph *graph = weighted_graph(test->host, false);
    oph_value *value = NULL;
    oph_assert_ok(oph_value_create(test->host, OPH_INT8, 1, (int64_t[]){2 * WEIGHT_COUNT}, &value));
    oph_assert_ok(oph_tensor_save(test->host, OPH_SCALAR(int32_t, 7), "old"));

    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_true(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){WEIGHT_COUNT, usual.rlim_max}), 0);
    oph_error *errors[] = {
        oph_graph_save(graph, "old", 0),
        oph_graph_save(graph, "old", OPH_SAVE_EXTERNAL_DATA),
        oph_tensor_save(test->host, oph_value_tensor(value), "old"),
    };
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    for (int i = 0; i < 3; i++)
        oph_assert_error(errors[i], OPH_IO_ERROR, "cannot write: File too large");
    oph_value_release(value);
    oph_graph_release(graph);

    oph_assert_ok(oph_value_load(test->host, "old", &value));
    oph_assert_tensor_equal(oph_value_tensor(value), OPH_SCALAR(int32_t, 7));
    oph_value_release(value);
    assert_int_equal(unlink("old"), 0);
    assert_int_equal(count_files(), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        oph_unit_test(every_truncation_of_a_binary_model_is_an_error),
        oph_unit_test(a_truncated_text_is_an_error_unless_it_ends_between_functions),
        oph_unit_test(every_truncation_of_a_npy_file_is_an_error),
        oph_unit_test(each_allocation_may_fail),
        oph_unit_test(weights_are_held_once_while_loading_and_saving),
        oph_unit_test(a_file_that_shrinks_while_it_is_read_is_an_error),
        oph_unit_test(a_failed_write_is_reported_and_the_old_file_stays),
    };
    char folder[] = "formats-XXXXXX";
    if (!mkdtemp(folder) || chdir(folder) != 0) return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return failures || chdir("..") != 0 || rmdir(folder) != 0;
}
