/* A job: a thread of the worker that serves one channel, and the callback that it is running. */
#ifndef OPHOST_WORKER_PROGRAM_JOB_H
#define OPHOST_WORKER_PROGRAM_JOB_H

#include <pthread.h>

#include "resource/saved_state.h"
#include "worker/message.h"
#include "worker/protocol.h"

/* What the token of a resource points to. */
struct instance {
    void *pointer; /* the plugin's */
    int64_t id;    /* the host's */
};

/* A type or a tensor, with its own dimensions. */
struct argument_slot {
    bool is_present;
    bool was_inferred; /* of a kernel's output: it came with its shape and its memory */
    oph_type type;
    oph_tensor tensor;
    struct shape shape;
    int64_t handle;
};

struct job {
    oph_call call; /* first, so that the table finds the job */
    oph_host *host;
    struct channel channel;
    int32_t index;
    pthread_t thread;
    struct job *next;

    /* Of the request in progress. */
    enum request_kind kind;
    struct tally *tally; /* of the plugin whose callback it is */
    struct arena arena;
    struct budget budget;
    struct scratch scratch;
    struct argument_slot *inputs;
    struct argument_slot *outputs;
    void **blob;                 /* in `prepare` */
    struct state_writer *saving; /* in `save` */
    atomic_bool was_refused;     /* memory */

    /* Tasks on other threads may log, so the message is used under a lock. */
    pthread_mutex_t lock;
    bool is_active;
    struct message message;
    size_t start; /* of the next message */
};

/* The body of a job's thread. */
void *job_serve(void *job);

/* An upcall: begin it, write its arguments to the message, call it, read its results, and end it.
 * The worker dies if the host cannot be understood. */
struct message *upcall_begin(struct job *job, enum upcall_kind kind);
void upcall_call(struct job *job);
void upcall_end(struct job *job);

/* Starts the reply, once the callback has returned. */
struct message *job_reply(struct job *job, oph_code code);

/* Dies unless the request has been read whole. */
void job_check(const struct job *job);

/* A token is the address of its object. */
static inline int64_t token_of(const void *object) {
    return (int64_t)(intptr_t)object;
}
static inline void *object_of(int64_t token) {
    return (void *)(intptr_t)token; /* NOLINT(performance-no-int-to-ptr) */
}

static inline int64_t handle_id(int64_t handle) {
    return handle & 1 ? handle >> 1 : handle ? ((struct instance *)object_of(handle))->id : 0;
}

#endif
