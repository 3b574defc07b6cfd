/* The PyTorch bridge's kernel on CUDA tensors, called as the dispatcher calls it. */
#include "torch_stand_in.h"
#include "vectors.h"

bridge_error *oph_torch_open(const char *path);
bridge_error *oph_torch_implement(const bridge_plugin *plugin, int64_t index, const char *space,
                                  const char *name);

static const oph_tensor *newest; /* that PyTorch allocated */

static float *allocate(int32_t index, int64_t length) {
    return (newest = vector_on(index, length, -1))->data;
}

static int open_bridge(void **state) {
    (void)state;
    return oph_torch_open("libtorch_cuda.so") != NULL;
}

static int setup(void **state) {
    (void)state;
    torch_stand_in = (struct torch_stand_in){
        .streams = {NULL, mock_stream_create()}, .most_blocks = -1, .allocate = allocate};
    before = mock_counts();
    return 0;
}

static int teardown(void **state) {
    (void)state;
    assert_finishes(NULL);
    mock_stream_destroy(torch_stand_in.streams[1]);
    free_vectors();
    return torch_stand_in.live_tensors;
}

static StableIValue tensor_of(const oph_tensor *view, int64_t stride) {
    const int32_t device = view->device_type == MOCK_TYPE        ? TORCH_CUDA
                           : view->device_type == OPH_DEVICE_CPU ? TORCH_CPU
                                                                 : TORCH_OTHER;
    return (uintptr_t)torch_stand_in_tensor((struct AtenTensorOpaque){
        view->data, device, view->device_index, *view->shape / stride, stride});
}

/* Gives the error, or "". The result is `newest`. */
static const char *dispatch(const char *name, StableIValue *stack) {
    const bridge_plugin *plugin = NULL;
    assert_null(oph_bridge_load_plugin("queued", NULL, &plugin));
    int64_t index = 0;
    while (strcmp(plugin->ops[index].info->name, name) != 0) index++;
    assert_null(oph_torch_implement(plugin, index, "queued", name));
    torch_stand_in.error[0] = '\0';
    torch_stand_in.kernel(stack, 0, 0);
    if (*torch_stand_in.error) return torch_stand_in.error;
    AtenTensorHandle result = pointer_in(stack[0]);
    assert_ptr_equal(result->data, newest->data);
    free(result);
    torch_stand_in.live_tensors--;
    return "";
}

#define DISPATCH(name, ...) dispatch(name, (StableIValue[]){__VA_ARGS__})
#define assert_refused(call, words) assert_non_null(strstr(call, words))

static void a_call_goes_to_the_current_stream_of_its_tensors_gpu(void **state) {
    (void)state;
    for (int32_t gpu = 0; gpu < 2; gpu++) {
        mock_stream_hold(torch_stand_in.streams[gpu]);
        assert_string_equal(DISPATCH("Cube", tensor_of(vector_on(gpu, 3, 2), 1)), "");
        assert_int_equal(newest->device_index, gpu);
        assert_finishes(torch_stand_in.streams[!gpu]);
        assert_holds(newest, -1);
        assert_finishes(torch_stand_in.streams[gpu]);
        assert_holds(newest, 8);
    }
    assert_no_copy_or_wait();
    assert_int_equal(torch_stand_in.copies, 0);
}

static void pytorch_makes_a_strided_input_dense(void **state) {
    (void)state;
    const oph_tensor *x = vector(4, 1);
    ((float *)mock_memory_peek(x->data))[2] = 2;
    assert_string_equal(DISPATCH("CubeGrad", tensor_of(x, 2), tensor_of(vector(2, 5), 1)), "");
    assert_finishes(NULL);
    assert_holds(newest, 60);
    assert_int_equal(torch_stand_in.copies, 1);
    assert_no_copy_or_wait();
}

static void mixed_devices_and_missing_kernels_are_refused(void **state) {
    (void)state;
    const oph_tensor *x = vector(1, 1), *on_cpu = OPH_VECTOR(float, 1);
    assert_refused(DISPATCH("CubeGrad", tensor_of(on_cpu, 1), tensor_of(x, 1)),
                   "\"x\" is on cpu, but the call is on cuda:0");
    assert_refused(DISPATCH("CubeGrad", tensor_of(x, 1), tensor_of(vector_on(1, 1, 1), 1)),
                   "\"y_grad\" is on cuda:1, but the call is on cuda:0");
    assert_refused(DISPATCH("CubeOnCpu", tensor_of(x, 1)), "no cuda kernel for float32");
    oph_tensor elsewhere = *x;
    elsewhere.device_type = OPH_DEVICE_OTHER;
    assert_refused(DISPATCH("Cube", tensor_of(&elsewhere, 1)), "\"x\" is on a device of type 2");
    assert_no_copy_or_wait();
}

static void the_host_gives_its_spare_memory_back_when_pytorch_runs_short(void **state) {
    (void)state;
    const oph_tensor *x = vector(3, 2);
    assert_string_equal(DISPATCH("Twice", tensor_of(x, 1)), "");
    assert_finishes(NULL);
    torch_stand_in.most_blocks = mock_counts().live_blocks;
    assert_string_equal(DISPATCH("Cube", tensor_of(x, 1)), "");
    assert_refused(DISPATCH("Cube", tensor_of(x, 1)), "PyTorch refused a request");
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_call_goes_to_the_current_stream_of_its_tensors_gpu),
        TEST(pytorch_makes_a_strided_input_dense),
        TEST(mixed_devices_and_missing_kernels_are_refused),
        TEST(the_host_gives_its_spare_memory_back_when_pytorch_runs_short),
    };
    return cmocka_run_group_tests(tests, open_bridge, NULL);
}
