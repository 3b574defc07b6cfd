/* What an application can ask of the bridges, which run plugins inside other frameworks. Link with
 * -lophost-bridges.
 *
 * All bridges of a process share one host and one table of handle ids. docs/bridges.md says when an
 * id ends by itself. Any function may be called from any thread. */
#ifndef OPHOST_BRIDGES_H
#define OPHOST_BRIDGES_H

#include <ophost/host.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The host, for its ledger; NULL if there was no memory for it. It is borrowed, and lasts as long
 * as the process. */
OPH_EXPORT oph_host *oph_bridge_host(void);

/* Ends an id, and returns whether it was live. Its resource goes once no other id, container or run
 * holds it. A loading op whose id has ended loads again when it next runs, under a new id. */
OPH_EXPORT int32_t oph_bridge_release_handle(int64_t id);
OPH_EXPORT void oph_bridge_release_all_handles(void);

/* Forgets the shared resources in a container, and ends the ids that loading ops gave them. */
OPH_EXPORT void oph_bridge_clear_container(const char *container);

#ifdef __cplusplus
}
#endif

#endif
