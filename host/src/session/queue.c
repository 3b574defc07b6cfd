/* Streams, and copies between devices. */
#include "session/queue.h"

oph_error *queue_find(struct lane *lane, struct device *device, struct queue **out_queue) {
    struct queue *queue = lane->queues;
    while (queue && queue->device != device) queue = queue->next;
    if ((*out_queue = queue)) return NULL;
    NEED(queue = host_allocate(lane->workspace.budget->host, sizeof *queue));
    oph_error *error = device_create_stream(device, &queue->stream);
    if (error) {
        host_free(queue);
        return error;
    }
    queue->device = device;
    queue->next = lane->queues;
    *out_queue = lane->queues = queue;
    return NULL;
}

static oph_error *drain(struct queue *queue) {
    if (!queue->is_busy) return NULL;
    queue->is_busy = false;
    return device_synchronize(queue->device, queue->stream);
}

oph_error *lane_drain(struct lane *lane) {
    oph_error *first = lane->device_error;
    lane->device_error = NULL;
    for (struct queue *queue = lane->queues; queue; queue = queue->next) {
        oph_error *error = drain(queue);
        if (first)
            oph_error_release(error);
        else
            first = error;
    }
    return first;
}

void lane_trim_queues(struct lane *lane) {
    for (struct queue *queue = lane->queues; queue; queue = queue->next)
        buffer_free(&queue->scratch, lane->workspace.budget);
}

void lane_close_queues(struct lane *lane) {
    lane_trim_queues(lane);
    for (struct queue *queue; (queue = lane->queues);) {
        lane->queues = queue->next;
        if (queue->has_event) device_destroy_event(queue->device, queue->event);
        device_destroy_stream(queue->device, queue->stream);
        host_free(queue);
    }
}

oph_error *queue_renew_buffer(struct lane *lane, struct device *device, struct buffer *buffer,
                              size_t capacity) {
    oph_error *error = buffer->storage ? lane_drain(lane) : NULL;
    buffer_free(buffer, lane->workspace.budget);
    TRY(error);
    struct storage *storage = NULL;
    TRY(device_allocate(device, capacity, &storage));
    return buffer_adopt(buffer, lane->workspace.budget, storage, capacity);
}

oph_error *queue_scratch(struct lane *lane, struct queue *queue, size_t bytes, void **out_memory) {
    if (bytes > SIZE_MAX / 2)
        return error_new(OPH_OUT_OF_MEMORY, "out of memory for %zu bytes", bytes);
    if (!queue->scratch.storage || queue->scratch.capacity < bytes)
        TRY(queue_renew_buffer(lane, queue->device, &queue->scratch, bytes));
    *out_memory = queue->scratch.storage->data;
    return NULL;
}

struct device *lane_device_of(const struct lane *lane, const oph_tensor *tensor) {
    for (int64_t i = 0; i < lane->program->devices.count; i++)
        if (tensor_is_on(tensor, lane->program->devices.items[i]))
            return lane->program->devices.items[i];
    return NULL;
}

/* ---- Copies ---- */

/* Makes what `later` is given from now on wait for what `earlier` has been given so far. */
static oph_error *order(struct queue *earlier, struct queue *later) {
    if (!earlier->has_event) TRY(device_create_event(earlier->device, &earlier->event));
    earlier->has_event = earlier->is_busy = later->is_busy = true;
    TRY(device_record_event(earlier->device, earlier->event, earlier->stream));
    return device_wait_event(later->device, earlier->event, later->stream);
}

static oph_error *copy(struct lane *lane, struct device *to, const oph_tensor *target,
                       struct device *from, const oph_tensor *source) {
    struct queue *queue = NULL;
    struct queue *origin = NULL;
    TRY(queue_find(lane, to ? to : from, &queue));
    if (to && from) TRY(queue_find(lane, from, &origin));
    queue->is_busy = true;
    if (origin) TRY(order(origin, queue));
    TRY(device_copy(queue->device, queue->stream, target, source));
    /* The source's buffer may be the very next thing that its own stream writes to. */
    if (origin) TRY(order(queue, origin));
    return to ? NULL : drain(queue);
}

/* A constant, or a value of a parameter, is uploaded once for all the runners that need it. */
static oph_error *show_replica(struct step *step, struct slot *to, oph_value *value) {
    if (!step->replica || step->replica->value != value) {
        if (step->replica) owner_release(&step->replica->owner);
        step->replica = NULL;
        TRY(prepared_acquire_replica(to->planned->device, value, &step->replica,
                                     &step->has_copied));
    }
    return slot_bind(to, step->replica->blob);
}

static oph_error *transfer(struct step *step) {
    struct lane *lane = step->frame->lane;
    const struct slot *from = step_input(step, 0);
    const oph_tensor *source = &from->tensor;
    struct slot *to = step_output(step, 0);
    struct device *device = to->planned->device;
    step->has_copied = false;
    /* An input of the model may have been fed on this very device. */
    if (tensor_is_on(source, device)) {
        slot_set_source(to, from->source);
        return to->destination ? slot_assign(to, from) : slot_bind(to, source);
    }
    if (!dtype_is_plain(source->dtype))
        return error_new(OPH_UNSUPPORTED, "\"%s\" is a %s, which cannot go to %s",
                         to->planned->variable->name, oph_dtype_name(source->dtype),
                         device_name(device));
    if (from->source) return show_replica(step, to, from->source);
    step->has_copied = true;
    slot_set_source(to, NULL);
    TRY(slot_resize(to, source->dtype, source->rank, source->shape));
    struct device *origin = lane_device_of(lane, source);
    if (!device || !origin || device->kind == origin->kind)
        return copy(lane, device, &to->tensor, origin, source);
    /* Two kinds of device know only the host in common. */
    oph_tensor staged = *source;
    tensor_set_device(&staged, NULL);
    TRY(call_scratch(&step->call, from->bytes, &staged.data));
    TRY(copy(lane, NULL, &staged, origin, source));
    return copy(lane, device, &to->tensor, NULL, &staged);
}

oph_code transfer_run(oph_call *base) {
    struct step *step = step_of(base);
    return call_fail(&step->call, transfer(step));
}
