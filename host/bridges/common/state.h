/* The state of an isolated op's node, which its worker's death can take. A framework keeps the node
 * of an eager call for good, so the user needs oph_bridge_reset_states to get a new state. */
#ifndef OPHOST_BRIDGE_STATE_H
#define OPHOST_BRIDGE_STATE_H

#include "bridge.h"

/* How to make a node's caller. */
struct recipe {
    oph_graph *graph;
    int64_t threads;
    oph_caller_options options;
};

bridge_error *recipe_open(const struct recipe *recipe, oph_caller **out_caller);

struct state;

/* It retains the graph. Release `*out_state` also on failure. */
bridge_error *state_create(const struct recipe *recipe, struct state **out_state);
void state_release(struct state *state);

/* As oph_caller_call. [any thread] */
bridge_error *state_call(struct state *state, const oph_tensor *const *inputs, int64_t input_count,
                         void *user_data);

#endif
