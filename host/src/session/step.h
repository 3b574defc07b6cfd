/* What the files behind a kernel's step share: reshape.c works out how it must run, and step.c has
 * the ways to run it. */
#ifndef OPHOST_SESSION_STEP_H
#define OPHOST_SESSION_STEP_H

#include "session/queue.h"

/* Why a step cannot be a bare call of its kernel. */
enum {
    CARE_ALIAS = 1,     /* output 0 follows input 0 */
    CARE_CONTENTS = 2,  /* its shapes depend on the contents of inputs */
    CARE_RESOURCES = 4, /* it takes resources, to be checked and perhaps locked */
    CARE_STATE = 8,     /* its state must be locked */
    CARE_OUTPUTS = 16,  /* an output is placed in each run, or holds strings or a handle */
    CARE_DEVICE = 32,   /* its kernel queues work on a device */
};

static inline const struct signature *signature_of(const struct step *step) {
    return &step->call.site->op->signature;
}

static inline struct node_state *state_of(const struct step *step) {
    return &step->frame->lane->states[step->planned->operation->state_index];
}

/* Whether it is placed anew in each run, or holds strings or a handle. */
static inline bool output_needs_care(const struct slot *slot) {
    return slot->is_dynamic || !dtype_is_plain(slot->tensor.dtype) ||
           (slot->destination && !slot->destination->is_bound);
}

/* The kernel, with what its `cares` call for. */
oph_code step_run_with_care(oph_call *base);

/* For an op that only gives its input another shape, and for a loading op. */
oph_code step_run_alias(oph_call *base);
oph_code step_run_load(oph_call *base);

#endif
