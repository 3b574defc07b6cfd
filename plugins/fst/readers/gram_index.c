/* Finds n-grams of one length by their context and last word. */
#include "gram_index.h"

#include <math.h>

enum { LEAD = 16 }; /* the items between a prefetch and its read */

static uint64_t slot_count(const gram_index *index) {
    return index->slots.bytes / sizeof(uint32_t);
}

/* Where a search has got to, and the bits of the hash that it looks for. */
typedef struct probe {
    uint32_t *slot;
    uint32_t tag;
} probe;

static probe home_of(const gram_index *index, uint32_t context, int32_t word) {
    uint64_t hash = ((uint64_t)context << 32 | (uint32_t)word) * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return (probe){(uint32_t *)index->slots.items + ((hash >> 32) * slot_count(index) >> 32),
                   (uint32_t)hash & ~index->index_mask};
}

static uint32_t *following(const gram_index *index, uint32_t *slot, poller *poll) {
    poll->work += LOOKUP_WORK;
    uint32_t *slots = index->slots.items;
    return slot + 1 < slots + slot_count(index) ? slot + 1 : slots;
}

/* Of two equal n-grams the first comes first from their home, so none need be compared here. */
oph_code gram_index_build(gram_index *index, poller *poll) {
    const gram *grams = index->grams->items;
    uint64_t count = index->grams->bytes / sizeof(gram);
    if (count >= FST_MAX_STATES) {
        return FAIL(poll->call, OPH_LIMIT_EXCEEDED, "a model may have at most %d n-grams",
                    FST_MAX_STATES);
    }
    list_discard(poll->call, &index->slots);
    TRY(list_of_zeros(poll->call, &index->slots, (2 * count + 2) * sizeof(uint32_t)));
    index->index_mask = UINT32_MAX >> __builtin_clz((uint32_t)slot_count(index));
    for (uint64_t i = 0; i < count; i++) {
        const gram *ahead = &grams[i + LEAD < count ? i + LEAD : i];
        __builtin_prefetch(home_of(index, ahead->context, ahead->word).slot);
        probe at = home_of(index, grams[i].context, grams[i].word);
        while (*at.slot) at.slot = following(index, at.slot, poll);
        *at.slot = at.tag | ((uint32_t)i + 1);
        TRY(poll_after(poll, LOOKUP_WORK));
    }
    return OPH_OK;
}

/* Moves on to a slot with the tag, and gives its n-gram; or to an empty one, and gives NULL. */
static const gram *find_candidate(const gram_index *index, probe *at, poller *poll) {
    for (; *at->slot; at->slot = following(index, at->slot, poll)) {
        if ((*at->slot & ~index->index_mask) != at->tag) continue;
        return (const gram *)index->grams->items + (*at->slot & index->index_mask) - 1;
    }
    return NULL;
}

static oph_code extend(gram_index *index, uint32_t *context, int32_t word, poller *poll) {
    probe at = home_of(index, *context, word);
    for (const gram *found; (found = find_candidate(index, &at, poll));
         at.slot = following(index, at.slot, poll)) {
        if (found->context != *context || found->word != word) continue;
        *context = (*at.slot & index->index_mask) - 1;
        return OPH_OK;
    }
    TRY(list_append(poll->call, index->grams, &(gram){*context, word, NAN, 0}, sizeof(gram)));
    uint64_t count = index->grams->bytes / sizeof(gram);
    *at.slot = at.tag | (uint32_t)count;
    *context = (uint32_t)count - 1;
    return 4 * count < 3 * slot_count(index) ? OPH_OK : gram_index_build(index, poll);
}

oph_code gram_index_extend(gram_index *index, int64_t count, uint32_t *contexts,
                           const int32_t *words, int64_t stride, poller *poll) {
    for (int64_t i = 0; i < count; i++) {
        __builtin_prefetch(home_of(index, contexts[i], words[i * stride]).slot);
    }
    for (int64_t i = 0; i < count; i++) {
        probe at = home_of(index, contexts[i], words[i * stride]);
        __builtin_prefetch(find_candidate(index, &at, poll));
    }
    for (int64_t i = 0; i < count; i++) TRY(extend(index, &contexts[i], words[i * stride], poll));
    return poll_after(poll, LOOKUP_WORK * count);
}
