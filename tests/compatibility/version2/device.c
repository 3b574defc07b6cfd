/* Release 1.0's device with the callbacks that 1.1 added. It is a plugin of its own, since one with
 * a device cannot be isolated. Only heap:0 can be used. */
#include "../version1/device.c" /* NOLINT(bugprone-suspicious-include) */
#include "stream.h"

static oph_code check(oph_call *call) {
    return call->device_index ? oph_fail(call, OPH_UNSUPPORTED, "it is too old") : OPH_OK;
}

static oph_code query_event(oph_call *call, void *event, int64_t *out_reached) {
    REACHED(call);
    *out_reached = event != NULL;
    return OPH_OK;
}

static oph_code find_capture(oph_call *call, void *stream, uint64_t *out_capture) {
    (void)call;
    *out_capture = ((const heap_stream *)stream)->capture;
    return OPH_OK;
}

static oph_code watch_capture(oph_call *call, void *stream, void (*ended)(void *), void *context) {
    (void)call;
    ((heap_stream *)stream)->ended = ended;
    ((heap_stream *)stream)->context = context;
    return OPH_OK;
}

static oph_code create_whole_stream(oph_call *call, void **out_stream) {
    heap_stream *stream = *out_stream = oph_allocate(call, sizeof *stream);
    if (!stream) return OPH_OUT_OF_MEMORY;
    *stream = (heap_stream){.device_index = call->device_index};
    return OPH_OK;
}

static const oph_device device = {
    .size = sizeof(oph_device),
    .name = "heap",
    .type = OPH_DEVICE_OTHER,
    .count = count_devices,
    .allocate = allocate,
    .free = free_memory,
    .create_stream = create_whole_stream,
    .destroy_stream = destroy_stream,
    .synchronize = synchronize,
    .copy = copy,
    .create_event = create_event,
    .destroy_event = destroy_event,
    .record_event = record_event,
    .wait_event = wait_event,
    .user_data = &device_count,
    .check = check,
    .query_event = query_event,
    .find_capture = find_capture,
    .watch_capture = watch_capture,
};

static oph_code negate(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    for (int64_t i = 0; i < oph_count(x); i++) oph_f32(oph_output(call, 0))[i] = -oph_f32(x)[i];
    return OPH_OK;
}

static const oph_op negate_op = {
    .size = sizeof(oph_op),
    .signature = "Negate(x: float32[N]) -> (y: float32[N])",
    .compute = negate,
};

static const oph_kernel negate_kernel = {
    .size = sizeof(oph_kernel),
    .op = "Negate",
    .device = "heap",
    .dtype = OPH_FLOAT32,
    .compute = negate,
};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_op *const ops[] = {&negate_op, NULL};
    static const oph_kernel *const kernels[] = {&negate_kernel, NULL};
    static const oph_device *const devices[] = {&device, NULL};
    static const oph_plugin plugin = {
        .size = sizeof(oph_plugin),
        .domain = "heap",
        .ops = ops,
        .kernels = kernels,
        .devices = devices,
        .flags = OPH_PLUGIN_UNLOADABLE,
    };
    (void)api;
    return &plugin;
}
