/* A batch of searches. */
#include "batch.h"

#include <string.h>

oph_code results_create(oph_call *call, int64_t count, int32_t nbest, results *out_results) {
    *out_results = (results){0};
    uint64_t bytes;
    if (__builtin_mul_overflow(count, nbest * sizeof(hypothesis) + sizeof(bool), &bytes)) {
        return FAIL(call, OPH_LIMIT_EXCEEDED, "the results of the batch would not fit in memory");
    }
    hypothesis *best = oph_scratch(call, bytes);
    if (!best) return OPH_OUT_OF_MEMORY;
    memset(best, 0, bytes);
    *out_results = (results){count, nbest, best, (bool *)(best + count * nbest)};
    return OPH_OK;
}

void results_clear(oph_call *call, results *found) {
    for (int64_t i = 0; i < found->count * found->nbest; i++) oph_free(call, found->best[i].words);
}

typedef struct batch {
    const search_setup *setup;
    item_reader read;
    const void *context;
    results *found;
    _Atomic int64_t next_item;
    atomic_bool has_failed;
    search_fault fault; /* of the first to fail */
} batch;

/* Items differ greatly in their work, so each worker takes the next one that is left. */
static void search_items(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)begin, (void)end;
    batch *work = context;
    results *found = work->found;
    search self = search_create(work->setup, poll);
    while (!work->has_failed) {
        int64_t item = work->next_item++;
        if (item >= found->count) break;
        if (search_start(&self) != OPH_OK || work->read(&self, work->context, item) != OPH_OK ||
            search_best(&self, true, found->best + item * found->nbest, found->has_ended + item) !=
                OPH_OK ||
            poll_after(poll, LOOKUP_WORK) != OPH_OK) {
            if (!atomic_exchange(&work->has_failed, true)) work->fault = self.fault;
        }
    }
    search_clear(poll->call, &self);
}

oph_code search_batch(oph_call *call, const search_setup *setup, item_reader read,
                      const void *context, int64_t item_work, results *found) {
    batch work = {.setup = setup, .read = read, .context = context, .found = found};
    oph_code code = polled_for(call, found->count, 1 + item_work, search_items, &work);
    return search_fail(call, setup, work.fault, code);
}
