/* Registers a plugin's descriptors with each callback wrapped, so that the monitor knows when the
 * plugin's code runs and what it was asked to do. */
#ifndef OPHOST_CHECK_PROXY_H
#define OPHOST_CHECK_PROXY_H

#include <stdbool.h>

#include <ophost/host.h>

#include "objects.h"

/* `plugin` is the object, which must stay loaded, and `library` is what a host has made of it. */
oph_error *proxy_register(oph_host *host, const struct object *plugin,
                          const oph_library_info *library);

/* Until it is NULL again, `filter` chooses the data that each `restore` gets. That is the way past
 * the host's checksum. */
typedef oph_string state_filter(void *context, oph_string data);
void proxy_filter_states(state_filter *filter, void *context);

/* Among the objects from `first_index` on, the first that is a plugin; or NULL. */
const struct object *find_plugin_object(int first_index);

uint64_t proxy_in_place_inputs(const oph_op_info *op);

/* Whether the plugin describes both ops, and with the same fields but for `since`. */
bool proxy_ops_are_alike(const oph_op_info *a, const oph_op_info *b);

/* From now on each CPU kernel finds that input in the memory of its first output, if the two have
 * one type and shape; or with -1, none does. Returns how many did since the last call. */
int proxy_share_memory(int input);

#endif
