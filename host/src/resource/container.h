/* Containers: resources that all sessions of a host share by name. */
#ifndef OPHOST_RESOURCE_CONTAINER_H
#define OPHOST_RESOURCE_CONTAINER_H

#include "resource/resource.h"

/* A shared resource, and how to make it if it is not there. */
struct shared_request {
    const void *scope; /* whose containers: NULL for the host's, or a session that has its own */
    const char *container;
    const char *name;
    const oph_resource_type *type;
    const char *op;
    const oph_attribute *const *attributes; /* some may be NULL */
    int64_t attribute_count;
    /* Called with no lock held. It gives a resource that the run holds. */
    oph_error *(*create)(void *context, oph_resource **out_resource);
    void *context;
};

/* Where a request found its resource last time. It starts zeroed, and holds no reference. */
struct shared_memo {
    oph_resource *resource;
    int64_t epoch;
};

/* Finds the resource or, once even under a race, creates it; and retains it for the run. */
MUST_USE oph_error *container_acquire(oph_host *host, const struct shared_request *request,
                                      struct shared_memo *memo, oph_resource **out_resource);

/* The quick way: the resource, retained for the run, if the memo still holds; otherwise NULL. */
oph_resource *container_recall(oph_host *host, const struct shared_memo *memo);

/* Appends the resources in all containers of a scope, which `arena` keeps alive. */
typedef LIST(oph_resource *) resource_list;
MUST_USE oph_error *container_list(struct arena *arena, const void *scope, resource_list *list);

/* Clears one container of a scope, or all of them for NULL. */
void container_clear(oph_host *host, const void *scope, const char *container);

/* The `repair` of the manager's lock: what another thread was loading is loaded again. */
void container_forget_other_threads(struct lock *lock);

#endif
