/* What the host keeps of one generation of an isolated plugin, in place of its mapping. */
#ifndef OPHOST_WORKER_PLUGIN_PROXY_H
#define OPHOST_WORKER_PLUGIN_PROXY_H

#include "loader/module.h"
#include "worker/request.h"

struct plugin_proxy {
    const struct owner *module; /* that holds this; its library has the same */
    struct worker *worker;
    struct remote remote;
    const char *path;
    const char *name; /* without the folder */
    /* The file as it was loaded, so that a new process gets the same code whatever has become of
     * it. Its private libraries are only checked, by the digest that the first process found. */
    const char *code;
    int64_t code_bytes;
    uint64_t code_digest;
    uint64_t bundle_digest;

    const oph_plugin *description;
    struct plugin_proxy *next; /* in the host's list */
};

/* The `user_data` of a proxy for an op, a kernel or a resource type. */
struct part_proxy {
    struct plugin_proxy *plugin;
    int64_t index; /* among the plugin's ops, kernels or resource types */
    bool is_kernel;
    _Atomic int64_t worked_in; /* the number of the last process in which its kernel succeeded */
};

/* A request for a callback of that part. `call` may be NULL. */
static inline struct request part_request(const struct part_proxy *part, struct call *call,
                                          const char *name) {
    return (struct request){
        .worker = part->plugin->worker, .call = call, .name = name, .plugin = part->plugin->name};
}

/* Loads the plugin in the request's process, unless it is there. */
MUST_USE oph_error *plugin_proxy_ensure(struct request *request, struct plugin_proxy *plugin);

#endif
