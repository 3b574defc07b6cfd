/* The nodes of the process, one for each description, whichever programs have it. One with a state
 * stays for good, so neither a new shape nor a cleared cache resets that. [any thread] */
#ifndef OPHOST_JAX_NODES_H
#define OPHOST_JAX_NODES_H

#include "../common/bridge.h"

/* An input or output that is not left out. XLA numbers its buffers as these are numbered. */
struct port {
    int64_t position;
    const oph_argument_info *argument;
};

/* A use of a node in a program; see call.h. */
struct call {
    struct node *node;
    int64_t flags;
    struct ids *issued;
};

struct node {
    struct call plain_call;   /* for each use that has no flags and issues no ids */
    oph_caller *plain_caller; /* NULL if it has none, or too many inputs and outputs */
    bridge_node *node;        /* whose caller ends its ids */
    const oph_op_info *op;
    int64_t input_count, output_count;
    int64_t input_positions;
    struct port *inputs, *outputs;
    /* For nodes.c alone. */
    struct node *next;
    int64_t references;
    size_t word_count;
    int64_t words[];
};

/* Finds or makes the node of a description. */
bridge_error *nodes_acquire(const int64_t *words, size_t count, struct node **out_node);
void nodes_release(struct node *node);

/* ---- For ophost.jax ---- */

/* Lets descriptions name the plugin's ops. */
OPH_EXPORT bridge_error *oph_jax_add_plugin(const bridge_plugin *plugin);

/* Runs a node without XLA, which must know the size of each output beforehand. */
OPH_EXPORT bridge_error *oph_jax_run(const int64_t *words, size_t count, const oph_tensor *inputs,
                                     void *(*allocate)(void *, int64_t, const oph_tensor *));

#endif
