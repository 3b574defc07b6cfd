/* A request: one callback of an isolated plugin, run in the current process of its worker. What the
 * callback needs, but an earlier process took with it, is made there again first. */
#ifndef OPHOST_WORKER_REQUEST_H
#define OPHOST_WORKER_REQUEST_H

#include "op/call.h"
#include "worker/worker.h"

/* An object in one process of a worker: a plugin, a state, a prepared input or an instance. It
 * starts zeroed. */
struct remote {
    _Atomic int64_t process_number;
    _Atomic int64_t token;
    _Atomic int64_t change_count; /* of the calls that may have changed it */
    _Atomic int64_t making_in;    /* the number of the process in which a thread is making it */
};

struct request {
    struct worker *worker;
    struct call *call;  /* the host's frame; NULL for what no callback of the host's asks for */
    const char *name;   /* of what is running, such as the op */
    const char *plugin; /* the file's name */
    bool has_worked;    /* a death now would not be part of a loop of crashes */

    struct process *process;
    struct arena arena;
    LIST(oph_resource *) handles; /* that the worker was given, which the request holds */
    LIST(struct remote *) changed;
    bool was_not_begun; /* the process died before it saw this request */
    bool caused_death;
};

typedef oph_error *request_body(struct request *request, void *context);

/* Runs `body` with a process, and again with a new one if that died before it had seen anything. */
MUST_USE oph_error *request_run(struct request *request, request_body *body, void *context);

/* For callbacks that cannot fail: runs `body` only if `remote` is in a live process, and says
 * whether it succeeded. */
bool request_run_if_alive(struct request *request, const struct remote *remote, request_body *body,
                          void *context);

/* Ends a callback of the host's with the outcome of its request. */
oph_code request_finish(struct request *request, oph_error *error, oph_code code);

static inline struct stop *request_stop(const struct request *request) {
    return request->call ? request->call->workspace->stop : NULL;
}

static inline bool remote_is_in(const struct remote *remote, const struct process *process) {
    return remote->process_number == process->number;
}

/* Whether the object is in no process that is known to live. */
bool remote_is_gone(const struct remote *remote, struct worker *worker);

/* Notes that the object is now `token` in the request's process. */
void remote_set(const struct request *request, struct remote *remote, int64_t token);

/* Has `make` call remote_set, unless the object is in the request's process. Of several threads,
 * one does so and the others wait. */
MUST_USE oph_error *remote_ensure(struct request *request, struct remote *remote,
                                  request_body *make, void *context);

/* Notes that the request may change the object, which can then never be made again. */
MUST_USE oph_error *remote_note_change(struct request *request, struct remote *remote);

/* Holds a resource until the request ends, and lets the worker name it meanwhile. */
MUST_USE oph_error *request_hold(struct request *request, oph_resource *resource);

/* The resource of an id that the worker sent, which the request then holds; or NULL if it has no
 * business with such a one. */
MUST_USE oph_error *request_find_handle(struct request *request, int64_t id,
                                        oph_resource **out_resource);

#endif
