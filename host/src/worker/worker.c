/* Starting a worker's process again after each death, and what that process holds in the host. */
#include "worker/worker.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/sized.h"

enum {
    DEFAULT_GRACE_MICROSECONDS = 200000,
    /* From the next death in a row on, the delay starts at the first of these and doubles. */
    PROMPT_RESTARTS = 2,
    FIRST_DELAY_MILLISECONDS = 50,
    LONGEST_DELAY_MILLISECONDS = 5000,
    POLL_NANOSECONDS = 2000000,
};

oph_error *worker_read_options(struct arena *arena, const oph_worker_options *given,
                               oph_worker_options *out_options) {
    TRY(SIZED_READ(oph_worker_options, out_options, given));
    if (out_options->grace_microseconds < 0 || out_options->grace_microseconds > INT64_MAX / 2000)
        return error_new(OPH_INVALID_ARGUMENT, "the worker's grace period is out of range");
    if (!out_options->grace_microseconds)
        out_options->grace_microseconds = DEFAULT_GRACE_MICROSECONDS;
    if (!out_options->save_crashes) return NULL;
    char folder[PATH_MAX];
    if (!realpath(text_add(TEXT(PATH_MAX), "%s/.", out_options->save_crashes), folder) ||
        !*out_options->save_crashes)
        return error_from_errno(*out_options->save_crashes ? errno : ENOENT,
                                "cannot save failing calls in \"%s\"", out_options->save_crashes);
    NEED(out_options->save_crashes = arena_string(arena, folder));
    return NULL;
}

static void release_all(oph_resource **resources, size_t count) {
    for (size_t i = 0; i < count; i++) (void)!resource_release_for_plugin(resources[i]);
    host_free(resources);
}

static void destroy(struct owner *owner) {
    struct worker *worker = CONTAINER_OF(owner, struct worker, owner);
    if (worker->process) owner_release(&worker->process->owner);
    release_all(worker->retained, worker->retained_count);
    lock_destroy(&worker->lock);
    arena_free(&worker->arena);
    host_free(worker);
}

oph_error *worker_create(oph_host *host, const char *name, const oph_worker_options *options,
                         struct worker **out_worker) {
    static _Atomic int64_t created_count;
    struct worker *worker = host_allocate(host, sizeof *worker);
    NEED(worker);
    owner_init(&worker->owner, destroy);
    worker->arena.host = host;
    worker->id = ++created_count;
    lock_init(&worker->lock);
    oph_error *error = worker_read_options(&worker->arena, options, &worker->options);
    if (!error && !(worker->name = arena_string(&worker->arena, name))) error = error_no_memory();
    if (error)
        owner_release(&worker->owner);
    else
        *out_worker = worker;
    return error;
}

/* ---- Deaths and restarts ---- */

static int64_t delay_after(int64_t failure_count) {
    if (failure_count <= PROMPT_RESTARTS) return 0;
    int64_t milliseconds = FIRST_DELAY_MILLISECONDS;
    for (int64_t i = PROMPT_RESTARTS + 1;
         i < failure_count && milliseconds < LONGEST_DELAY_MILLISECONDS; i++)
        milliseconds *= 2;
    return milliseconds < LONGEST_DELAY_MILLISECONDS ? milliseconds : LONGEST_DELAY_MILLISECONDS;
}

void worker_retire(struct worker *worker, struct process *process) {
    const struct death *death = &process->death;
    lock_acquire(&worker->lock);
    if (worker->process != process) {
        lock_release(&worker->lock);
        return;
    }
    worker->process = NULL;
    worker->failure_count = death->was_after_success ? 1 : worker->failure_count + 1;
    int64_t delay = delay_after(worker->failure_count);
    worker->restart_time = clock_precise() + delay * 1000000;
    memcpy(worker->last_death, death->cause, sizeof worker->last_death);
    oph_resource **retained = worker->retained;
    size_t retained_count = worker->retained_count;
    worker->retained = NULL;
    worker->retained_count = worker->retained_capacity = 0;
    lock_release(&worker->lock);

    host_log(worker->arena.host, death->is_from_fork ? OPH_LOG_DEBUG : OPH_LOG_ERROR,
             "the worker of %s %s%s%s%s", worker->name, death->cause, *death->backtrace ? "; " : "",
             death->backtrace,
             delay ? text_add(TEXT(64), "; it starts again in %d ms", (int)delay) : "");
    release_all(retained, retained_count);
    owner_release(&process->owner);
}

struct process *worker_acquire_running(struct worker *worker) {
    lock_acquire(&worker->lock);
    struct process *process = worker->process;
    if (process) owner_retain(&process->owner);
    lock_release(&worker->lock);
    if (!process || !process->is_dead) return process;
    worker_retire(worker, process);
    owner_release(&process->owner);
    return NULL;
}

/* Leaves `*out_process` NULL while the delay lasts. */
static oph_error *try_start(struct worker *worker, struct process **out_process) {
    oph_error *error = NULL;
    lock_acquire(&worker->lock);
    if (!worker->process && clock_precise() >= worker->restart_time) {
        error = process_start(worker->arena.host, worker->name, worker->options.memory_limit,
                              worker->start_count + 1, &worker->process);
        worker->start_count += !error;
    }
    if ((*out_process = worker->process)) owner_retain(&worker->process->owner);
    lock_release(&worker->lock);
    return error;
}

