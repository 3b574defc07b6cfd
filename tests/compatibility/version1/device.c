/* The plugin's devices, heap:0 and heap:1. Their memory is the host's, and their work is done at
 * once. A stream or an event is the index of its device. */
#include <string.h>

#include "frozen.h"

static oph_code count_devices(oph_call *call, int64_t *out_count) {
    *out_count = *(const int64_t *)call->user_data;
    return OPH_OK;
}

static oph_code allocate(oph_call *call, uint64_t bytes, void **out_memory) {
    REACHED(call);
    return (*out_memory = oph_allocate(call, bytes)) ? OPH_OK : OPH_OUT_OF_MEMORY;
}

static void free_memory(oph_call *call, void *memory) {
    REACHED(call);
    oph_free(call, memory);
}

static oph_code create_index(oph_call *call, void **out_index) {
    int64_t *index = *out_index = oph_allocate(call, sizeof *index);
    if (!index) return OPH_OUT_OF_MEMORY;
    *index = call->device_index;
    return OPH_OK;
}

static oph_code create_stream(oph_call *call, void **out_stream) {
    REACHED(call);
    return create_index(call, out_stream);
}

static void destroy_stream(oph_call *call, void *stream) {
    REACHED(call);
    oph_free(call, stream);
}

static oph_code synchronize(oph_call *call, void *stream) {
    REACHED(call);
    return *(const int64_t *)stream == call->device_index ? OPH_OK : OPH_FAILED;
}

static oph_code copy(oph_call *call, void *stream, const oph_tensor *to, const oph_tensor *from) {
    REACHED(call);
    (void)stream;
    memcpy(to->data, from->data, (size_t)oph_bytes(from));
    return OPH_OK;
}

static oph_code create_event(oph_call *call, void **out_event) {
    REACHED(call);
    return create_index(call, out_event);
}

static void destroy_event(oph_call *call, void *event) {
    REACHED(call);
    oph_free(call, event);
}

static oph_code record_event(oph_call *call, void *event, void *stream) {
    REACHED(call);
    return *(const int64_t *)event == *(const int64_t *)stream ? OPH_OK : OPH_FAILED;
}

static oph_code wait_event(oph_call *call, void *event, void *stream) {
    REACHED(call);
    return event && stream ? OPH_OK : OPH_FAILED;
}

enum { SAVED = 77 };

static oph_code enter(oph_call *call, int64_t *out_saved) {
    REACHED(call);
    *out_saved = SAVED;
    return OPH_OK;
}

static oph_code leave(oph_call *call, int64_t saved) {
    REACHED(call);
    return saved == SAVED ? OPH_OK : OPH_FAILED;
}

static int64_t device_count = 2;

const oph_device heap_device = {
    .size = sizeof(oph_device),
    .name = "heap",
    .type = OPH_DEVICE_OTHER,
    .count = count_devices,
    .allocate = allocate,
    .free = free_memory,
    .create_stream = create_stream,
    .destroy_stream = destroy_stream,
    .synchronize = synchronize,
    .copy = copy,
    .create_event = create_event,
    .destroy_event = destroy_event,
    .record_event = record_event,
    .wait_event = wait_event,
    .enter = enter,
    .leave = leave,
    .user_data = &device_count,
};
