/* A plugin's descriptors, as they go from a worker to the host. */
#ifndef OPHOST_WORKER_DESCRIPTION_H
#define OPHOST_WORKER_DESCRIPTION_H

#include "worker/message.h"
#include "worker/plugin_proxy.h"

void description_write(struct message *message, const oph_library *library);

/* The same descriptors with proxies for callbacks, in the message's arena. None of their lists is
 * NULL. They are not checked: library_create does that, as for any plugin. */
const oph_plugin *description_read(struct message *message, struct plugin_proxy *plugin);

#endif
