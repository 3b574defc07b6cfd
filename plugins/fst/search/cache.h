/* What searches derive from an FST and keep with it. An FST that is only stepped has none of it. */
#ifndef FST_SEARCH_CACHE_H
#define FST_SEARCH_CACHE_H

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "../arrays.h"

/* The head of one block from oph_allocate, which never changes once it is shared. */
typedef struct cached {
    _Atomic int64_t users;
    uint64_t bytes;
    uint64_t fingerprint; /* of what it was made from */
} cached;

enum { CACHED_WORD_COSTS = 4 };

/* All zeros is an empty one. */
typedef struct search_cache {
    pthread_mutex_t lock;
    cached *graph;                         /* a search_graph */
    cached *next_labels;                   /* followed by a label_set for each state */
    cached *word_costs[CACHED_WORD_COSTS]; /* the newest first */
    _Atomic uint64_t bytes;                /* of those */
    _Atomic uint64_t lm_fingerprint;       /* once the FST has served as a language model */
    atomic_bool has_passed_cycle_check;
} search_cache;

/* Takes the lock, unless it fails. Laying a large graph out holds it for seconds, so this polls. */
static inline oph_code cache_lock(oph_call *call, search_cache *cache) {
    enum { SECOND = 1000000000, WAIT = SECOND / 100 };
    for (int busy = pthread_mutex_trylock(&cache->lock); busy;) {
        TRY(oph_cancelled(call));
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        long end = now.tv_nsec + WAIT;
        busy = pthread_mutex_timedlock(&cache->lock,
                                       &(struct timespec){now.tv_sec + end / SECOND, end % SECOND});
    }
    return OPH_OK;
}

static inline void cached_release(oph_call *call, cached *block) {
    if (block && --block->users == 0) oph_free(call, block);
}

static inline void search_cache_clear(oph_call *call, search_cache *cache) {
    cached_release(call, cache->graph);
    cached_release(call, cache->next_labels);
    for (int i = 0; i < CACHED_WORD_COSTS; i++) cached_release(call, cache->word_costs[i]);
}

#endif
