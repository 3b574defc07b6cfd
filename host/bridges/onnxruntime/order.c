/* The order in which nodes were made, against that in which they first ran. */
#include "order.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, ordered_node) nodes; /* of all sessions, newest first */

BRIDGE_HOLD_OVER_FORK(lock)

static bool has_effect(const oph_op_info *op) {
    return op->flags & OPH_OP_EFFECT;
}

/* Whether the op has an effect on something else than a resource that it takes as `mut`. */
static bool has_outer_effect(const oph_op_info *op) {
    for (int64_t i = 0; i < op->input_count; i++)
        if (op->inputs[i]->flags & OPH_ARGUMENT_MUTABLE) return false;
    return has_effect(op);
}

bridge_error *order_add(const void *session, const oph_op_info *op, int64_t input_count,
                        struct ordered_node **out_node) {
    *out_node = NULL;
    if (!has_effect(op) && !bridge_has_resource(op->inputs, op->input_count)) return NULL;
    struct ordered_node *node = calloc(1, sizeof *node + (size_t)input_count * sizeof(void *));
    if (!node) return oph_bridge_no_memory();
    node->session = session;
    node->op = op;
    node->input_count = input_count;
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&nodes, node, link);
    pthread_mutex_unlock(&lock);
    *out_node = node;
    return NULL;
}

void order_remove(struct ordered_node *node) {
    if (!node) return;
    pthread_mutex_lock(&lock);
    LIST_REMOVE(node, link);
    pthread_mutex_unlock(&lock);
    free(node);
}

static bool conflict(const struct ordered_node *a, const struct ordered_node *b) {
    if (!has_effect(a->op) && !has_effect(b->op)) return false;
    for (int64_t i = 0; i < a->input_count; i++)
        for (int64_t j = 0; a->resources[i] && j < b->input_count; j++)
            if (a->resources[i] == b->resources[j]) return true;
    return has_effect(a->op) && has_effect(b->op) &&
           (has_outer_effect(a->op) || has_outer_effect(b->op));
}

bridge_error *order_check_first_run(struct ordered_node *node, const oph_tensor *inputs) {
    const oph_op_info *op = node->op;
    const oph_op_info *overtaker = NULL;
    pthread_mutex_lock(&lock);
    for (int64_t i = 0; i < node->input_count; i++)
        if (bridge_argument_at(op->inputs, op->input_count, i)->resource_type)
            node->resources[i] = oph_bridge_identify_resource(&inputs[i]);
    for (const struct ordered_node *later = LIST_FIRST(&nodes); later != node && !overtaker;
         later = LIST_NEXT(later, link))
        if (later->session == node->session && later->has_run && conflict(node, later))
            overtaker = later->op;
    if (!overtaker) node->has_run = true;
    pthread_mutex_unlock(&lock);
    if (!overtaker) return NULL;
    return oph_bridge_error(OPH_UNSUPPORTED,
                            "ONNX Runtime ran %s.%s before %s.%s, against the model's order; pass "
                            "a value from the earlier node to the later one, or if values order "
                            "them already, set the session config entry \"ophost.ordered\" to 1",
                            overtaker->domain, overtaker->name, op->domain, op->name);
}
