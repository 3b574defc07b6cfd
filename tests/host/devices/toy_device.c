/* The kind of device "toy". */
#include "toy_device.h"

#include <string.h>

static oph_code count_devices(oph_call *call, int64_t *out_count) {
    (void)call;
    *out_count = 2;
    return OPH_OK;
}

static oph_code allocate(oph_call *call, uint64_t bytes, void **out_memory) {
    return (*out_memory = oph_allocate(call, bytes)) ? OPH_OK : OPH_OUT_OF_MEMORY;
}

static oph_code create_token(oph_call *call, void **out_token) {
    return allocate(call, 1, out_token);
}

static oph_code synchronize(oph_call *call, void *stream) {
    (void)call, (void)stream;
    return OPH_OK;
}

static oph_code order(oph_call *call, void *event, void *stream) {
    (void)event;
    return synchronize(call, stream);
}

static oph_code copy(oph_call *call, void *stream, const oph_tensor *to, const oph_tensor *from) {
    memcpy(to->data, from->data, (size_t)oph_bytes(from));
    return synchronize(call, stream);
}

const oph_device toy_device = {
    .size = sizeof toy_device,
    .name = "toy",
    .type = TOY_DEVICE_TYPE,
    .count = count_devices,
    .allocate = allocate,
    .free = oph_free,
    .create_stream = create_token,
    .destroy_stream = oph_free,
    .synchronize = synchronize,
    .copy = copy,
    .create_event = create_token,
    .destroy_event = oph_free,
    .record_event = order,
    .wait_event = order,
};
