/* A lane's streams and device memory. */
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

oph_error *queue_drain(struct queue *queue) {
    if (!queue->is_busy) return NULL;
    queue->is_busy = false;
    return device_synchronize(queue->device, queue->stream);
}

oph_error *lane_drain(struct lane *lane) {
    oph_error *first = lane->device_error;
    lane->device_error = NULL;
    for (struct queue *queue = lane->queues; queue; queue = queue->next) {
        oph_error *error = queue_drain(queue);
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
    if (bytes > SIZE_MAX / 2) return error_no_memory_for(bytes);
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
