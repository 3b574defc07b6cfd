/* Running a request, and making again what a dead process took with it. */
#include "worker/request.h"

#include <time.h>

enum { MOST_ATTEMPTS = 3, POLL_NANOSECONDS = 200000 };

static oph_error *attempt(struct request *request, request_body *body, void *context) {
    request->arena.host = request->worker->arena.host;
    request->was_not_begun = false;
    oph_error *error = body(request, context);
    for (int64_t i = 0; request->was_not_begun && i < request->changed.count; i++)
        request->changed.items[i]->change_count--;
    for (int64_t i = 0; i < request->handles.count; i++)
        resource_release(request->handles.items[i], HOLDER_RUN);
    request->handles = (__typeof__(request->handles)){0};
    request->changed = (__typeof__(request->changed)){0};
    arena_free(&request->arena);
    owner_release(&request->process->owner);
    request->process = NULL;
    return error;
}

oph_error *request_run(struct request *request, request_body *body, void *context) {
    for (int attempts = 1;; attempts++) {
        TRY(worker_acquire(request->worker, request_stop(request), &request->process));
        oph_error *error = attempt(request, body, context);
        if (!error || !request->was_not_begun || attempts == MOST_ATTEMPTS) return error;
        oph_error_release(error);
    }
}

bool request_run_if_alive(struct request *request, const struct remote *remote, request_body *body,
                          void *context) {
    if (!(request->process = worker_acquire_running(request->worker))) return false;
    if (!remote_is_in(remote, request->process)) {
        owner_release(&request->process->owner);
        return false;
    }
    /* Its only failures are a death, which has been logged, and want of memory. */
    oph_error *error = attempt(request, body, context);
    oph_error_release(error);
    return !error;
}

oph_code request_finish(struct request *request, oph_error *error, oph_code code) {
    if (!error) return code;
    /* This says more than any message that the plugin had given. */
    oph_error_release(call_error(request->call, OPH_FAILED));
    return call_fail(request->call, error);
}

/* ---- Remote objects ---- */

bool remote_is_gone(const struct remote *remote, struct worker *worker) {
    struct process *process = worker_acquire_running(worker);
    bool is_gone = !process || !remote_is_in(remote, process);
    if (process) owner_release(&process->owner);
    return is_gone;
}

/* A thread that is still busy with a dead process must not undo what one with a newer has set. */
void remote_set(const struct request *request, struct remote *remote, int64_t token) {
    lock_acquire(&request->worker->lock);
    if (remote->process_number <= request->process->number) {
        remote->token = token;
        remote->process_number = request->process->number;
    }
    lock_release(&request->worker->lock);
}

/* The callback that makes the object must not reach the outputs, the message or the refusals of the
 * one that needs it. */
static oph_error *make_in_own_frame(struct request *request, request_body *make, void *context) {
    struct call *outer = request->call;
    struct workspace *workspace = WORKSPACE(call_host(outer));
    workspace->stop = outer->workspace->stop;
    workspace->threads = outer->workspace->threads;
    workspace->scope = outer->workspace->scope;
    struct call call = call_for_library(outer->library, NULL, workspace);
    request->call = &call;
    oph_error *error = make(request, context);
    request->call = outer;
    workspace_free(workspace);
    return error;
}

oph_error *remote_ensure(struct request *request, struct remote *remote, request_body *make,
                         void *context) {
    int64_t number = request->process->number;
    /* If the process is dead, the next exchange says so. */
    while (!remote_is_in(remote, request->process) && !request->process->is_dead) {
        int64_t maker = remote->making_in;
        if (maker < number && atomic_compare_exchange_strong(&remote->making_in, &maker, number)) {
            oph_error *error = remote_is_in(remote, request->process)
                                   ? NULL
                                   : make_in_own_frame(request, make, context);
            atomic_compare_exchange_strong(&remote->making_in, &number, 0);
            return error;
        }
        struct stop *stop = request_stop(request);
        oph_code code = stop ? stop_check(stop) : OPH_OK;
        if (code) return stop_error(stop, code);
        nanosleep(&(struct timespec){.tv_nsec = POLL_NANOSECONDS}, NULL);
    }
    return NULL;
}

oph_error *remote_note_change(struct request *request, struct remote *remote) {
    NEED(LIST_APPEND(&request->arena, &request->changed, remote));
    remote->change_count++;
    return NULL;
}

/* ---- Handles ---- */

oph_error *request_hold(struct request *request, oph_resource *resource) {
    NEED(LIST_APPEND(&request->arena, &request->handles, resource));
    resource_retain(resource, HOLDER_RUN);
    return NULL;
}

oph_error *request_find_handle(struct request *request, int64_t id, oph_resource **out_resource) {
    for (int64_t i = 0; i < request->handles.count; i++)
        if ((*out_resource = request->handles.items[i])->id == id) return NULL;
    if (!(*out_resource = worker_find_retained(request->worker, request->process, id))) return NULL;
    oph_error *error = request_hold(request, *out_resource);
    resource_release(*out_resource, HOLDER_RUN);
    return error;
}
