/* Queues: a thread's stream on each device, and the device memory that its work uses. */
#ifndef OPHOST_SESSION_QUEUE_H
#define OPHOST_SESSION_QUEUE_H

#include "session/thread_context.h"

/* Buffers on a device are reused in the order of the stream, so only freeing one needs a wait. */
struct queue {
    struct queue *next;
    struct device *device;
    void *stream;
    void *event;
    bool has_event;
    bool is_busy;     /* something has been queued since the last wait */
    bool is_borrowed; /* the stream is the embedder's */
    struct buffer scratch;
};

/* Finds or opens the thread's queue on a device. */
MUST_USE oph_error *queue_find(struct thread_context *thread, struct device *device,
                               struct queue **out_queue);

/* Gives a thread that has no queue one on a device, whose `stream` the caller sets. */
MUST_USE oph_error *queue_borrow(struct thread_context *thread, struct device *device,
                                 struct queue **out_queue);

/* Comes before letting go of something that queued work may use. It waits for
 * that work, or else has the flight keep the thing. */
MUST_USE oph_error *queue_outlast(struct thread_context *thread, struct owner *owner);

/* Frees the buffer's memory on a device, and gives it new memory. A failure leaves it empty. */
MUST_USE oph_error *queue_renew_buffer(struct thread_context *thread, struct device *device,
                                       struct buffer *buffer, size_t capacity);

/* Device memory for one kernel. */
MUST_USE oph_error *queue_scratch(struct thread_context *thread, struct queue *queue, size_t bytes,
                                  void **out_memory);

/* Waits for what has been queued. */
MUST_USE oph_error *queue_drain(struct queue *queue);

/* Waits for every queue, also after one has failed, and gives the first error. */
MUST_USE oph_error *queue_drain_all(struct thread_context *thread);

/* For queues that have been drained: frees their scratch memory, or closes them. */
void queue_trim_all(struct thread_context *thread);
void queue_close_all(struct thread_context *thread);

#endif
