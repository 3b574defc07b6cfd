/* The JAX bridge's handlers, called as XLA's CUDA backend calls them. */
#include "jax/call.h"
#include "jax/handler.h"
#include "vectors.h"

/* ---- A stand-in for XLA ---- */

struct xla_context {
    void *state;
};

static char message[1024];
static int32_t ordinal;
static void *stream;
static void (*delete_state)(void *state);

static xla_error *create_error(xla_error_arguments *arguments) {
    snprintf(message, sizeof message, "%d: %s", arguments->errc, arguments->message);
    return (xla_error *)message;
}

static xla_error *register_type(xla_type_arguments *arguments) {
    *arguments->type_id = 7;
    delete_state = arguments->type_info->deleter;
    return NULL;
}

static xla_error *set_state(xla_state_arguments *arguments) {
    assert_int_equal(*arguments->type_id, 7);
    arguments->ctx->state = arguments->state;
    return NULL;
}

static xla_error *get_state(xla_state_arguments *arguments) {
    arguments->state = arguments->ctx->state;
    return NULL;
}

static xla_error *get_stream(xla_stream_arguments *arguments) {
    arguments->stream = stream;
    return NULL;
}

static xla_error *get_ordinal(xla_ordinal_arguments *arguments) {
    arguments->device_ordinal = ordinal;
    return NULL;
}

static const xla_api api = {.Error_Create = create_error,
                            .Type_Register = register_type,
                            .State_Set = set_state,
                            .State_Get = get_state,
                            .Stream_Get = get_stream,
                            .DeviceOrdinal_Get = get_ordinal};

static uint32_t traits_of(xla_error *(*handler)(xla_frame *)) {
    xla_metadata metadata = {.traits = 99};
    xla_metadata_extension extension = {.base.type = XLA_METADATA, .metadata = &metadata};
    assert_null(handler(&(xla_frame){.extension_start = &extension.base, .api = &api}));
    assert_int_equal(metadata.api_version.minor_version, 3);
    return metadata.traits;
}

/* ---- Programs of one call ---- */

static int64_t words[128];
static size_t word_count;

static void put_text(const void *text, size_t length) {
    words[word_count++] = (int64_t)length;
    words[word_count + length / 8] = 0;
    memcpy(words + word_count, text, length);
    word_count += length / 8 + 1;
}

static void put_name(const char *name) {
    put_text(name, strlen(name));
}

/* The op has one output. The attributes follow, and then an empty text. */
static void describe(const char *name, int64_t input_count, int64_t attribute_count) {
    word_count = 0;
    words[word_count++] = 1;
    put_name("queued");
    put_name(name);
    words[word_count++] = 1;
    words[word_count++] = input_count;
    put_text("\1\1", (size_t)input_count);
    words[word_count++] = 1;
    put_text("\1", 1);
    words[word_count++] = attribute_count;
}

static void put_attribute(const char *name, int64_t kind, int64_t count) {
    put_name(name);
    words[word_count++] = kind;
    words[word_count++] = count;
}

static const char *instantiate(xla_context *context, int64_t flags) {
    xla_array flag_array = {XLA_INT64, 1, &flags}, node_array = {XLA_INT64, word_count, words};
    xla_bytes *names[] = {&(xla_bytes){"flags", 5}, &(xla_bytes){"node", 4}};
    xla_frame frame = {.api = &api,
                       .ctx = context,
                       .stage = XLA_INSTANTIATE,
                       .attrs = {.size = 2,
                                 .types = (const int32_t[]){XLA_ARRAY, XLA_ARRAY},
                                 .names = names,
                                 .attrs = (void *[]){&flag_array, &node_array}}};
    return (const char *)oph_jax_on_cuda(&frame);
}

static xla_context compile(const char *name, int64_t input_count) {
    xla_context context = {0};
    describe(name, input_count, 0);
    put_name("");
    assert_null(instantiate(&context, 0));
    return context;
}

enum { XLA_FLOAT32 = 11 };

