/* A packed tensor is its rank and its sizes, each an int64, and where its elements are. Those
 * follow, unless they are on a device. The string never leaves the run that made it. */
#include "session/pack.h"

#include <assert.h>

#include "session/control.h"
#include "session/queue.h"

/* The device memory in which one step keeps what it packs, until its outermost loop starts again.
 */
struct store {
    LIST(struct buffer) buffers;
    int64_t current;
    size_t used; /* of the current one */
    uint64_t outer_controls;
};

struct header {
    struct device *device;
    char *on_device;
    int64_t rank;
    int64_t shape[OPH_MAX_RANK];
};

static size_t header_bytes(int64_t rank) {
    return offsetof(struct header, shape) + (size_t)rank * sizeof(int64_t);
}

/* Nothing is moved or freed, so growing needs no wait. */
static oph_error *take_room(struct step *step, struct device *device, size_t bytes,
                            char **out_room) {
    struct thread_context *thread = step->frame->thread;
    if (!step->control) TRY(control_create(step));
    struct control *control = step->control;
    if (!control->store) NEED(control->store = ARENA_NEW(&control->arena, struct store, 1));
    struct store *store = control->store;
    if (store->outer_controls != thread->outer_controls)
        *store = (struct store){store->buffers, .outer_controls = thread->outer_controls};
    for (;; store->current++, store->used = 0) {
        if (store->current == store->buffers.count)
            NEED(LIST_APPEND(&control->arena, &store->buffers, (struct buffer){0}));
        struct buffer *buffer = &store->buffers.items[store->current];
        size_t capacity = store->current ? buffer[-1].capacity : 0;
        if (!buffer->storage) TRY(queue_renew_buffer(thread, device, buffer, 2 * capacity + bytes));
        if (bytes > buffer->capacity - store->used) continue;
        *out_room = buffer->storage->data + store->used;
        store->used += bytes;
        return NULL;
    }
}

void pack_free(struct step *step) {
    struct store *store = step->control->store;
    for (int64_t i = 0; store && i < store->buffers.count; i++)
        buffer_free(&store->buffers.items[i], step->frame->thread->workspace.budget);
}

static oph_error *pack(struct step *step, const struct slot *input, struct slot *output) {
    struct thread_context *thread = step->frame->thread;
    const oph_tensor *tensor = &input->tensor;
    struct header header = {.device = slot_device(input), .rank = tensor->rank};
    for (int32_t i = 0; i < tensor->rank; i++) header.shape[i] = tensor->shape[i];
    size_t start = header_bytes(tensor->rank);
    size_t length = header.device ? start : start + input->bytes;
    void *bytes = NULL;
    TRY(slot_resize(output, OPH_STRING, 0, NULL));
    TRY(scratch_allocate(&output->strings, thread->workspace.budget, length, &bytes));
    if (header.device && input->bytes)
        TRY(take_room(step, header.device, input->bytes, &header.on_device));
    memcpy(bytes, &header, start);
    oph_strings(&output->tensor)[0] = (oph_string){bytes, (int64_t)length};
    return transfer_bytes(thread, header.device,
                          header.device ? header.on_device : (char *)bytes + start, header.device,
                          tensor->data, input->bytes);
}

static oph_error *unpack(const struct slot *input, struct slot *output) {
    oph_string packed = oph_strings(&input->tensor)[0];
    struct header header;
    assert((size_t)packed.length >= header_bytes(0));
    memcpy(&header, packed.data, header_bytes(0));
    size_t start = header_bytes(header.rank);
    memcpy(&header, packed.data, start);
    TRY(slot_resize(output, output->planned->variable->fact.type.dtype, (int32_t)header.rank,
                    header.shape));
    assert(header.device || (size_t)packed.length == start + output->bytes);
    return transfer_bytes(output->frame->thread, slot_device(output), output->tensor.data,
                          header.device, header.device ? header.on_device : packed.data + start,
                          output->bytes);
}

oph_code pack_run(oph_call *base) {
    struct step *step = step_of(base);
    return call_fail(&step->call, pack(step, step_input(step, 0), step_output(step, 0)));
}

oph_code unpack_run(oph_call *base) {
    struct step *step = step_of(base);
    return call_fail(&step->call, unpack(step_input(step, 0), step_output(step, 0)));
}
