/* A runner's streams, and the steps that copy between devices. */
#ifndef OPHOST_SESSION_QUEUE_H
#define OPHOST_SESSION_QUEUE_H

#include "session/frame.h"

/* A lane's stream on one device. Buffers on a device are reused in the order of that stream, so
 * only freeing one needs a wait. */
struct queue {
    struct queue *next;
    struct device *device;
    void *stream;
    void *event;
    bool has_event;
    bool is_busy; /* something has been queued since the last wait */
    struct buffer scratch;
};

/* Finds or opens the lane's queue on a device. */
MUST_USE oph_error *queue_find(struct lane *lane, struct device *device, struct queue **out_queue);

/* Gives the buffer new memory on a device, and its old back. A failure leaves it empty. */
MUST_USE oph_error *queue_renew_buffer(struct lane *lane, struct device *device,
                                       struct buffer *buffer, size_t capacity);

/* Device memory for one kernel. */
MUST_USE oph_error *queue_scratch(struct lane *lane, struct queue *queue, size_t bytes,
                                  void **out_memory);

/* Waits for what has been queued. */
MUST_USE oph_error *queue_drain(struct queue *queue);

/* Waits for every queue, also after one has failed, and gives the first error. */
MUST_USE oph_error *lane_drain(struct lane *lane);

/* Frees the scratch memory of queues that have been drained, or closes them. */
void lane_trim_queues(struct lane *lane);
void lane_close_queues(struct lane *lane);

/* The device of the program that a tensor is on; NULL if it is on none of them. */
struct device *lane_device_of(const struct lane *lane, const oph_tensor *tensor);

/* The step that brings a value to the device of its output. */
oph_code transfer_run(oph_call *base);

#endif
