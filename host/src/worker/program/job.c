/* The loop of a job's thread, and its upcalls. */
#include "worker/program/job.h"

#include "base/float_mode.h"
#include "worker/program/callbacks.h"
#include "worker/program/crash.h"
#include "worker/program/plugins.h"
#include "worker/program/table.h"

void job_check(const struct job *job) {
    if (job->message.status)
        crash_with_cause(job->message.status == OPH_OUT_OF_MEMORY
                             ? "it ran out of memory"
                             : "its shared memory was overwritten");
}

/* Leaves the message at the start of what the host wrote. */
static void receive(struct job *job) {
    enum channel_status status = CHANNEL_SILENT;
    while (status == CHANNEL_SILENT) status = channel_wait(&job->channel, -1, &job->message.end);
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
    job_check(job);
    channel_send(&job->channel, job->message.at);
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

static void serve_request(struct job *job) {
    static void (*const servers[REQUEST_KIND_COUNT])(struct job * job) = {
        [REQUEST_LOAD] = plugins_load,
        [REQUEST_UNLOAD] = plugins_unload,
        [REQUEST_INFER] = callbacks_infer,
        [REQUEST_CREATE] = callbacks_create,
        [REQUEST_DESTROY] = callbacks_destroy,
        [REQUEST_PREPARE] = callbacks_prepare,
        [REQUEST_FREE_PREPARED] = callbacks_free_prepared,
        [REQUEST_COMPUTE] = callbacks_compute,
        [REQUEST_DESTROY_RESOURCE] = callbacks_of_type,
        [REQUEST_DESCRIBE] = callbacks_of_type,
        [REQUEST_MEASURE] = callbacks_of_type,
    };
    uint64_t kind = (uint64_t)get_number(&job->message);
    message_require(&job->message, kind < REQUEST_KIND_COUNT);
    job_check(job);
    job->kind = (enum request_kind)kind;
    job->call = (oph_call){.size = sizeof job->call, .api = &worker_api, .thread_count = 1};
    job->was_refused = false;
    job->is_active = true;
    servers[kind](job);
    job_check(job);
}

static void report_thread_exit(void *unused) {
    (void)unused;
    crash_with_cause("a plugin ended the thread that called it");
}

void *job_serve(void *argument) {
    struct job *job = argument;
    struct float_mode mode = float_mode_get();
    crash_watch_thread(job->index);
    job->arena.host = job->budget.host = job->host;
    job->message = (struct message){.channel = &job->channel, .arena = &job->arena};
    pthread_cleanup_push(report_thread_exit, NULL);
    for (;;) {
        job->start = CHANNEL_START;
        receive(job);
        atomic_store_explicit(&job->channel.ours->note, job->channel.received,
                              memory_order_relaxed);
        serve_request(job);
        channel_send(&job->channel, job->message.at);
        float_mode_set(mode);
        arena_free(&job->arena);
        scratch_reset(&job->scratch, &job->budget);
        channel_trim(&job->channel);
    }
    pthread_cleanup_pop(0);
    return NULL;
}
