/* The callbacks that the host registers for an op of an isolated plugin. */
#ifndef OPHOST_WORKER_OP_PROXY_H
#define OPHOST_WORKER_OP_PROXY_H

#include "worker/exchange.h"
#include "worker/plugin_proxy.h"

oph_code op_proxy_compute(oph_call *base);
oph_code op_proxy_infer(oph_call *base);
oph_code op_proxy_define(oph_call *base, const char **out_definition);
oph_code op_proxy_create(oph_call *base, void **out_state);
void op_proxy_destroy(oph_call *base, void *state);
oph_code op_proxy_prepare(oph_call *base, int64_t input, const oph_tensor *value);

/* Fails if a state that op_proxy_create made has been lost. */
MUST_USE oph_error *op_proxy_check_state(struct worker *worker, const struct remote *state);

/* What a worker must know to make a callback's oph_call. */
struct node_proxy {
    struct part_proxy *op;     /* NULL for an op of the host's own process, with a kernel here */
    struct part_proxy *kernel; /* NULL for the op's own callbacks */
    struct remote *state;      /* or NULL */
    const oph_attribute *const *attributes;
    int64_t attribute_count;
    int64_t input_count;
    int64_t output_count;
    int64_t thread_count;
};

/* It borrows the call's attributes. */
struct node_proxy op_proxy_node(const oph_call *base);

/* Begins an exchange about a node, once its plugins are loaded in the request's process. */
MUST_USE oph_error *op_proxy_begin(struct request *request, enum request_kind kind,
                                   const struct node_proxy *node, struct exchange *exchange);

/* A type that may be NULL. */
void op_proxy_put_type(struct message *message, const oph_type *type);

/* An output of the exchange's call as it is now, with room for its numbers. */
void op_proxy_put_output(struct exchange *exchange, int64_t output);

#endif