#define BUFFER(type, view)                                                                         \
    (&(xla_buffer){.dtype = (type), .data = (view)->data, .rank = 1, .dims = (view)->shape})
#define FLOATS(view) BUFFER(XLA_FLOAT32, view)
#define ID(view) BUFFER(XLA_UINT32, view)

static const char *execute(xla_context *context, xla_buffer *result, xla_buffer *first,
                           xla_buffer *second) {
    xla_frame frame = {
        .api = &api,
        .ctx = context,
        .stage = XLA_EXECUTE,
        .args = {.size = !!first + !!second, .args = (xla_buffer *[]){first, second}},
        .rets = {.size = 1, .args = &result}};
    return (const char *)oph_jax_on_cuda(&frame);
}

static void assert_says(const char *error, const char *part) {
    if (!error || !strstr(error, part))
        fail_msg("expected \"%s\", but got \"%s\"", part, error ? error : "");
}

static int setup_all(void **state) {
    (void)state;
    const bridge_plugin *queued = NULL;
    assert_null(oph_bridge_load_plugin("queued", NULL, &queued));
    assert_null(oph_jax_add_plugin(queued));
    assert_int_equal(traits_of(oph_jax_on_cuda), 0);
    assert_int_equal(traits_of(oph_jax_on_cuda_capturable), XLA_CAPTURABLE);
    return 0;
}

static int setup(void **state) {
    (void)state;
    ordinal = 0;
    stream = mock_stream_create();
    before = mock_counts();
    return 0;
}

static int teardown(void **state) {
    (void)state;
    mock_stream_destroy(stream);
    free_vectors();
    return 0;
}

/* ---- Tests ---- */

static void a_call_is_queued_on_xlas_stream_and_gpu_with_no_copy_or_wait(void **state) {
    (void)state;
    xla_context cube = compile("Cube", 1);
    for (ordinal = 0; ordinal < 2; ordinal++) {
        const oph_tensor *x = vector_on(ordinal, 3, 2), *y = vector_on(ordinal, 3, -1),
                         *z = vector_on(ordinal, 3, -1);
        mock_stream_hold(stream);
        assert_null(execute(&cube, FLOATS(y), FLOATS(x), NULL));
        assert_null(execute(&cube, FLOATS(z), FLOATS(y), NULL));
        assert_holds(y, -1);
        assert_finishes(stream);
        assert_holds(z, 512);
    }
    assert_no_copy_or_wait();
    delete_state(cube.state);
}

static void a_graph_replays_a_call_that_it_captured(void **state) {
    (void)state;
    xla_context cube = compile("Cube", 1);
    const oph_tensor *x = vector(1, 2), *y = vector(1, -1);
    mock_capture_begin(stream);
    assert_null(execute(&cube, FLOATS(y), FLOATS(x), NULL));
    void *graph = mock_capture_end(stream);
    assert_non_null(graph);
    *(float *)mock_memory_peek(x->data) = 3;
    mock_graph_replay(graph, stream);
    assert_finishes(stream);
    assert_holds(y, 27);
    mock_graph_destroy(graph);
    delete_state(cube.state);
}

static void an_id_goes_through_the_gpus_memory_and_outlasts_its_program(void **state) {
    (void)state;
    xla_context loader = {0}, shift = compile("Shift", 2);
    describe("LoadOffset", 0, 1);
    put_attribute("value", OPH_ATTRIBUTE_FLOAT, 1);
    put_text(&(float){5}, sizeof(float));
    put_name("");
    assert_null(instantiate(&loader, CALL_LOADS_ONCE));
    const oph_tensor *handle = vector(2, 0), *x = vector(2, 2), *y = vector(2, -1);
    mock_stream_hold(stream);
    for (int i = 0; i < 2; i++) assert_null(execute(&loader, ID(handle), NULL, NULL));
    delete_state(loader.state);
    assert_null(execute(&shift, FLOATS(y), ID(handle), FLOATS(x)));
    assert_finishes(stream);
    assert_holds(y, 7);

    const int64_t id = oph_jax_take_abandoned_id();
    assert_memory_equal(mock_memory_peek(handle->data), &id, sizeof id);
    assert_int_equal(oph_jax_take_abandoned_id(), 0);
    assert_true(oph_bridge_release_handle(id));
    assert_says(execute(&shift, FLOATS(y), ID(handle), FLOATS(x)), "is stale");
    assert_says(execute(&shift, FLOATS(y), FLOATS(handle), FLOATS(x)), "is a handle, but");
    delete_state(shift.state);
}

