/* The loop of a job's thread, and its upcalls. */
#include "worker/program/job.h"

#include <string.h>

#include "base/float_mode.h"
#include "worker/program/callbacks.h"
#include "worker/program/crash.h"
#include "worker/program/plugins.h"
#include "worker/program/table.h"

/* The host orders the work of one job after another's, which ThreadSanitizer cannot see. These are
 * NULL without it. */
/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*) */
__attribute__((weak, visibility("default"))) void __tsan_acquire(void *address);
__attribute__((weak, visibility("default"))) void __tsan_release(void *address);
/* NOLINTEND(*-reserved-identifier,cert-dcl*) */
static char host_order;

void job_check(const struct job *job) {
    if (job->message.status)
        crash_with_cause(job->message.status == OPH_OUT_OF_MEMORY
                             ? "it ran out of memory"
                             : "its shared memory was overwritten");
}

static void hand_over(struct job *job) {
    job_check(job);
    if (__tsan_release) __tsan_release(&host_order);
    channel_send(&job->channel, job->message.at);
}

/* Leaves the message at the start of what the host wrote. */
static void receive(struct job *job) {
    enum channel_status status = CHANNEL_SILENT;
    while (status == CHANNEL_SILENT) status = channel_wait(&job->channel, -1, &job->message.end);
    if (__tsan_acquire) __tsan_acquire(&host_order);
    message_require(&job->message, status == CHANNEL_READY);
    job_check(job);
    job->message.at = job->start;
    job->start = job->message.end;
}

struct message *upcall_begin(struct job *job, enum upcall_kind kind) {
    pthread_mutex_lock(&job->lock);
    if (!job->is_active) crash_with_cause("a plugin used an oph_call after its callback returned");
    job->message.at = job->start;
    put_number(&job->message, kind);
    return &job->message;
}

void upcall_call(struct job *job) {
    hand_over(job);
    receive(job);
}

void upcall_end(struct job *job) {
    job_check(job);
    pthread_mutex_unlock(&job->lock);
}

struct message *job_reply(struct job *job, oph_code code) {
    struct message *message = upcall_begin(job, UPCALL_REPLY);
    job->is_active = false;
    put_number(message, code);
    put_number(message, job->was_refused);
    upcall_end(job);
    return message;
}

/* A callback computes in the mode of the thread that asked for it, whatever the last one left. */
static void take_float_mode(struct job *job) {
    struct float_mode mode;
    int64_t length = 0;
    const char *bytes = get_bytes(&job->message, &length);
    if (!message_require(&job->message, length == sizeof mode)) return;
    memcpy(&mode, bytes, sizeof mode);
    float_mode_set(mode);
}

static void serve_request(struct job *job) {
    static void (*const servers[REQUEST_KIND_COUNT])(struct job * job) = {
        [REQUEST_LOAD] = plugins_load,
        [REQUEST_UNLOAD] = plugins_unload,
        [REQUEST_MEASURE_PLUGIN] = plugins_measure,
        [REQUEST_INFER] = callbacks_infer,
        [REQUEST_CREATE] = callbacks_create,
        [REQUEST_DESTROY] = callbacks_destroy,
        [REQUEST_PREPARE] = callbacks_prepare,
        [REQUEST_FREE_PREPARED] = callbacks_free_prepared,
        [REQUEST_COMPUTE] = callbacks_compute,
        [REQUEST_DESTROY_RESOURCE] = callbacks_of_type,
        [REQUEST_DESCRIBE] = callbacks_of_type,
        [REQUEST_MEASURE] = callbacks_of_type,
        [REQUEST_SAVE] = callbacks_save,
        [REQUEST_RESTORE] = callbacks_restore,
    };
    uint64_t kind = (uint64_t)get_number(&job->message);
    message_require(&job->message, kind < REQUEST_KIND_COUNT);
    take_float_mode(job);
    job_check(job);
    job->kind = (enum request_kind)kind;
    job->call = (oph_call){.size = sizeof job->call, .api = &worker_api, .thread_count = 1};
    job->tally = NULL;
    job->was_refused = false;
    job->is_active = true;
    servers[kind](job);
}

static void report_thread_exit(void *unused) {
    (void)unused;
    crash_with_cause("a plugin ended the thread that called it");
}

void *job_serve(void *argument) {
    struct job *job = argument;
    crash_watch_thread(job->index);
    job->arena.host = job->budget.host = job->host;
    job->message = (struct message){.channel = &job->channel, .arena = &job->arena};
    pthread_cleanup_push(report_thread_exit, NULL);
    for (;;) {
        job->start = CHANNEL_START;
        receive(job);
        atomic_store_explicit(&job->channel.ours->begun_sequence, job->channel.received,
                              memory_order_relaxed);
        serve_request(job);
        hand_over(job);
        arena_free(&job->arena);
        scratch_reset(&job->scratch, &job->budget);
        channel_trim(&job->channel);
    }
    pthread_cleanup_pop(0);
    return NULL;
}
