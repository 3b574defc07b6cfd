/* A runner's inputs: binding them, and checking them before a run. */
#ifndef OPHOST_SESSION_INPUTS_H
#define OPHOST_SESSION_INPUTS_H

#include "session/runner.h"

struct binding {
    bool is_bound;
    bool is_in_place;       /* the slot points at the embedder's own numbers, in host memory */
    const void *elements;   /* as they were fed, if they are strings or bools in host memory */
    oph_value *copy;        /* of a view that was not dense, or was on another device */
    oph_value *mended;      /* of bools that were not all 0 or 1 */
    oph_resource *resource; /* the one element of a handle */
};

/* Binds a view that differs from the bound one only in where its data is, and says if it was so. */
static inline bool inputs_move(oph_runner *runner, int64_t index, const oph_tensor *view) {
    if (UNLIKELY(!view || !runner->bindings[index].is_in_place)) return false;
    oph_tensor *bound = &runner->frame->slots[index].tensor;
    void *data = runner_same_layout(bound, view);
    if (UNLIKELY(!data)) return false;
    bound->data = data;
    return true;
}

/* oph_runner_bind_input, for an index that is valid. */
MUST_USE oph_error *inputs_bind(oph_runner *runner, int64_t index, const oph_tensor *view);

/* Checks that the inputs that the plan needs are bound, and agree with each other. Sets
 * `*out_must_repeat` if the next run must check again, even with the same bindings. */
MUST_USE oph_error *inputs_check(oph_runner *runner, bool *out_must_repeat);

/* Unbinds the inputs that the runner has copied. */
void inputs_release_copies(oph_runner *runner);

#endif
