/* Keeps a host's plugins in step with their files. One thread at a time uses a list. */
#ifndef OPHOST_SERVE_PLUGINS_H
#define OPHOST_SERVE_PLUGINS_H

#include "common/problem.h"
#include "workers.h"

typedef struct plugin_list {
    oph_host *host; /* borrowed; it has OPH_HOST_RELOAD */
    bool isolates;  /* the host does */
    struct plugin *first;
} plugin_list;

/* Loads what is new or changed, and unloads what is gone. A file in `folder` takes the place of an
 * installed plugin of its name. A plugin that fails is logged and remembered. Sessions that exist
 * keep their code throughout. */
void plugins_refresh(plugin_list *list, const char *folder);

/* Fails if a new session would run code whose file has since failed to load. Also takes on the
 * plugins that the host found for it. */
bool plugins_check_session(plugin_list *list, const oph_session *session, problem *why);

/* Adds the plugins' failures to that of a model, which they may explain. Returns false. */
bool plugins_explain(const plugin_list *list, problem *why);

void plugins_keep_workers(const plugin_list *list, worker_table *workers);

void plugins_release(plugin_list *list);

#endif
