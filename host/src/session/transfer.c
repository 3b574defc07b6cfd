/* Copying between devices. */
#include "session/transfer.h"

#include "op/prepared.h"
#include "session/control.h"
#include "session/flight.h"
#include "session/queue.h"

/* Makes the work that is queued on `later` from now on wait for all that is on `earlier`. */
static oph_error *order_queues(struct queue *earlier, struct queue *later) {
    if (!earlier->has_event) TRY(device_create_event(earlier->device, &earlier->event));
    earlier->has_event = earlier->is_busy = later->is_busy = true;
    TRY(device_record_event(earlier->device, earlier->event, earlier->stream));
    return device_wait_event(later->device, earlier->event, later->stream);
}

static oph_error *copy_directly(struct thread_context *thread, struct device *to,
                                const oph_tensor *target, struct device *from,
                                const oph_tensor *source) {
    struct queue *queue = NULL;
    struct queue *origin = NULL;
    if (thread->flight && thread->flight->is_captured && to != from)
        return flight_cannot_capture("copies between the host and the device");
    TRY(queue_find(thread, to ? to : from, &queue));
    if (to && from && to != from) TRY(queue_find(thread, from, &origin));
    queue->is_busy = true;
    if (origin) TRY(order_queues(origin, queue));
    TRY(device_copy(queue->device, queue->stream, target, source));
    /* The source's stream must not overwrite the buffer before the copy has read it. */
    if (origin) TRY(order_queues(queue, origin));
    return to ? NULL : queue_drain(queue);
}

/* A copy between two kinds of device goes through host memory. */
static oph_error *copy(struct thread_context *thread, struct device *to, const oph_tensor *target,
                       struct device *from, const oph_tensor *source) {
    if (!to || !from || to->kind == from->kind)
        return copy_directly(thread, to, target, from, source);
    struct buffer room = {0};
    TRY(buffer_replace(&room, thread->workspace.budget, (size_t)oph_bytes(source), 0));
    oph_tensor staged = *source;
    tensor_set_device(&staged, NULL);
    staged.data = room.storage->data;
    oph_error *error = copy_directly(thread, NULL, &staged, from, source);
    if (!error) error = copy_directly(thread, to, target, NULL, &staged);
    buffer_free(&room, thread->workspace.budget);
    return error;
}

oph_error *transfer_bytes(struct thread_context *thread, struct device *to, void *target,
                          struct device *from, const void *source, size_t bytes) {
    if (!bytes || (!to && !from)) {
        copy_bytes(target, source, bytes);
        return NULL;
    }
    const int64_t length = (int64_t)bytes;
    oph_tensor written = {.data = target, .rank = 1, .dtype = OPH_UINT8, .shape = &length};
    oph_tensor read = written;
    read.data = (void *)source;
    tensor_set_device(&written, to);
    tensor_set_device(&read, from);
    return copy(thread, to, &written, from, &read);
}

oph_error *transfer_copy_with_device(struct slot *slot, const struct slot *source) {
    const oph_tensor *tensor = &source->tensor;
    struct thread_context *thread = slot->frame->thread;
    TRY(slot_resize(slot, tensor->dtype, tensor->rank, tensor->shape));
    return copy(thread, slot_device(slot), &slot->tensor, slot_device(source), tensor);
}

/* With no flight, a replica changes only between runs, when nothing is queued. */
static oph_error *drop_replica(struct step *step) {
    struct thread_context *thread = step->frame->thread;
    oph_error *error =
        step->replica && thread->flight ? queue_outlast(thread, &step->replica->owner) : NULL;
    transfer_free(step);
    return error;
}

/* A constant, or a value of a parameter, is copied once for all the runners that need it. */
static oph_error *bind_replica(struct step *step, struct slot *to, oph_value *value) {
    TRY(device_value_on_host(value, &value));
    if (!to->planned->device) {
        slot_set_source(to, value);
        return slot_bind(to, &value->tensor);
    }
    if (!step->replica || step->replica->value != value) {
        TRY(drop_replica(step));
        TRY(prepared_acquire_replica(to->planned->device, value, &step->replica,
                                     &step->has_copied));
    }
    return slot_bind(to, step->replica->blob);
}

static oph_error *transfer(struct step *step) {
    const struct slot *from = step_input(step, 0);
    const oph_tensor *source = &from->tensor;
    struct slot *to = step_output(step, 0);
    struct device *device = to->planned->device;
    step->has_copied = false;
    control_set_blank(to, from->is_blank);
    /* An input of the model may have been fed on this very device, or a parameter updated there. */
    if (tensor_is_on(source, device)) {
        TRY(drop_replica(step));
        slot_set_source(to, device ? NULL : from->source);
        return to->destination ? transfer_copy(to, from) : slot_bind(to, source);
    }
    if (!dtype_is_plain(source->dtype))
        return error_new(OPH_UNSUPPORTED, "\"%s\" is a %s, which cannot go to %s",
                         to->planned->variable->name, oph_dtype_name(source->dtype),
                         device_name(device));
    if (from->source && !to->destination) return bind_replica(step, to, from->source);
    if (step->frame->thread->flight) TRY(flight_check_copy(step->frame->thread->flight, step));
    step->has_copied = true;
    slot_set_source(to, NULL);
    return transfer_copy(to, from);
}

oph_code transfer_run(oph_call *base) {
    struct step *step = step_of(base);
    return call_fail(&step->call, transfer(step));
}

void transfer_free(struct step *step) {
    if (step->replica) owner_release(&step->replica->owner);
    step->replica = NULL;
}
