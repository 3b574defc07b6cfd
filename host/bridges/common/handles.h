/* The table of handle ids. No id is zero. */
#ifndef OPHOST_BRIDGE_HANDLES_H
#define OPHOST_BRIDGE_HANDLES_H

#include <string.h>

#include "bridge.h"

static inline bool handles_is_id(const oph_tensor *view) {
    return view->dtype == OPH_INT64 && !view->rank && view->device_type <= OPH_DEVICE_CPU;
}

static inline int64_t handles_id_in(const oph_tensor *view) {
    int64_t id = 0;
    memcpy(&id, (const char *)view->data + view->byte_offset, sizeof id);
    return id;
}

static inline const oph_resource *handles_resource_in(const oph_value *handle) {
    return *(oph_resource *const *)oph_value_tensor(handle)->data;
}

/* Gives `handle` a new id. The table takes the value over, also on failure. `issuer` may be NULL.
 * `container` is where the resource is shared, or NULL. */
bridge_error *handles_issue(oph_value *handle, const void *issuer, const char *container,
                            int64_t *out_id);

/* The handle behind a live id, which the caller releases; or NULL. */
oph_value *handles_find(int64_t id);

/* Why `handles_find` gave nothing, in words that follow "the id". */
const char *handles_explain(int64_t id);

void handles_release_issued(const void *issuer);

#endif
