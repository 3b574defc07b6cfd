/* The ids that a call in a compiled program has issued. Arrays may hold them after the program has
 * gone, so they are then left for ophost.jax, which can see the arrays. [any thread] */
#ifndef OPHOST_JAX_IDS_H
#define OPHOST_JAX_IDS_H

#include "../common/bridge.h"

struct ids;

static inline oph_tensor id_view(int64_t *id) {
    return (oph_tensor){.data = id, .device_type = OPH_DEVICE_CPU, .dtype = OPH_INT64};
}

/* `*ids` starts as NULL. Says whether there was memory. */
bool ids_add(struct ids **ids, int64_t id);

/* The last that was added, if it is still live; or else zero. */
int64_t ids_last(struct ids *const *ids);

void ids_abandon(struct ids *ids);

/* For ophost.jax: takes over one of the ids that were abandoned. Zero means that none is left. */
OPH_EXPORT int64_t oph_jax_take_abandoned_id(void);

#endif
