/* One call in a compiled program, and running it on XLA's buffers.
 *
 * There is a buffer for each input and output that the node has, and then a token if the call keeps
 * its place among others. An id is a uint32[2], since JAX would cut an int64 in half. */
#ifndef OPHOST_JAX_CALL_H
#define OPHOST_JAX_CALL_H

#include "declarations.h"
#include "ids.h"
#include "nodes.h"

/* Exported programs hold these numbers. */
enum {
    CALL_NARROWS = 1,   /* the program goes on to convert each int64 output to int32 */
    CALL_LOADS_ONCE = 2 /* a loading op gives the same id in each run, until that ends */
};

/* The call has the caller's reference to the node, which goes also on failure. */
bridge_error *call_create(struct node *node, int64_t flags, struct call **out_call);
void call_release(void *state);

/* `stream` is NULL on the CPU. [any thread, concurrently] */
bridge_error *call_run(struct call *call, const xla_frame *frame, const bridge_stream *stream);

#endif
