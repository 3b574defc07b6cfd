/* The steps that run an op's kernel, and what the host does around one that needs more than the
 * bare call. session/reshape.h chooses among the ways to run that are here. */
#ifndef OPHOST_SESSION_KERNEL_H
#define OPHOST_SESSION_KERNEL_H

#include "session/frame.h"
#include "session/state.h"

/* Why a step cannot be a bare call of its kernel. */
enum {
    SLOW_PATH_ALIAS = 1,     /* output 0 is the bytes of input 0 */
    SLOW_PATH_CONTENTS = 2,  /* its shapes depend on the contents of inputs */
    SLOW_PATH_RESOURCES = 4, /* it takes resources, to be checked and perhaps locked */
    SLOW_PATH_STATE = 8,     /* its state must be locked */
    SLOW_PATH_OUTPUTS = 16,  /* see output_is_reset_each_run */
    SLOW_PATH_DEVICE = 32,   /* its kernel queues work on a device */
};

static inline const struct signature *signature_of(const struct step *step) {
    return &step->call.site->op->signature;
}

static inline struct node_state *state_of(const struct step *step) {
    return &step->frame->thread->states[step->planned->operation->state_index];
}

/* Whether an output cannot keep its memory and contents from the last run: the kernel gives its
 * shape, it holds strings or a handle, or the embedder allocates it. */
static inline bool output_is_reset_each_run(const struct slot *slot) {
    return slot->is_dynamic || !dtype_is_plain(slot->tensor.dtype) ||
           (slot->destination && !slot->destination->is_bound);
}

MUST_USE oph_error *kernel_init(struct step *step);
void kernel_free(struct step *step);

/* oph_allocate_output for an output whose shape was inferred, and so must be this one. */
MUST_USE oph_error *kernel_confirm_output(struct call *call, int64_t output, int32_t rank,
                                          const int64_t *shape);

/* The kernel, with what its `slow_path_flags` call for. */
oph_code kernel_run_checked(oph_call *base);

/* For an op that only gives its input another shape, and for a loading op. */
oph_code kernel_run_alias(oph_call *base);
oph_code kernel_run_load(oph_call *base);

#endif