static void each_id_of_many_runs_is_handed_on_unless_it_has_ended(void **state) {
    (void)state;
    xla_context loader = compile("LoadOffset", 0);
    const oph_tensor *handle = vector(2, 0);
    for (int i = 0; i < 100; i++) {
        assert_null(execute(&loader, ID(handle), NULL, NULL));
        assert_finishes(stream);
        if (i % 5) oph_bridge_release_handle(*(int64_t *)mock_memory_peek(handle->data));
    }
    delete_state(loader.state);
    int listed = 0, live = 0;
    for (int64_t id; (id = oph_jax_take_abandoned_id()); listed++)
        live += oph_bridge_release_handle(id);
    assert_int_equal(live, 20);
    assert_true(listed < 50);
}

static void what_cannot_run_on_the_gpu_is_refused_by_name(void **state) {
    (void)state;
    xla_context on_cpu = compile("CubeOnCpu", 1), cube = compile("Cube", 1);
    const oph_tensor *x = vector(3, 2), *y = vector(3, -1), *short_y = vector(2, -1);
    assert_says(execute(&on_cpu, FLOATS(y), FLOATS(x), NULL), "no cuda kernel");
    assert_says(execute(&cube, FLOATS(short_y), FLOATS(x), NULL), "traced with float32[2]");
    assert_says(execute(&cube, FLOATS(y), NULL, NULL), "does not fit its node");
    assert_finishes(stream);
    assert_holds(short_y, -1);
    assert_int_equal(SINCE_BEFORE(downloads), 0);
    delete_state(on_cpu.state);
    delete_state(cube.state);
}

static void a_damaged_description_is_an_error(void **state) {
    (void)state;
    describe("Cube", 1, 3);
    put_attribute("tensor", OPH_ATTRIBUTE_TENSOR, 2);
    put_name("int16");
    words[word_count++] = 2;
    words[word_count++] = 3;
    put_name("twelve bytes");
    put_attribute("strings", OPH_ATTRIBUTE_STRINGS, 2);
    put_name("eight ch");
    put_name("");
    put_attribute("ints", OPH_ATTRIBUTE_INTS, 1);
    put_name("one word");
    put_name("");
    xla_context context = {0};
    assert_says(instantiate(&context, 0), "\"tensor\""); /* which the op does not have */
    const int64_t wrong[] = {-1, 0, 1, 2, 7, 8, 33, INT64_C(1) << 61, INT64_MAX};
    for (size_t i = 0; i < word_count; i++) {
        const int64_t right = words[i];
        for (size_t j = 0; j < sizeof wrong / sizeof *wrong; j++) {
            words[i] = wrong[j];
            assert_non_null(instantiate(&context, 0));
        }
        words[i] = right;
    }
    while (--word_count) assert_says(instantiate(&context, 0), "is damaged");
    words[word_count++] = 2;
    assert_says(instantiate(&context, 0), "12: the program has a node in format 2");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_call_is_queued_on_xlas_stream_and_gpu_with_no_copy_or_wait),
        TEST(a_graph_replays_a_call_that_it_captured),
        TEST(an_id_goes_through_the_gpus_memory_and_outlasts_its_program),
        TEST(each_id_of_many_runs_is_handed_on_unless_it_has_ended),
        TEST(what_cannot_run_on_the_gpu_is_refused_by_name),
        TEST(a_damaged_description_is_an_error),
    };
    return cmocka_run_group_tests(tests, setup_all, NULL);
}
