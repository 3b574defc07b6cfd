/* Ops with kernels for the mock device. One of them forgets the tail of a long tensor, one takes
 * a type that its op does not, and one is for a kind of device that no plugin serves. */
#include "../../host/devices/mock_device.h"

static void negate(const oph_tensor *x, const oph_tensor *y, int64_t count) {
    for (int64_t i = 0; i < count; i++) oph_f32(y)[i] = -oph_f32(x)[i];
}

static oph_code on_cpu(oph_call *call) {
    negate(oph_input(call, 0), oph_output(call, 0), oph_count(oph_input(call, 0)));
    return OPH_OK;
}

static void negate_later(const struct mock_work *work) {
    const int64_t count = oph_count(work->tensors), most = work->numbers[0];
    negate(&work->tensors[0], &work->tensors[1], count < most ? count : most);
}

static oph_code right(oph_call *call) {
    return mock_launch(call, negate_later, 0, NULL, (const int64_t[4]){INT64_MAX});
}

static oph_code wrong(oph_call *call) {
    return mock_launch(call, negate_later, 0, NULL, (const int64_t[4]){1024});
}

#define OP(name)                                                                                   \
    (&(const oph_op){sizeof(oph_op), name "(x: float32[*S]) -> (y: float32[*S])",                  \
                     .compute = on_cpu})
#define KERNEL(name, kind, type, function)                                                         \
    (&(const oph_kernel){sizeof(oph_kernel), name, 0, kind, type, .compute = (function)})

static const oph_op *const ops[] = {OP("Right"),     OP("Wrong"),   OP("OtherType"),
                                    OP("Elsewhere"), OP("OnlyCpu"), NULL};
static const oph_kernel *const kernels[] = {
    KERNEL("Right", "mock", OPH_FLOAT32, right),
    KERNEL("Wrong", "mock", OPH_FLOAT32, wrong),
    KERNEL("OtherType", "mock", OPH_INT32, right),
    KERNEL("Elsewhere", "absent", OPH_FLOAT32, right),
    NULL,
};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_device *const devices[] = {&mock_device, NULL};
    static const oph_plugin plugin = {sizeof plugin, "twin", ops, .kernels = kernels,
                                      .devices = devices};
    (void)api;
    return &plugin;
}
