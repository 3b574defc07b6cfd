/* Finding, loading, reloading and unloading plugins. */
#ifndef OPHOST_LOADER_LOADER_H
#define OPHOST_LOADER_LOADER_H

#include "loader/bundle.h"
#include "op/device.h"

/* A plugin's file that has been read, and is to become a library. */
struct plugin_file {
    struct bundle *bundle;
    const char *path;
    int64_t generation;
    const char *reload_warning;
};

/* How to load a plugin without mapping it. The worker layer supplies this. */
struct isolation {
    oph_error *(*open)(const struct isolation *isolation, const struct plugin_file *file,
                       oph_library **out_library);
    oph_worker_options options;
};

MUST_USE struct loader *loader_create(oph_host *host);

/* When the host's last user has gone: frees what would keep the host alive. */
void loader_close(struct loader *loader);
void loader_destroy(struct loader *loader);

/* oph_host_load_plugin, in a worker unless `isolation` is NULL. */
MUST_USE oph_error *loader_load(oph_host *host, const char *plugin,
                                const struct isolation *isolation, oph_library **out_library);

/* As oph_host_isolate. It is copied. */
MUST_USE oph_error *loader_set_isolation(oph_host *host, const struct isolation *isolation);

/* Maps the file in this process, and registers nothing. */
MUST_USE oph_error *loader_open(const struct plugin_file *file, oph_library **out_library);

/* The folder that holds this library, or "" if that is not known. */
const char *loader_own_folder(const oph_host *host);

/* Loads the plugin of a domain that is not loaded, if there is one. */
MUST_USE oph_error *loader_supply_domain(oph_host *host, const char *domain);

/* The device of that name, or NULL for the CPU. The caller releases the library of its kind. */
MUST_USE oph_error *loader_find_device(oph_host *host, const char *name,
                                       struct device **out_device);

/* The same for the device that a tensor is on, which is not the CPU. */
MUST_USE oph_error *loader_find_device_of(oph_host *host, const oph_tensor *tensor,
                                          struct device **out_device);

/* The name of the file that would serve a domain. */
const char *loader_file_name(struct text *text, const char *domain);

#endif
