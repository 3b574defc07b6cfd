/* The entry of counted.so: mock.so, with ops through which a test in Python reads what the devices
 * have done, and with an op that has a kernel there, as sdk/examples/cube.cu has on a GPU. */
#include <string.h>

#include "kernels/kernels.h"
#include "mock_device.h"

static oph_code read_counts(oph_call *call) {
    const struct mock_counts now = mock_counts();
    const int64_t counts[] = {now.uploads,          now.uploaded_bytes, now.downloads,
                              now.downloaded_bytes, now.device_copies,  now.waits,
                              now.allocations,      now.live_blocks};
    memcpy(oph_output(call, 0)->data, counts, sizeof counts);
    return OPH_OK;
}

static oph_code limit_allocations(oph_call *call) {
    mock_limit_allocations(*oph_i64(oph_input(call, 0)));
    return OPH_OK;
}

static oph_code log_first(oph_call *call) {
    oph_log(call, OPH_LOG_WARNING, "first: %g", *oph_f32(oph_input(call, 0)));
    return OPH_OK;
}

/* With a second input, it is the gradient. */
static void cube(const oph_tensor *x, const oph_tensor *y_grad, const oph_tensor *result) {
    for (int64_t i = 0; i < oph_count(x); i++) {
        const float square = oph_f32(x)[i] * oph_f32(x)[i];
        oph_f32(result)[i] = square * (y_grad ? 3 * oph_f32(y_grad)[i] : oph_f32(x)[i]);
    }
}

static oph_code cube_on_cpu(oph_call *call) {
    cube(oph_input(call, 0), call->input_count > 1 ? oph_input(call, 1) : NULL,
         oph_output(call, 0));
    return OPH_OK;
}

static void cube_later(const struct mock_work *work) {
    const oph_tensor *tensors = work->tensors;
    const bool is_gradient = tensors[2].dtype;
    cube(tensors, is_gradient ? &tensors[1] : NULL, &tensors[1 + is_gradient]);
}

static oph_code cube_on_device(oph_call *call) {
    return mock_launch(call, cube_later, 0, NULL, NULL);
}

#define OP(...) (&(const oph_op){sizeof(oph_op), __VA_ARGS__})
#define KERNEL(name)                                                                               \
    (&(const oph_kernel){sizeof(oph_kernel), name, .device = "mock", .compute = cube_on_device})

static const oph_op *const ops[] = {
    OP("Counts() -> (counts: int64[8])", .compute = read_counts, .flags = OPH_OP_EFFECT),
    OP("LimitAllocations(count: int64[]) -> ()", .compute = limit_allocations,
       .flags = OPH_OP_EFFECT),
    OP("LogFirst(x: float32[*S]) -> (y: float32[*S])", .compute = log_first,
       .flags = OPH_OP_EFFECT | OPH_OP_ALIASES_INPUT),
    OP("Cube(x: float32[*S]) -> (y: float32[*S])", .compute = cube_on_cpu, .gradient = "CubeGrad"),
    OP("CubeGrad(x: float32[*S], y_grad: float32[*S]) -> (x_grad: float32[*S])",
       .compute = cube_on_cpu),
    NULL,
};

enum { MOST_KERNELS = 256 };
static const oph_kernel *kernels[MOST_KERNELS] = {KERNEL("Cube"), KERNEL("CubeGrad")};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_device *const devices[] = {&mock_device, NULL};
    static const oph_plugin plugin = {sizeof plugin, "counted", ops, .kernels = kernels,
                                      .devices = devices};
    (void)api;
    for (int i = 0; device_kernels[i] && 2 + i < MOST_KERNELS - 1; i++)
        kernels[2 + i] = device_kernels[i];
    return &plugin;
}
