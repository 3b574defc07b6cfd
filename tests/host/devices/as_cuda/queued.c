/* Ops whose kernels on the mock devices each lean on one thing that the host must keep or order. */
#include <string.h>

#include "mock_device.h"

#define EACH(i, tensor) for (int64_t i = 0; (i) < oph_count(tensor); (i)++)

/* ---- Cube and its gradient, which need nothing ---- */

static void cube(const oph_tensor *x, const oph_tensor *y) {
    EACH(i, x) oph_f32(y)[i] = oph_f32(x)[i] * oph_f32(x)[i] * oph_f32(x)[i];
}

static oph_code cube_on_cpu(oph_call *call) {
    cube(oph_input(call, 0), oph_output(call, 0));
    return OPH_OK;
}

static void cube_later(const struct mock_work *work) {
    cube(work->tensors, work->tensors + 1);
}

static oph_code queue_cube(oph_call *call) {
    return mock_launch(call, cube_later, 0, NULL, NULL);
}

static void cube_grad_later(const struct mock_work *work) {
    const float *x = oph_f32(work->tensors), *y_grad = oph_f32(work->tensors + 1);
    EACH(i, work->tensors) oph_f32(work->tensors + 2)[i] = 3 * x[i] * x[i] * y_grad[i];
}

static oph_code queue_cube_grad(oph_call *call) {
    return mock_launch(call, cube_grad_later, 0, NULL, NULL);
}

/* ---- Scratch memory, which carries the values from one piece of work to the next ---- */

static void stow_later(const struct mock_work *work) {
    memcpy(work->tensors[2].data, work->tensors[0].data, (size_t)oph_bytes(work->tensors));
}

static void twice_later(const struct mock_work *work) {
    EACH(i, work->tensors) oph_f32(work->tensors + 1)[i] = 2 * oph_f32(work->tensors + 2)[i];
}

static oph_code queue_twice(oph_call *call) {
    oph_tensor scratch = *oph_output(call, 0);
    if (!(scratch.data = oph_device_scratch(call, (uint64_t)oph_bytes(&scratch))))
        return OPH_FAILED;
    const oph_code code = mock_launch(call, stow_later, 0, &scratch, NULL);
    return code ? code : mock_launch(call, twice_later, 0, &scratch, NULL);
}

/* ---- An input that the host reads ---- */

static void scale_later(const struct mock_work *work) {
    EACH(i, work->tensors)
    oph_f32(work->tensors + 2)[i] = (float)work->numbers[0] * oph_f32(work->tensors)[i];
}

static oph_code queue_scale(oph_call *call) {
    return mock_launch(call, scale_later, 2, NULL, (int64_t[4]){*oph_i64(oph_input(call, 1))});
}

/* ---- A resource, which is uploaded ---- */

static oph_code load_offset(oph_call *call) {
    float *offset = oph_allocate(call, sizeof *offset);
    if (offset) *offset = oph_float_attribute(call, 0);
    return offset ? oph_output_resource(call, 0, offset) : OPH_OUT_OF_MEMORY;
}

static oph_code change_nothing(oph_call *call) {
    (void)call;
    return OPH_OK;
}

static void shift_later(const struct mock_work *work) {
    EACH(i, work->tensors + 1)
    oph_f32(work->tensors + 2)[i] = oph_f32(work->tensors + 1)[i] + *oph_f32(work->tensors + 3);
}

static oph_code queue_shift(oph_call *call) {
    oph_tensor offset = *oph_output(call, 0);
    offset.rank = 0;
    offset.data = (void *)oph_upload(call, oph_input_handle(call, 0), oph_input_resource(call, 0),
                                     sizeof(float));
    return offset.data ? mock_launch(call, shift_later, 1, &offset, NULL) : OPH_FAILED;
}

/* ---- A state, which only the queued work changes ---- */

static oph_code create_total(oph_call *call, void **out_state) {
    float *total = *out_state = oph_allocate(call, sizeof *total);
    if (total) *total = 0;
    return total ? OPH_OK : OPH_OUT_OF_MEMORY;
}

static void tally_later(const struct mock_work *work) {
    float *total = NULL;
    memcpy(&total, work->numbers, sizeof total);
    EACH(i, work->tensors) oph_f32(work->tensors + 1)[i] = *total += oph_f32(work->tensors)[i];
}

static oph_code queue_tally(oph_call *call) {
    return mock_launch(call, tally_later, 0, NULL, (int64_t[4]){(intptr_t)call->state});
}

/* ---- A kernel whose library allocates for itself, as cuBLAS does ---- */

static oph_code queue_greedy(oph_call *call) {
    void *memory = NULL;
    const oph_code code = mock_device.allocate(call, MOCK_DEVICE_BYTES - (1 << 20), &memory);
    if (code) return code;
    mock_device.free(call, memory);
    return queue_cube(call);
}

#define OP(text, ...) (&(const oph_op){.size = sizeof(oph_op), .signature = text, __VA_ARGS__})
#define UNARY(name, ...) OP(name "(x: float32[*S]) -> (y: float32[*S])", __VA_ARGS__)
#define KERNEL(name, ...)                                                                          \
    (&(const oph_kernel){                                                                          \
        .size = sizeof(oph_kernel), .op = (name), .device = MOCK_KIND, .compute = __VA_ARGS__})

static const oph_op *const ops[] = {
    UNARY("Cube", .compute = cube_on_cpu, .gradient = "CubeGrad"),
    OP("CubeGrad(x: float32[*S], y_grad: float32[*S]) -> (x_grad: float32[*S])", .doc = ""),
    UNARY("CubeOnCpu", .compute = cube_on_cpu),
    UNARY("Greedy", .doc = ""),
    UNARY("Twice", .doc = ""),
    UNARY("Tally", .create = create_total, .destroy = oph_free),
    UNARY("Silu", .definition = "s = Sigmoid(x)  y = Mul(x, s)"),
    UNARY("RunningSum", .definition = "a = Constant<value = int64 {0}>()  y = CumSum(x, a)"),
    OP("Scale(x: float32[*S], factor: int64[1]) -> (y: float32[*S])", .doc = ""),
    OP("LoadOffset<value: float = 1, container: string = \"\", shared_name: string = \"\">()"
       " -> (handle: resource<Offset>)",
       .compute = load_offset),
    OP("Touch(handle: mut resource<Offset>) -> ()", .compute = change_nothing),
    OP("Shift(handle: resource<Offset>, x: float32[*S]) -> (y: float32[*S])", .doc = ""),
    NULL,
};

static const oph_kernel *const kernels[] = {
    KERNEL("Cube", queue_cube),     KERNEL("CubeGrad", queue_cube_grad),
    KERNEL("Greedy", queue_greedy), KERNEL("Twice", queue_twice),
    KERNEL("Tally", queue_tally),   KERNEL("Scale", queue_scale, .host_inputs = 2),
    KERNEL("Shift", queue_shift),   NULL,
};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_resource_type offset = {
        .size = sizeof offset, .name = "Offset", .version = 1, .destroy = oph_free};
    static const oph_resource_type *const types[] = {&offset, NULL};
    static const oph_plugin plugin = {.size = sizeof plugin,
                                      .domain = "queued",
                                      .ops = ops,
                                      .resource_types = types,
                                      .kernels = kernels};
    (void)api;
    return &plugin;
}