oph_error *worker_acquire(struct worker *worker, struct stop *stop, struct process **out_process) {
    while (!(*out_process = worker_acquire_running(worker))) {
        TRY(try_start(worker, out_process));
        if (*out_process) break;
        oph_code code = stop ? stop_check(stop) : OPH_OK;
        if (code)
            return error_prefix(stop_error(stop, code),
                                "the worker of %s has died again and again, and while it waited to "
                                "start, ",
                                worker->name);
        nanosleep(&(struct timespec){.tv_nsec = POLL_NANOSECONDS}, NULL);
    }
    return NULL;
}

void worker_forget_failures(struct worker *worker) {
    lock_acquire(&worker->lock);
    worker->failure_count = worker->restart_time = 0;
    lock_release(&worker->lock);
}

oph_error *worker_lost(struct worker *worker, const char *what, const char *advice) {
    char cause[sizeof worker->last_death];
    lock_acquire(&worker->lock);
    memcpy(cause, worker->last_death, sizeof cause);
    lock_release(&worker->lock);
    return error_new(OPH_STATE_LOST, "%s was lost when the worker died (the last one of %s %s); %s",
                     what, worker->name, cause, advice);
}

oph_worker_info worker_poll(struct worker *worker) {
    struct process *process = worker_acquire_running(worker);
    bool is_running = process && !process_has_died(process);
    if (process && !is_running) worker_retire(worker, process);
    lock_acquire(&worker->lock);
    int64_t delay = is_running ? 0 : (worker->restart_time - clock_precise()) / 1000;
    const oph_worker_info info = {.size = sizeof info,
                                  .process_id = is_running ? process->id : 0,
                                  .restart_count = worker->start_count - 1,
                                  .delay_microseconds = delay > 0 ? delay : 0,
                                  .id = worker->id,
                                  .name = worker->name};
    lock_release(&worker->lock);
    if (process) owner_release(&process->owner);
    return info;
}

void worker_describe(struct worker *worker, oph_worker_info *out_info) {
    *out_info = worker_poll(worker);
    struct process *process = worker_acquire_running(worker);
    if (!process) return;
    out_info->resident_bytes = process_resident_bytes(process);
    owner_release(&process->owner);
}

/* ---- The references that plugins hold ---- */

/* With the lock held: where the first reference to that id is, or would go. */
static size_t position_of(const struct worker *worker, int64_t id) {
    size_t low = 0;
    for (size_t high = worker->retained_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (worker->retained[middle]->id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* With the lock held. */
static oph_resource **find(const struct worker *worker, const struct process *process, int64_t id) {
    size_t at = position_of(worker, id);
    return worker->process == process && at < worker->retained_count &&
                   worker->retained[at]->id == id
               ? &worker->retained[at]
               : NULL;
}

/* With the lock held. */
static oph_error *insert(struct worker *worker, oph_resource *resource) {
    size_t count = worker->retained_count;
    if (count == worker->retained_capacity) {
        size_t capacity = 2 * count + 8;
        oph_resource **grown = host_allocate(worker->arena.host, capacity * sizeof resource);
        NEED(grown);
        if (count) memcpy(grown, worker->retained, count * sizeof resource);
        host_free(worker->retained);
        worker->retained = grown;
        worker->retained_capacity = capacity;
    }
    size_t at = position_of(worker, resource->id + 1);
    memmove(&worker->retained[at + 1], &worker->retained[at], (count - at) * sizeof resource);
    worker->retained[at] = resource;
    worker->retained_count++;
    return NULL;
}

oph_error *worker_retain(struct worker *worker, const struct process *process,
                         oph_resource *resource, const char *plugin) {
    resource_retain_for_plugin(resource, plugin);
    lock_acquire(&worker->lock);
    bool is_current = worker->process == process;
    oph_error *error = is_current ? insert(worker, resource) : NULL;
    lock_release(&worker->lock);
    if (error || !is_current) (void)!resource_release_for_plugin(resource);
    return error;
}

bool worker_release(struct worker *worker, const struct process *process, int64_t id) {
    lock_acquire(&worker->lock);
    oph_resource **entry = find(worker, process, id);
    oph_resource *resource = entry ? *entry : NULL;
    if (entry) {
        const size_t after = --worker->retained_count - (size_t)(entry - worker->retained);
        memmove(entry, entry + 1, after * sizeof resource);
    }
    lock_release(&worker->lock);
    return resource && resource_release_for_plugin(resource);
}

oph_resource *worker_find_retained(struct worker *worker, const struct process *process,
                                   int64_t id) {
    lock_acquire(&worker->lock);
    oph_resource **entry = find(worker, process, id);
    oph_resource *resource = entry ? *entry : NULL;
    if (resource) resource_retain(resource, HOLDER_RUN);
    lock_release(&worker->lock);
    return resource;
}
