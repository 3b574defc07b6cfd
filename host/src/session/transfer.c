/* The step that copies a value between devices. */
#include "session/transfer.h"

#include "op/prepared.h"
#include "session/frame.h"
#include "session/queue.h"

/* Makes the work that is queued on `later` from now on wait for all that is on `earlier`. */
static oph_error *order_queues(struct queue *earlier, struct queue *later) {
    if (!earlier->has_event) TRY(device_create_event(earlier->device, &earlier->event));
    earlier->has_event = earlier->is_busy = later->is_busy = true;
    TRY(device_record_event(earlier->device, earlier->event, earlier->stream));
    return device_wait_event(later->device, earlier->event, later->stream);
}

static oph_error *copy(struct thread_context *thread, struct device *to, const oph_tensor *target,
                       struct device *from, const oph_tensor *source) {
    struct queue *queue = NULL;
    struct queue *origin = NULL;
    TRY(queue_find(thread, to ? to : from, &queue));
    if (to && from) TRY(queue_find(thread, from, &origin));
    queue->is_busy = true;
    if (origin) TRY(order_queues(origin, queue));
    TRY(device_copy(queue->device, queue->stream, target, source));
    /* The source's stream must not overwrite the buffer before the copy has read it. */
    if (origin) TRY(order_queues(queue, origin));
    return to ? NULL : queue_drain(queue);
}

/* A constant, or a value of a parameter, is uploaded once for all the runners that need it. */
static oph_error *bind_replica(struct step *step, struct slot *to, oph_value *value) {
    if (!step->replica || step->replica->value != value) {
        if (step->replica) owner_release(&step->replica->owner);
        step->replica = NULL;
        TRY(prepared_acquire_replica(to->planned->device, value, &step->replica,
                                     &step->has_copied));
    }
    return slot_bind(to, step->replica->blob);
}

static oph_error *transfer(struct step *step) {
    struct thread_context *thread = step->frame->thread;
    const struct slot *from = step_input(step, 0);
    const oph_tensor *source = &from->tensor;
    struct slot *to = step_output(step, 0);
    struct device *device = to->planned->device;
    step->has_copied = false;
    /* An input of the model may have been fed on this very device. */
    if (tensor_is_on(source, device)) {
        slot_set_source(to, from->source);
        return to->destination ? slot_copy(to, from) : slot_bind(to, source);
    }
    if (!dtype_is_plain(source->dtype))
        return error_new(OPH_UNSUPPORTED, "\"%s\" is a %s, which cannot go to %s",
                         to->planned->variable->name, oph_dtype_name(source->dtype),
                         device_name(device));
    if (from->source) return bind_replica(step, to, from->source);
    step->has_copied = true;
    slot_set_source(to, NULL);
    TRY(slot_resize(to, source->dtype, source->rank, source->shape));
    struct device *origin = thread_device_of(thread, source);
    if (!device || !origin || device->kind == origin->kind)
        return copy(thread, device, &to->tensor, origin, source);
    /* A copy between two kinds of device goes through host memory. */
    oph_tensor staged = *source;
    tensor_set_device(&staged, NULL);
    TRY(call_scratch(&step->call, from->bytes, &staged.data));
    TRY(copy(thread, NULL, &staged, origin, source));
    return copy(thread, device, &to->tensor, NULL, &staged);
}

oph_code transfer_run(oph_call *base) {
    struct step *step = step_of(base);
    return call_fail(&step->call, transfer(step));
}

void transfer_free(struct step *step) {
    if (step->replica) owner_release(&step->replica->owner);
}
