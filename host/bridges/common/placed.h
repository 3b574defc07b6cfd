/* A node's callers on GPUs. Whether an op has a kernel there, or else what its definition is,
 * depends on the types and ranks of its inputs, so there is one for each device and set of those.
 * An op with a state has one for each device alone. */
#ifndef OPHOST_BRIDGE_PLACED_H
#define OPHOST_BRIDGE_PLACED_H

#include "state.h"

/* The recipe's graph is that of the node on the CPU, and is retained. */
struct placed_callers {
    bridge_op op;
    struct recipe recipe;
    struct placed *_Atomic first; /* only grows */
};

/* Finds or makes the caller for these inputs, which lasts until placed_free. [any thread] */
bridge_error *placed_find(struct placed_callers *callers, int32_t device_index,
                          const oph_tensor *const *inputs, int64_t input_count,
                          oph_caller **out_caller);

/* Also frees `callers`, which may be NULL. */
void placed_free(struct placed_callers *callers);

#endif
