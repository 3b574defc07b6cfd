/* Opening, draining and closing a thread's queues. */
#include "session/queue.h"

#include <assert.h>

#include "session/flight.h"

oph_error *queue_find(struct thread_context *thread, struct device *device,
                      struct queue **out_queue) {
    struct queue *queue = thread->queues;
    while (queue && queue->device != device) queue = queue->next;
    if ((*out_queue = queue)) return NULL;
    NEED(queue = host_allocate(thread->workspace.budget->host, sizeof *queue));
    oph_error *error = device_create_stream(device, &queue->stream);
    if (error) {
        host_free(queue);
        return error;
    }
    queue->device = device;
    queue->next = thread->queues;
    *out_queue = thread->queues = queue;
    return NULL;
}

oph_error *queue_borrow(struct thread_context *thread, struct device *device,
                        struct queue **out_queue) {
    assert(!thread->queues);
    NEED(thread->queues = *out_queue =
             host_allocate(thread->workspace.budget->host, sizeof **out_queue));
    **out_queue = (struct queue){.device = device, .is_borrowed = true};
    return NULL;
}

oph_error *queue_drain(struct queue *queue) {
    if (!queue->is_busy) return NULL;
    queue->is_busy = false;
    return device_synchronize(queue->device, queue->stream);
}

oph_error *queue_drain_all(struct thread_context *thread) {
    if (thread->flight && thread->flight->is_captured)
        return flight_cannot_capture("waits for the device");
    oph_error *first = thread->device_error;
    thread->device_error = NULL;
    for (struct queue *queue = thread->queues; queue; queue = queue->next) {
        oph_error *error = queue_drain(queue);
        if (first)
            oph_error_release(error);
        else
            first = error;
    }
    return first;
}

void queue_trim_all(struct thread_context *thread) {
    for (struct queue *queue = thread->queues; queue; queue = queue->next) {
        assert(!queue->is_busy);
        buffer_free(&queue->scratch, thread->workspace.budget);
    }
}

void queue_close_all(struct thread_context *thread) {
    queue_trim_all(thread);
    for (struct queue *queue; (queue = thread->queues);) {
        thread->queues = queue->next;
        if (queue->has_event) device_destroy_event(queue->device, queue->event);
        if (!queue->is_borrowed) device_destroy_stream(queue->device, queue->stream);
        host_free(queue);
    }
}

oph_error *queue_outlast(struct thread_context *thread, struct owner *owner) {
    if (!thread->flight) return queue_drain_all(thread);
    if (arena_retain(&thread->flight->kept, owner)) return NULL;
    /* A graph's work cannot be waited for, so the thing must stay for good. */
    if (thread->flight->is_captured) owner_retain(owner);
    oph_error_release(queue_drain_all(thread));
    return error_no_memory();
}

oph_error *queue_renew_buffer(struct thread_context *thread, struct device *device,
                              struct buffer *buffer, size_t capacity) {
    oph_error *error = buffer->storage ? queue_outlast(thread, &buffer->storage->owner) : NULL;
    buffer_free(buffer, thread->workspace.budget);
    TRY(error);
    struct storage *storage = NULL;
    TRY(device_allocate(device, capacity, &storage));
    return buffer_adopt(buffer, thread->workspace.budget, storage, capacity);
}

oph_error *queue_scratch(struct thread_context *thread, struct queue *queue, size_t bytes,
                         void **out_memory) {
    if (bytes > SIZE_MAX / 2) return error_no_memory_for(bytes);
    if (!queue->scratch.storage || queue->scratch.capacity < bytes)
        TRY(queue_renew_buffer(thread, queue->device, &queue->scratch, bytes));
    *out_memory = queue->scratch.storage->data;
    return NULL;
}
