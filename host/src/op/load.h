/* Running loading ops. Each function gives a resource that the run holds. */
#ifndef OPHOST_OP_LOAD_H
#define OPHOST_OP_LOAD_H

#include "op/call.h"
#include "resource/container.h"

/* The container and shared name of a site, which are "" unless its op is a loading op. */
struct resource_origin load_origin(const struct site *site);

/* Makes the site's private resource, or finds or makes its shared one. */
MUST_USE oph_error *load_site(const struct site *site, const struct workspace *outer,
                              struct shared_memo *memo, oph_resource **out_resource);

/* The same for a plugin that names the op. */
MUST_USE oph_error *load_by_name(const struct call *caller, const char *name,
                                 const oph_attribute *const *attributes, int64_t attribute_count,
                                 oph_resource **out_resource);

#endif
