/* Sessions and their runners. */
#ifndef OPHOST_SESSION_SESSION_H
#define OPHOST_SESSION_SESSION_H

#include <inttypes.h>

#include "session/queue.h"

/* Two axes of the model's inputs that have the same name. */
struct axis_pair {
    int64_t inputs[2];
    int32_t axes[2];
};

/* The plan for one list of fetched values, and the runners that wait to run it. */
struct route {
    struct owner owner;
    struct arena arena;
    struct route *next; /* in the session's list, newest first */
    bool is_full;
    name_list names;
    const struct plan *plan;
    /* Under the session's lock. */
    oph_runner *idle;
    bool is_listed;
};

struct oph_session {
    struct owner owner;
    struct arena arena;
    oph_inference *inference;
    const struct program *program;
    oph_session_options options;
    const void *scope; /* itself if it has its own containers, otherwise NULL */
    struct budget budget;
    struct node_state *states;
    LIST(struct axis_pair) axis_pairs;

    pthread_mutex_t lock;
    struct route *routes;
    oph_runner *runners; /* every one that exists, so that all can be cancelled */
};

/* Refuses the embedder's own memory for outputs that may stay on a device. */
MUST_USE oph_error *session_check_host_outputs(const oph_session *session);

/* Finds or makes the route for a list of names, or for a full run if that is NULL, and retains it.
 */
MUST_USE oph_error *route_acquire(oph_session *session, const char *const *names, int64_t count,
                                  struct route **out_route);

/* A route that is not shared. `watched` is as for plan_create. */
MUST_USE oph_error *route_create(oph_session *session, const char *const *names, int64_t count,
                                 const bool *watched, struct route **out_route);

/* A runner for oph_session_run to use once and give back, also after a failure. */
MUST_USE oph_error *route_borrow_runner(oph_session *session, const char *const *names,
                                        int64_t count, oph_runner **out_runner);
void route_return_runner(oph_runner *runner);

/* Frees the runners that wait, or with route_free_all the routes too. */
void route_free_idle(oph_session *session);
void route_free_all(oph_session *session);

struct binding {
    bool is_bound;
    oph_value *copy;        /* of a view that was not dense */
    oph_resource *resource; /* the one element of a handle */
};

struct result {
    struct slot *slot;
    /* Where the destination applies: the slot itself if its producer can write there, or else a
     * cell that is assigned after the run. */
    struct slot *target;
    struct destination destination;
    int64_t bound_shape[OPH_MAX_RANK];
    oph_resource *resource; /* held from the end of a run until it is taken */
    oph_tensor handle;
};

struct oph_runner {
    struct frame *frame;
    struct binding *bindings;
    int64_t input_count;      /* the program's, which is three cache misses away */
    bool is_ready;            /* nothing has happened that the start of a run must see to */
    bool has_ending;          /* some result needs attention after each run */
    bool has_outputs;         /* the last run succeeded */
    bool is_warm;             /* it may have buffers that were sized for an earlier run */
    uint64_t checked_changes; /* the frame's count when its named dimensions were last right */
    struct stop stop;
    struct lane lane;

    struct arena arena;
    oph_session *session;
    struct route *route;
    struct result *results;
    oph_value **parameter_values;
    int64_t *sizes; /* the lane's */
    oph_runner *next_idle;
    oph_runner *previous;
    oph_runner *next;
};

/* Takes over the reference to the route. `options` are whole, and their names are not used. */
MUST_USE oph_error *runner_create(oph_session *session, struct route *route,
                                  const oph_runner_options *options, oph_runner **out_runner);
void runner_free(oph_runner *runner);

/* oph_runner_create, with a watcher or NULL. On success the runner owns the watcher. */
MUST_USE oph_error *runner_open(oph_session *session, const oph_runner_options *options,
                                struct watcher *watcher, oph_runner **out_runner);

/* Checks the index of an "input" or an "output". */
MUST_USE static inline oph_error *runner_check_index(const char *what, int64_t index,
                                                     int64_t count) {
    if (index >= 0 && index < count) return NULL;
    return error_new(OPH_OUT_OF_RANGE, "there is no %s %" PRId64 "; the runner has %" PRId64, what,
                     index, count);
}

/* Stands for the data of an empty tensor, which kernels may pass to memcpy. */
extern const int64_t no_data;

/* Lets go of the inputs and of any handle that was not taken. */
void runner_reset(oph_runner *runner);

/* Checks that the inputs that the plan needs are bound and agree with each other. */
MUST_USE oph_error *runner_check_inputs(oph_runner *runner);

/* After a run: checks the values that are declared with the name of an input's dimension. */
MUST_USE oph_error *runner_check_promises(oph_runner *runner);

#endif
