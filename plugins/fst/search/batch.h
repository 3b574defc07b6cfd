/* A batch of searches, which run on the session's threads, and their results. */
#ifndef FST_SEARCH_BATCH_H
#define FST_SEARCH_BATCH_H

#include "search.h"

/* Reads one item of the batch into a search that has just started. */
typedef oph_code (*item_reader)(search *self, const void *context, int64_t item);

typedef struct results {
    int64_t count;
    int32_t nbest;
    hypothesis *best; /* `nbest` for each item */
    bool *has_ended;  /* in a final state */
} results;

/* Empty results, which last as scratch memory does but must also be cleared. */
oph_code results_create(oph_call *call, int64_t count, int32_t nbest, results *out_results);
void results_clear(oph_call *call, results *found);

/* Searches each item of `found`. `item_work` is a guess at the work of one, as for polled_for. */
oph_code search_batch(oph_call *call, const search_setup *setup, item_reader read,
                      const void *context, int64_t item_work, results *found);

#endif
