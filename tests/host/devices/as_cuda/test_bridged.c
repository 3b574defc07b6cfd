/* The bridges' nodes on a framework's stream. */
#include "common/bridge.h"
#include "vectors.h"

static bridge_stream stream;
static oph_tensor *result;
static int64_t id;

static void *allocate(void *context, int64_t position, const oph_tensor *like) {
    (void)context, (void)position;
    if (like->device_type == OPH_DEVICE_CPU) return &id;
    return (result = vector_on(like->device_index, oph_count(like), -1))->data;
}

static void assert_outcome(bridge_error *error, const char *part) {
    if (part ? !error || !strstr(error->message, part) : error != NULL)
        fail_msg("expected \"%s\", but got \"%s\"", part ? part : "", error ? error->message : "");
    oph_bridge_error_release(error);
}

static bridge_node *create_node(const bridge_plugin *plugin, const char *name) {
    const bridge_op *op = plugin->ops;
    while (strcmp(op->info->name, name) != 0) op++;
    const bridge_node_spec spec = {.op = op,
                                   .input_count = op->info->input_count,
                                   .output_count = op->info->output_count,
                                   .flags = BRIDGE_CALLER_ENDS_IDS};
    bridge_node *node = NULL;
    assert_outcome(oph_bridge_node_create(&spec, &node), NULL);
    return node;
}

static const bridge_plugin *queued;

#define ENQUEUE(node, ...)                                                                         \
    oph_bridge_node_enqueue(node, &stream, (const oph_tensor[]){__VA_ARGS__},                      \
                            &(bridge_outputs){.allocate = allocate})

static int setup(void **state) {
    (void)state;
    assert_outcome(oph_bridge_load_plugin("queued", NULL, &queued), NULL);
    stream = (bridge_stream){0, mock_stream_create()};
    before = mock_counts();
    return 0;
}

static int teardown(void **state) {
    (void)state;
    mock_stream_destroy(stream.stream);
    free_vectors();
    return 0;
}

static void a_node_runs_on_each_gpu_and_for_each_rank(void **state) {
    (void)state;
    bridge_node *node = create_node(queued, "Cube");
    for (int i = 0; i < 4; i++) {
        oph_tensor *x = vector_on(stream.device_index = i % 2, 1, (float)i);
        x->rank = i / 2;
        mock_stream_hold(stream.stream);
        assert_outcome(ENQUEUE(node, *x), NULL);
        assert_int_equal(result->device_index, i % 2);
        assert_holds(result, -1);
        assert_finishes(stream.stream);
        assert_holds(result, (float)(i * i * i));
    }
    assert_no_copy_or_wait();
    stream.device_index = MOCK_DEVICE_COUNT;
    assert_outcome(ENQUEUE(node, *vector(1, 1)), "no device \"cuda:3\"");
    oph_bridge_node_release(node);
}

static void a_definition_runs_on_the_gpu_and_so_does_its_gradient(void **state) {
    (void)state;
    bridge_node *node = create_node(queued, "Silu");
    assert_outcome(ENQUEUE(node, *vector(3, 1)), NULL);
    assert_finishes(stream.stream);
    assert_holds(result, 0.7310586);
    assert_no_copy_or_wait();
    oph_bridge_node_release(node);

    const bridge_op *silu = queued->ops;
    while (strcmp(silu->info->name, "Silu") != 0) silu++;
    const bridge_plugin *derived = NULL;
    assert_outcome(oph_bridge_derive_gradient(
                       silu->info, "derived",
                       "SiluGrad(x: float32[*S], y_grad?: float32[*S]) -> (x_grad?: float32[*S])",
                       &derived),
                   NULL);
    node = create_node(derived, "SiluGrad");
    for (int i = 0; i < 2; i++) {
        before = mock_counts();
        assert_outcome(ENQUEUE(node, *vector(3, 1), *vector(3, 2)), NULL);
        assert_finishes(stream.stream);
        assert_holds(result, 2 * 0.9276705);
    }
    assert_int_equal(SINCE_BEFORE(uploads) + SINCE_BEFORE(downloads) + SINCE_BEFORE(waits), 0);
    oph_bridge_node_release(node);
}

static void an_op_that_would_need_the_cpu_is_refused_by_name(void **state) {
    (void)state;
    const char *const cases[][2] = {
        {"CubeOnCpu", "the op has no cuda kernel for float32"},
        {"RunningSum", "(CumSum) under queued.RunningSum: it has no cuda kernel"},
    };
    for (int i = 0; i < 2; i++) {
        bridge_node *node = create_node(queued, cases[i][0]);
        assert_outcome(ENQUEUE(node, *vector(3, 1)), cases[i][1]);
        oph_bridge_node_release(node);
    }
    assert_int_equal(SINCE_BEFORE(downloads), 0);
}

static void an_id_stays_in_host_memory_and_its_resource_outlives_it(void **state) {
    (void)state;
    bridge_node *loader = create_node(queued, "LoadOffset"), *shift = create_node(queued, "Shift");
    assert_outcome(ENQUEUE(loader, {0}), NULL);
    oph_tensor on_host = {.data = &id, .device_type = OPH_DEVICE_CPU, .dtype = OPH_INT64};
    oph_tensor on_gpu = {.data = vector(2, 0)->data, .device_type = MOCK_TYPE, .dtype = OPH_INT64};
    assert_outcome(oph_bridge_copy(&stream, &on_gpu, &on_host), NULL);
    assert_outcome(ENQUEUE(shift, on_gpu, *vector(2, 2)), "an int64 scalar in host memory");
    id = 0;
    assert_outcome(oph_bridge_copy(&stream, &on_host, &on_gpu), NULL);
    mock_stream_hold(stream.stream);
    assert_outcome(ENQUEUE(shift, on_host, *vector(2, 2)), NULL);
    assert_true(oph_bridge_release_handle(id));
    oph_host_trim_devices(oph_bridge_host());
    assert_finishes(stream.stream);
    assert_holds(result, 3);
    oph_bridge_node_release(shift);
    oph_bridge_node_release(loader);
}

static void a_state_serves_every_rank(void **state) {
    (void)state;
    bridge_node *node = create_node(queued, "Tally");
    for (int rank = 0; rank < 2; rank++) {
        oph_tensor *x = vector(1, 2);
        x->rank = rank;
        assert_outcome(ENQUEUE(node, *x), NULL);
    }
    assert_outcome(oph_bridge_node_run(node, OPH_SCALAR(float, 1), NULL), "only one for GPUs");
    oph_bridge_node_release(node);
    assert_holds(result, 4);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_node_runs_on_each_gpu_and_for_each_rank),
        TEST(a_definition_runs_on_the_gpu_and_so_does_its_gradient),
        TEST(an_op_that_would_need_the_cpu_is_refused_by_name),
        TEST(an_id_stays_in_host_memory_and_its_resource_outlives_it),
        TEST(a_state_serves_every_rank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
