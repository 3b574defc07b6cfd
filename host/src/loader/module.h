/* A mapped plugin, with its private libraries. */
#ifndef OPHOST_LOADER_MODULE_H
#define OPHOST_LOADER_MODULE_H

#include "loader/bundle.h"

struct module {
    struct owner owner;
    struct arena arena; /* has the hidden copies */
    void *handle;
    bool unloadable; /* set once the plugin has said so; otherwise it stays mapped for good */
    uint64_t digest; /* the bundle's */
    uint64_t plugin_digest;
    struct file_id file; /* the plugin's, and not its copy's */
};

/* A module that knows its files, but maps none of them. */
MUST_USE oph_error *module_create(const struct bundle *bundle, struct module **out_module);

/* Maps a bundle, and in a host that reloads the plugin through a copy. */
MUST_USE oph_error *module_open(struct bundle *bundle, struct module **out_module);

#endif
