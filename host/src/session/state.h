/* What a session keeps between runs for its nodes: kernel states and private resources. */
#ifndef OPHOST_SESSION_STATE_H
#define OPHOST_SESSION_STATE_H

#include "compile/program.h"

/* There is one for each of a program's `stateful` operations. */
struct node_state {
    void *state;
    bool has_state;
    pthread_mutex_t lock;   /* held around the kernel of an op that is not thread-safe */
    oph_resource *resource; /* a private one */
};

/* Calls each op's `create`, and runs each loading op. After a failure `*out_states` has those that
 * were made, and still needs states_destroy. The array lies in `arena`. */
MUST_USE oph_error *states_create(struct arena *arena, const struct program *program,
                                  struct workspace *workspace, struct node_state **out_states);
void states_destroy(const struct program *program, struct node_state *states);

#endif
