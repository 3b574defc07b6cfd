/* Catches ONNX Runtime running effects out of the model's order.
 *
 * It makes the kernels of a graph in the model's order, and runs them in one of its own that is the
 * same each time. So a node's first run shows whether a later one has overtaken it. The nodes of
 * bodies and functions are made last, wherever they stand, so this says nothing sure of those. */
#ifndef OPHOST_ONNXRUNTIME_ORDER_H
#define OPHOST_ONNXRUNTIME_ORDER_H

#include <stdatomic.h>
#include <sys/queue.h>

#include "../common/bridge.h"

/* A node that has an effect or takes a resource. */
struct ordered_node {
    LIST_ENTRY(ordered_node) link;
    const void *session;
    const oph_op_info *op;
    atomic_bool has_run;
    int64_t input_count;
    const void *resources[]; /* per input, in its first run; NULL for any other value */
};

/* Puts a node after all that its session has so far. Gives NULL if the op may run at any time. */
bridge_error *order_add(const void *session, const oph_op_info *op, int64_t input_count,
                        struct ordered_node **out_node);
void order_remove(struct ordered_node *node);

bridge_error *order_check_first_run(struct ordered_node *node, const oph_tensor *inputs);

/* Call it before each run. An input that is left out has the unknown dtype. [any thread] */
static inline bridge_error *order_check(struct ordered_node *node, const oph_tensor *inputs) {
    if (!node || atomic_load_explicit(&node->has_run, memory_order_relaxed)) return NULL;
    return order_check_first_run(node, inputs);
}

#endif
