/* A runner's outputs: binding them, and checking and delivering them after a run. */
#ifndef OPHOST_SESSION_OUTPUTS_H
#define OPHOST_SESSION_OUTPUTS_H

#include "session/runner.h"

struct result {
    struct slot *slot;
    /* The slot that has the destination: `slot` itself if its step can write there, or else a
     * temporary that it is copied to after the run. */
    struct slot *target;
    struct destination destination;
    int64_t bound_shape[OPH_MAX_RANK];
    oph_resource *resource; /* held from the end of a run until it is taken */
    oph_tensor handle;      /* the view of `resource` */
};

/* Fills in the `results` of a runner that has its frame. */
void outputs_init(oph_runner *runner);

/* As inputs_move. An output that has no buffer, and is given none, counts as moved. */
static inline bool outputs_move(oph_runner *runner, int64_t index, const oph_tensor *view) {
    struct result *result = &runner->results[index];
    struct destination *destination = &result->destination;
    if (!view || !destination->is_bound) return !view && !destination->is_bound;
    void *data = runner_same_layout(&destination->bound, view);
    if (UNLIKELY(!data)) return false;
    result->target->tensor.data = destination->bound.data = data;
    return true;
}

/* oph_runner_bind_output, for an index that is valid. */
MUST_USE oph_error *outputs_bind(oph_runner *runner, int64_t index, const oph_tensor *tensor);

/* After a run in which some type changed: an output whose type was not inferred may be a handle. */
void outputs_note_handles(oph_runner *runner);

/* After a run: copies to its destination each result that was not computed there, and retains each
 * handle. */
MUST_USE oph_error *outputs_deliver(oph_runner *runner);

/* Lets go of the last run's results: handles that were not taken, and storage that was. */
void outputs_release(oph_runner *runner);

#endif
