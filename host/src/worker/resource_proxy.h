/* Resources whose instances live in a worker. The host's instance is a proxy that no plugin sees.
 */
#ifndef OPHOST_WORKER_RESOURCE_PROXY_H
#define OPHOST_WORKER_RESOURCE_PROXY_H

#include "worker/op_proxy.h"

struct resource_proxy {
    struct arena arena;
    struct remote remote;
    oph_resource *resource; /* NULL until the host has made it */

    /* How to load it again, if a loading op made it; otherwise `loader` is NULL. */
    const struct op *loader;
    struct node_proxy node;
    uint64_t files_stamp; /* of those that its path attributes name */
};

/* The descriptor of a type, but for its name, version, flags and `user_data`. */
extern const oph_resource_type resource_proxy_callbacks;

/* For a callback of a type: its request, and an exchange about the instance that has a token. */
struct request resource_proxy_request(oph_call *base);
MUST_USE oph_error *resource_proxy_begin(struct request *request, enum request_kind kind,
                                         int64_t token, struct exchange *exchange);

/* Runs the resource's loading op again, and sets `remote` to the new instance. */
MUST_USE oph_error *resource_proxy_load(struct request *request, struct resource_proxy *proxy,
                                        struct remote *remote);

/* In a callback of its type: destroys an instance, if its process lives. */
void resource_proxy_destroy_instance(oph_call *base, const struct remote *remote);

/* Fails if the resource went with a worker's process, and cannot be loaded again. */
MUST_USE oph_error *resource_proxy_check(const oph_resource *resource);

/* What stands for a resource in the request's process, where it is loaded again if need be. The
 * request holds the resource from now on. */
MUST_USE oph_error *resource_proxy_token(struct request *request, oph_resource *resource,
                                         bool is_changed, int64_t *out_token);

/* oph_output_resource and oph_retain, for a worker. They fail only for want of memory. */
MUST_USE oph_error *resource_proxy_output(struct exchange *exchange, int64_t output, int64_t token,
                                          oph_code *out_code, int64_t *out_id);
MUST_USE oph_error *resource_proxy_retain(struct request *request, oph_resource *resource);

#endif
