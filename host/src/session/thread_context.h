/* What the frames on one thread of a run share: scratch memory, device queues, and the references
 * to resources that the run holds. */
#ifndef OPHOST_SESSION_THREAD_CONTEXT_H
#define OPHOST_SESSION_THREAD_CONTEXT_H

#include "compile/program.h"

/* What a session does when a run contradicts a shape that is only a hint. */
struct hint_policy {
    bool is_strict;
    atomic_bool has_warned;
};

struct thread_context {
    struct workspace workspace;
    const struct program *program;
    struct node_state *states; /* the session's */
    struct hint_policy *hints; /* likewise */
    const int64_t *sizes; /* by symbol, as the model's inputs give them in this run; or negative */
    uint64_t sizes_version; /* differs whenever those do */
    struct slot *holding;   /* a list of the slots that may hold a reference to a resource */
    struct queue *queues;
    struct flight *flight;   /* in a run that is left on the embedder's stream */
    oph_error *device_error; /* from a wait that could not fail the run at once */
    uint64_t outer_controls; /* counts the starts of outermost control steps, with devices */
    uint64_t device_steps;   /* counts the steps of loops on devices */
    bool is_device_short;    /* a device's kernel has just found no memory by its own means */

    bool is_observed; /* by `watcher`, by `observe`, or by both */
    struct watcher *watcher;
    void (*observe)(void *user_data, const oph_step_info *step);
    void *(*allocate_output)(void *user_data, int64_t output, const oph_tensor *like);
    void *user_data;
};

/* The size of a dimension in this run, or a negative number if the model's inputs do not say. */
static inline int64_t thread_size_of(const struct thread_context *thread, oph_dim dim) {
    return dim >= 0 || dim == OPH_DIM_UNKNOWN ? dim : thread->sizes[dim - OPH_DIM_UNKNOWN - 1];
}

/* The device of the program that a tensor is on; NULL if it is on none of them. */
static inline struct device *thread_device_of(const struct thread_context *thread,
                                              const oph_tensor *tensor) {
    for (int64_t i = 0; i < thread->program->devices.count; i++)
        if (tensor_is_on(tensor, thread->program->devices.items[i]))
            return thread->program->devices.items[i];
    return NULL;
}

#endif
