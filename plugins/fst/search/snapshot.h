/* A search between two chunks, as one block with no pointers. Its bytes are also its saved form,
 * so a change to these structs or to a fingerprint needs a new `state_version`. */
#ifndef FST_SEARCH_SNAPSHOT_H
#define FST_SEARCH_SNAPSHOT_H

#include "search.h"

/* The links, the paths and the tokens follow it. */
typedef struct snapshot {
    uint64_t fingerprint; /* of all in the setup that gives them their meaning */
    int32_t frame_count;
    int32_t link_count;
    int32_t token_count;
    int32_t width;
} snapshot;

uint64_t snapshot_bytes(const snapshot *saved);

/* Both make a snapshot, for oph_free. The second checks all that it can without the graph. */
oph_code snapshot_take(oph_call *call, const search *self, snapshot **out_saved);
oph_code snapshot_read(oph_call *call, const void *data, uint64_t bytes, snapshot **out_saved);

/* Makes a new search go on from `saved`, if that fits its setup. */
oph_code snapshot_resume(oph_call *call, const snapshot *saved, search *self);

#endif
