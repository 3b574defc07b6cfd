/* The host reads each sized struct by its `size`, whichever header it was built with. */
#include <sys/mman.h>
#include <unistd.h>

#include <ophost/testing.h>
#include <uninstalled/host_private.h>

/* ---- A use of each struct ---- */

static oph_code do_nothing(oph_call *call) {
    (void)call;
    return OPH_OK;
}

static oph_error *use_host_options(oph_host *unused, const void *options) {
    (void)unused;
    oph_host *host = NULL;
    oph_error *error = oph_host_create(options, &host);
    oph_host_release(host);
    return error;
}

static oph_error *use_plugin(oph_host *host, const void *plugin) {
    oph_library *library = NULL;
    oph_error *error = oph_host_register_plugin(host, "sized", plugin, &library);
    if (!error) error = oph_host_unload_plugin(host, library);
    oph_library_release(library);
    return error;
}

#define USE_PART(function, type, list)                                                             \
    static oph_error *function(oph_host *host, const void *part) {                                 \
        const type *const parts[] = {part, NULL};                                                  \
        return use_plugin(host, &(oph_plugin){sizeof(oph_plugin), "sized", .list = parts});        \
    }
USE_PART(use_op, oph_op, ops)
USE_PART(use_kernel, oph_kernel, kernels)
USE_PART(use_resource_type, oph_resource_type, resource_types)
USE_PART(use_device, oph_device, devices)

static oph_error *create_op(oph_host *host, const oph_node *node, const oph_type *type) {
    oph_graph *graph = NULL;
    oph_error *error = oph_graph_create_op(host, node, type ? &type : NULL, &graph);
    oph_graph_release(graph);
    return error;
}

static const oph_node node = {sizeof node, .op = "Op", .inputs = (const char *const[]){"x"},
                              .input_count = 1};

static oph_error *use_node(oph_host *host, const void *given) {
    return create_op(host, given, NULL);
}

static oph_error *use_type(oph_host *host, const void *type) {
    char text[32];
    oph_type_format(type, text, sizeof text);
    return create_op(host, &node, type);
}

static oph_error *use_attribute(oph_host *host, const void *attribute) {
    oph_node with_it = node;
    with_it.attributes = (const oph_attribute *[]){attribute};
    with_it.attribute_count = 1;
    return create_op(host, &with_it, NULL);
}

static oph_error *create_session(oph_host *host, const oph_session_options *options,
                                 oph_session **out_session) {
    static const char model[] = "g (float x) => (x) {}";
    oph_graph *graph = NULL;
    oph_assert_ok(oph_graph_parse(host, model, strlen(model), OPH_FORMAT_ONNX_TEXT, NULL, &graph));
    oph_error *error = oph_session_create(graph, options, out_session);
    oph_graph_release(graph);
    return error;
}

static oph_error *create_runner(oph_host *host, const oph_session_options *session_options,
                                const oph_runner_options *options, const oph_watch_options *watch) {
    oph_session *session = NULL;
    oph_runner *runner = NULL;
    oph_error *error = create_session(host, session_options, &session);
    if (!error)
        error = watch ? oph_runner_create_watched(session, options, watch, &runner)
                      : oph_runner_create(session, options, &runner);
    oph_runner_release(runner);
    oph_session_release(session);
    return error;
}

static oph_error *use_worker_options(oph_host *host, const void *options) {
    (void)host;
    oph_host *fresh = NULL;
    oph_assert_ok(oph_host_create(NULL, &fresh));
    oph_error *error = oph_host_isolate(fresh, options);
    oph_host_release(fresh);
    return error;
}

static oph_error *use_caller_options(oph_host *host, const void *options) {
    oph_session *session = NULL;
    oph_caller *caller = NULL;
    oph_assert_ok(create_session(host, NULL, &session));
    oph_error *error = oph_caller_create(session, options, &caller);
    oph_caller_release(caller);
    oph_session_release(session);
    return error;
}

static oph_error *use_session_options(oph_host *host, const void *options) {
    return create_runner(host, options, NULL, NULL);
}

static oph_error *use_runner_options(oph_host *host, const void *options) {
    return create_runner(host, NULL, options, NULL);
}

static oph_error *use_watch_options(oph_host *host, const void *options) {
    return create_runner(host, NULL, NULL, options);
}

/* Registration only looks for a device's callbacks. */
#define NEVER_CALLED(field)                                                                        \
    .field = (__typeof__(((oph_device *)NULL)->field))(void (*)(void))do_nothing

/* A struct that works, and the bytes of it up to the last field that is set. */
#define SAMPLE(type, function, last, ...)                                                          \
    {                                                                                              \
#type, function,                                                                           \
            &(const type){sizeof(type), __VA_ARGS__ }, sizeof(type),                               \
                          offsetof(type, last) + sizeof(uint64_t)                                  \
    }

