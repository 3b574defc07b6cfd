/* The table of handle ids. No id is zero. */
#ifndef OPHOST_BRIDGE_HANDLES_H
#define OPHOST_BRIDGE_HANDLES_H

#include "bridge.h"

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
