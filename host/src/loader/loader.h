/* Finding, loading, reloading and unloading plugins. */
#ifndef OPHOST_LOADER_LOADER_H
#define OPHOST_LOADER_LOADER_H

#include "op/device.h"

MUST_USE struct loader *loader_create(oph_host *host);
void loader_destroy(struct loader *loader);

/* Loads the plugin of a domain that is not loaded, if there is one. */
MUST_USE oph_error *loader_supply_domain(oph_host *host, const char *domain);

/* The device of that name, or NULL for the CPU. The caller releases the library of its kind. */
MUST_USE oph_error *loader_find_device(oph_host *host, const char *name,
                                       struct device **out_device);

/* The name of the file that would serve a domain. */
const char *loader_file_name(struct text *text, const char *domain);

#endif
