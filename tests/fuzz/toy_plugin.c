/* Ops and kernels for fuzzed models: one for each feature of the host that a model can lean on. */
#include <string.h>

#include "../host/devices/toy_device.h"
#include "model_harness.h"

void touch(const oph_tensor *tensor) {
    static volatile char last;
    for (int64_t i = 0; i < oph_bytes(tensor); i++) last = ((const char *)tensor->data)[i];
    for (int64_t i = 0; tensor->dtype == OPH_STRING && i < oph_count(tensor); i++)
        for (int64_t j = 0; j < oph_strings(tensor)[i].length; j++)
            last = oph_strings(tensor)[i].data[j];
    (void)last;
}

/* Reads every input, and gives zeros, or empty strings. */
static oph_code clear(oph_call *call) {
    for (int64_t i = 0; i < call->input_count; i++)
        if (oph_input(call, i)) touch(oph_input(call, i));
    for (int64_t i = 0; i < call->output_count; i++) {
        const oph_tensor *output = oph_output(call, i);
        if (output && output->dtype != OPH_STRING && oph_bytes(output))
            memset(output->data, 0, (size_t)oph_bytes(output));
    }
    return OPH_OK;
}

static oph_code keep_half(oph_call *call) {
    int64_t count = (oph_count(oph_input(call, 0)) + 1) / 2;
    return oph_allocate_output(call, 0, 1, &count) ? clear(call) : OPH_FAILED;
}

static oph_code make_resource(oph_call *call) {
    void *instance = oph_allocate(call, 1);
    return instance ? oph_output_resource(call, 0, instance) : OPH_OUT_OF_MEMORY;
}

static oph_code infer_shape(oph_call *call) {
    const oph_type *x = oph_input_type(call, 0);
    if (x->rank < 0) return OPH_OK;
    oph_code code = oph_set_output_shape(call, 0, 1, &(oph_dim){x->rank});
    return code ? code : oph_set_output_values(call, 0, x->rank, x->dims);
}

static oph_code give_shape(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    for (int32_t i = 0; i < x->rank; i++) oph_i64(oph_output(call, 0))[i] = x->shape[i];
    return OPH_OK;
}

/* The type of the attribute, and the shape that the last input holds. */
static oph_code infer_filled(oph_call *call) {
    oph_code code = oph_set_output_dtype(call, 0, call->attributes[0]->tensor->dtype);
    int64_t rank = 0;
    const oph_dim *dims = oph_input_values(call, call->input_count - 1, &rank);
    return code || !dims ? code : oph_set_output_shape(call, 0, (int32_t)rank, dims);
}

static oph_code fill(oph_call *call) {
    const oph_tensor *shape = oph_input(call, call->input_count - 1);
    if (oph_count(shape) > OPH_MAX_RANK) return oph_fail(call, OPH_LIMIT_EXCEEDED, "too deep");
    return oph_allocate_output(call, 0, (int32_t)oph_count(shape), oph_i64(shape)) ? clear(call)
                                                                                   : OPH_FAILED;
}

#define OP(text, ...)                                                                              \
    &(const oph_op) {                                                                              \
        .size = sizeof(oph_op), .signature = (text), __VA_ARGS__                                   \
    }

static const oph_op *const ops[] = {
    OP("Neg(x: T[*S]) -> (y: T[*S]) where T: number", .compute = clear, .gradient = "NegGrad"),
    OP("NegGrad(y_grad: T[*S], y: T[*S]) -> (x_grad: T[*S]) where T: number", .compute = clear),
    OP("Pair<k: int = 2, f?: floats, t?: tensor, p: path = \"\">(a: T[N], b?: T[N]) -> (y: T[N, "
       "k], z?: bool[]) where T: data",
       .compute = clear, .flags = OPH_OP_EFFECT),
    OP("All(xs: T...[*S]) -> (ys: T...[*S]) where T: data", .compute = clear,
       .gradient = "AllGrad"),
    OP("AllGrad(ys_grad: T...[*S]) -> (xs_grad: T...[*S]) where T: data", .compute = clear),
    OP("Half(x: T) -> (y: T[N]) where T: data", .compute = keep_half, .gradient = "HalfGrad"),
    OP("HalfGrad(y_grad: T, y: T, x: T[*S]) -> (x_grad: T[*S]) where T: data", .compute = clear),
    OP("Same(x: T[*S]) -> (y: T[*S])", .flags = OPH_OP_ALIASES_INPUT, .gradient = "SameGrad"),
    OP("SameGrad(y_grad: T[*S]) -> (x_grad: T[*S])", .flags = OPH_OP_ALIASES_INPUT),
    OP("AddGrad(c_grad: T[*S]) -> (a_grad?: T[*S], b_grad?: T[*S]) where T: number",
       .compute = clear),
    OP("New() -> (thing: resource<f.Thing>)", .compute = make_resource),
    OP("Use(thing: mut resource<f.Thing>) -> (y?: int64[])", .compute = clear),

    /* What the host puts gradients together with. */
    OP("Add(a: T[*S], b: T[*S]) -> (c: T[*S]) where T: number", .domain = "", .since = 21,
       .compute = clear, .gradient = "f.AddGrad"),
    OP("Shape(x: T) -> (shape: int64[R])", .domain = "", .compute = give_shape,
       .infer = infer_shape, .shape_only_inputs = 1),
    OP("ConstantOfShape<value: tensor>(shape: int64[R]) -> (y: T) where T: number | bool",
       .domain = "", .compute = fill, .infer = infer_filled),
    NULL,
};

#define KERNEL(name, function)                                                                     \
    &(const oph_kernel) {                                                                          \
        .size = sizeof(oph_kernel), .op = (name), .device = "toy", .compute = (function)           \
    }

static const oph_kernel *const kernels[] = {
    KERNEL("Neg", clear),
    KERNEL("NegGrad", clear),
    KERNEL("All", clear),
    KERNEL("Half", keep_half),
    KERNEL("Use", clear),
    KERNEL(".Add", clear),
    NULL,
};

oph_error *register_toy_plugin(oph_host *host) {
    static const oph_resource_type thing = {
        .size = sizeof thing, .name = "f.Thing", .destroy = oph_free};
    const oph_plugin plugin = {.size = sizeof plugin,
                               .domain = "f",
                               .ops = ops,
                               .kernels = kernels,
                               .resource_types = (const oph_resource_type *const[]){&thing, NULL},
                               .devices = (const oph_device *const[]){&toy_device, NULL}};
    return oph_host_register_plugin(host, "toy", &plugin, NULL);
}
