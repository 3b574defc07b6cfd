/* What a session keeps between runs for its nodes: kernel states and private resources. */
#ifndef OPHOST_SESSION_STATE_H
#define OPHOST_SESSION_STATE_H

#include "base/lock.h"
#include "compile/program.h"

/* There is one for each of a program's `stateful` operations. */
struct node_state {
    void *state;
    bool has_state;
    atomic_bool has_run;     /* under `lock`, so it is never set for a thread-safe op */
    struct kernel_lock lock; /* held around the kernel of an op that is not thread-safe */
    oph_resource *resource;  /* a private one */
};

/* Calls each op's `create`, and runs each loading op. A fork passes its parent's states, and shares
 * the resources that no node changes. After a failure `*out_states` has those that were made, and
 * still needs states_destroy. The array lies in `arena`. */
MUST_USE oph_error *states_create(struct arena *arena, const struct program *program,
                                  const struct node_state *parent, struct workspace *workspace,
                                  struct node_state **out_states);
void states_destroy(const struct program *program, struct node_state *states);

/* Whether a run of the program may have an effect, or change a kernel's state. */
bool program_changes_state(const struct program *program);

/* Takes the state's lock, for kernel_lock_release to give back. */
static inline MUST_USE oph_error *state_lock(struct node_state *state) {
    const char *obstacle = kernel_lock_acquire(&state->lock, true);
    if (obstacle) return error_new(OPH_INVALID_ARGUMENT, "its state %s", obstacle);
    atomic_store_explicit(&state->has_run, true, memory_order_relaxed);
    return NULL;
}

#endif
