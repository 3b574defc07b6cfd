/* A worker: a process for isolated plugins, and the processes that take its place when it dies. */
#ifndef OPHOST_WORKER_WORKER_H
#define OPHOST_WORKER_WORKER_H

#include "base/stop.h"
#include "resource/resource.h"
#include "worker/process.h"

struct worker {
    struct owner owner;
    struct arena arena;
    int64_t id;
    const char *name;               /* of the first plugin in it */
    oph_worker_options options;     /* whole, with defaults filled in */
    _Atomic int64_t longest_making; /* nanoseconds that a callback took to make an object */
    _Atomic int64_t saved_count;

    struct lock lock;
    struct process *process; /* NULL from a death until the next request */
    int64_t start_count;
    int64_t failure_count; /* deaths in a row */
    int64_t restart_time;  /* no process starts before it */
    char last_death[sizeof((struct death *)0)->cause];
    /* The references that plugins in the process hold, which end with it. Sorted by id. */
    oph_resource **retained;
    size_t retained_count;
    size_t retained_capacity;
};

/* Checks the embedder's options, and fills in the defaults. The copy's strings lie in `arena`. */
MUST_USE oph_error *worker_read_options(struct arena *arena, const oph_worker_options *given,
                                        oph_worker_options *out_options);

MUST_USE oph_error *worker_create(oph_host *host, const char *name,
                                  const oph_worker_options *options, struct worker **out_worker);

/* Retains the worker's process. If it has none, this waits for the delay after the last death, for
 * as long as `stop` allows, and starts one. `stop` may be NULL. */
MUST_USE oph_error *worker_acquire(struct worker *worker, struct stop *stop,
                                   struct process **out_process);

/* The same, but NULL in place of a new one. */
struct process *worker_acquire_running(struct worker *worker);

/* Lets go of a process that has died, unless another thread has. */
void worker_retire(struct worker *worker, struct process *process);

/* New code deserves a fresh start. */
void worker_forget_failures(struct worker *worker);

/* Says that `what`, such as "its state", went with the last process. */
COLD MUST_USE NON_NULL oph_error *worker_lost(struct worker *worker, const char *what,
                                              const char *advice);

/* Asks the system whether the process lives. Only the second reads how much memory it has. */
oph_worker_info worker_poll(struct worker *worker);
void worker_describe(struct worker *worker, oph_worker_info *out_info);

/* ---- The references that plugins hold ---- */

MUST_USE oph_error *worker_retain(struct worker *worker, const struct process *process,
                                  oph_resource *resource, const char *plugin);

/* False if the process holds no such reference. */
bool worker_release(struct worker *worker, const struct process *process, int64_t id);

/* The resource of that id, retained for the run, if the process holds it; otherwise NULL. */
oph_resource *worker_find_retained(struct worker *worker, const struct process *process,
                                   int64_t id);

#endif
