/* One life of a worker, as the host sees it: spawning it, its channels, and its death.
 *
 * The host has no thread that watches it. A death is found by whoever next waits for the process,
 * or asks about it. */
#ifndef OPHOST_WORKER_PROCESS_H
#define OPHOST_WORKER_PROCESS_H

#include <sys/types.h>

#include "base/lock.h"
#include "worker/channel.h"
#include "worker/protocol.h"

/* A channel, and the call that is using it. */
struct connection {
    struct channel channel;
    int32_t index;
    struct connection *next;
    /* Under the process's lock. */
    const char *callback; /* what is running, for messages; NULL while the connection is idle */
    pthread_t thread;
    bool has_worked;        /* see struct death */
    uint32_t idle_sequence; /* the worker's `begun_sequence` before this call */
};

struct death {
    int32_t connection;      /* whose call caused it, or NO_CHANNEL */
    pthread_t thread;        /* of that call, and so of any that it is nested in */
    const char *kill_reason; /* NULL unless the host killed it */
    bool was_after_success;  /* the process had done its job, so this is no loop of crashes */
    bool is_from_fork;       /* the process lives on, as the parent's */
    char cause[256];         /* such as "died of SIGSEGV (Segmentation fault) in example.Halve" */
    char backtrace[REPORT_TEXT_BYTES];
};

struct process {
    struct owner owner;
    oph_host *host;
    int64_t number; /* 1 for a worker's first process */
    int64_t start_time;
    pid_t id;
    int socket;
    _Atomic(const void *) served; /* the first session for which a kernel succeeded */
    atomic_bool has_served_others;

    struct lock lock;
    struct connection *connections;
    int32_t connection_count;
    atomic_bool is_dead;
    struct death death; /* whole once `is_dead` is set, and never changed again */
};

/* `name` is only for `ps` to show. A `memory_limit` of zero is none. */
MUST_USE oph_error *process_start(oph_host *host, const char *name, uint64_t memory_limit,
                                  int64_t number, struct process **out_process);

/* Gives an idle connection, or a new one. The callback's name must last until the connection is
 * returned. */
MUST_USE oph_error *process_take_connection(struct process *process, const char *callback,
                                            bool has_worked, struct connection **out_connection);
void process_return_connection(struct process *process, struct connection *connection);

/* Asks the system. */
bool process_has_died(struct process *process);

/* Kills it for the call on `connection`, and waits until it is dead. The reason, such as "ran past
 * its deadline", lasts for good. With `wants_backtrace` it gets a moment to say where the call is.
 */
void process_kill(struct process *process, const struct connection *connection, const char *reason,
                  bool wants_backtrace);

/* Its resident memory, or zero. */
uint64_t process_resident_bytes(const struct process *process);

#endif
