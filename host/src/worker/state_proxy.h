/* The `save` and `restore` of a resource type whose instances live in a worker. */
#ifndef OPHOST_WORKER_STATE_PROXY_H
#define OPHOST_WORKER_STATE_PROXY_H

#include <ophost/plugin.h>

oph_code state_proxy_save(oph_call *base, const void *instance);
oph_code state_proxy_restore(oph_call *base, void *instance, const void *data, uint64_t bytes,
                             int64_t version);

#endif
