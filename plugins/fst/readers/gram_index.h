/* Finds n-grams of one length by their context and last word. */
#ifndef FST_GRAM_INDEX_H
#define FST_GRAM_INDEX_H

#include "backoff.h"

/* A hash table of uint32_t with linear probing. A slot is 0, or has one more than the index of an
 * n-gram in the bits of `index_mask`, and some of its hash in the others. */
typedef struct gram_index {
    list *grams;
    list slots;
    uint32_t index_mask;
} gram_index;

/* Indexes the n-grams that there are now. */
oph_code gram_index_build(gram_index *index, poller *poll);

/* For each i, replaces contexts[i] with the index of the n-gram that adds words[i * stride] to it.
 * One that is missing is added, with no cost of its own. Many at once overlap their cache misses.
 */
oph_code gram_index_extend(gram_index *index, int64_t count, uint32_t *contexts,
                           const int32_t *words, int64_t stride, poller *poll);

#endif