static const struct sample {
    const char *name;
    oph_error *(*use)(oph_host *host, const void *given);
    const void *value;
    size_t size;
    size_t needed;
} samples[] = {
    SAMPLE(oph_host_options, use_host_options, flags, .flags = OPH_HOST_NO_SEARCH),
    SAMPLE(oph_plugin, use_plugin, domain, .domain = "sized"),
    SAMPLE(oph_op, use_op, compute, .signature = "Op() -> (y: bool[])", .compute = do_nothing),
    SAMPLE(oph_kernel, use_kernel, compute, .op = "other.Op", .compute = do_nothing),
    SAMPLE(oph_resource_type, use_resource_type, name, .name = "sized.Type"),
    SAMPLE(oph_device, use_device, wait_event, .name = "sized", .type = OPH_DEVICE_OTHER,
           NEVER_CALLED(count), NEVER_CALLED(allocate), NEVER_CALLED(free),
           NEVER_CALLED(create_stream), NEVER_CALLED(destroy_stream), NEVER_CALLED(synchronize),
           NEVER_CALLED(copy), NEVER_CALLED(create_event), NEVER_CALLED(destroy_event),
           NEVER_CALLED(record_event), NEVER_CALLED(wait_event)),
    SAMPLE(oph_node, use_node, op, .op = "Op"),
    SAMPLE(oph_type, use_type, dtype, .dtype = OPH_FLOAT32),
    SAMPLE(oph_attribute, use_attribute, kind, .name = "none", .kind = OPH_ATTRIBUTE_INTS),
    SAMPLE(oph_session_options, use_session_options, threads, .threads = 1),
    SAMPLE(oph_runner_options, use_runner_options, output_names, .output_names = NULL),
    SAMPLE(oph_caller_options, use_caller_options, output_names, .output_names = NULL),
    SAMPLE(oph_worker_options, use_worker_options, memory_limit, .memory_limit = 0),
    SAMPLE(oph_watch_options, use_watch_options, patterns, .patterns = NULL),
};

static const struct sample *const samples_end = samples + sizeof samples / sizeof *samples;

/* Uses a copy of `bytes` bytes that ends at a page which cannot be read. It claims to have `size`,
 * and whatever it has beyond our struct is `filler`. */
static oph_error *use_copy(oph_test *test, const struct sample *sample, size_t bytes, uint64_t size,
                           int filler) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    char *copy = memset(pages + page - bytes, filler, bytes);
    memcpy(copy, sample->value, bytes < sample->size ? bytes : sample->size);
    memcpy(copy, &size, sizeof size);
    oph_error *error = sample->use(test->host, copy);
    munmap(pages, 2 * page);
    return error;
}

/* ---- Tests ---- */

static void a_shorter_struct_is_not_read_past_its_end(void **state) {
    for (const struct sample *sample = samples; sample < samples_end; sample++) {
        for (size_t size = 16; size <= sample->size; size += 8) {
            oph_error *error = use_copy(*state, sample, size, size, 0);
            if (size >= sample->needed)
                oph_assert_ok(error);
            else
                oph_error_release(error);
        }
    }
}

static void a_longer_struct_works_unless_a_new_field_is_set(void **state) {
    for (const struct sample *sample = samples; sample < samples_end; sample++) {
        size_t size = sample->size + 16;
        oph_assert_ok(use_copy(*state, sample, size, size, 0));
        oph_assert_error(use_copy(*state, sample, size, size, 1), OPH_UNSUPPORTED, sample->name);
    }
}

static void a_size_that_was_left_out_is_refused_by_name(void **state) {
    for (const struct sample *sample = samples; sample < samples_end; sample++) {
        oph_assert_error(use_copy(*state, sample, 8, 0, 0), OPH_INVALID_ARGUMENT, sample->name);
        oph_assert_error(use_copy(*state, sample, sample->size, sample->size - 1, 0),
                         OPH_INVALID_ARGUMENT, sample->name);
    }
}

static void a_plugin_may_end_at_its_oldest_api_version(void **state) {
    oph_test *test = *state;
    const oph_plugin plugin = {offsetof(oph_plugin, needed_feature), "sized",
                               .oldest_api_version = OPH_API_VERSION + 1};
    oph_assert_error(use_plugin(test->host, &plugin), OPH_UNSUPPORTED, "from API version");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        oph_unit_test(a_shorter_struct_is_not_read_past_its_end),
        oph_unit_test(a_longer_struct_works_unless_a_new_field_is_set),
        oph_unit_test(a_size_that_was_left_out_is_refused_by_name),
        oph_unit_test(a_plugin_may_end_at_its_oldest_api_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
