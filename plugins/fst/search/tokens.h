/* The tokens of a search: the places that it has reached, with the best paths to each. */
#ifndef FST_SEARCH_TOKENS_H
#define FST_SEARCH_TOKENS_H

#include <math.h>
#include <stdbool.h>

#include "history.h"

enum { MOST_TOKENS = 1 << 28, MOST_PATHS = 256, NO_TOKEN = -1 };

/* A state of the graph, composed with the language model and with CTC's rules. */
typedef struct token {
    int32_t state;
    int32_t lm_state;   /* 0 with no model */
    int32_t last_label; /* which CTC lets repeat; epsilon after a blank, and without CTC */
} token;

/* The tokens after one step. Token i has `width` places from paths[i * width] on. Its paths fill
 * the first of them, by cost, and no two have the same words. */
typedef struct frontier {
    token *tokens;
    path *paths;
    int32_t count;
} frontier;

/* How a token was reached along epsilon arcs. */
typedef struct visit {
    int32_t next;     /* in the queue */
    int32_t depth;    /* the epsilon arcs at the end of its best path */
    int32_t ancestor; /* the token on that path at the last depth that was a power of two */
} visit;

/* An empty one is all zeros but for `width`. Growing moves every array. */
typedef struct token_set {
    int32_t width;
    int32_t capacity;
    frontier previous;
    frontier current;
    visit *visits;   /* for each current token */
    double *costs;   /* for pruning */
    uint32_t *slots; /* a hash table of the current tokens, each as `first_slot` + its index */
    uint32_t slot_mask;
    uint32_t first_slot; /* rises with each step, which empties the table */
    void *memory;        /* for oph_free */
} token_set;

/* Makes room for `count` tokens in each frontier, which is at most MOST_TOKENS. */
oph_code tokens_reserve(oph_call *call, token_set *set, int32_t count);

/* Makes the current tokens the previous ones, and leaves none current. */
void tokens_turn(token_set *set);

/* The slot of the current token `key`, or the empty one where it belongs. */
static inline uint32_t *tokens_probe(const token_set *set, token key) {
    uint64_t hash = (uint32_t)key.state * UINT64_C(0x9e3779b97f4a7c15) +
                    (uint32_t)key.lm_state * UINT64_C(0xc2b2ae3d27d4eb4f) +
                    (uint32_t)key.last_label * UINT64_C(0xd6e8feb86659fd93);
    for (uint32_t position = hash >> 34;; position++) {
        uint32_t *slot = &set->slots[position & set->slot_mask];
        if (*slot < set->first_slot) return slot;
        const token *known = &set->current.tokens[*slot - set->first_slot];
        if (known->state == key.state && known->lm_state == key.lm_state &&
            known->last_label == key.last_label)
            return slot;
    }
}

static inline void clear_paths(path *paths, int32_t count) {
    for (int32_t i = 0; i < count; i++) paths[i] = (path){INFINITY, NO_LINK, NO_FRAME};
}

/* The index of the current token `key`. If it is new, it has no paths; there must be room for it.
 * `width` is the set's, which a caller may know as a constant. */
static inline int32_t tokens_add(token_set *set, token key, int32_t width) {
    uint32_t *slot = tokens_probe(set, key);
    if (*slot >= set->first_slot) return (int32_t)(*slot - set->first_slot);
    int32_t index = set->current.count++;
    *slot = set->first_slot + index;
    set->current.tokens[index] = key;
    clear_paths(set->current.paths + (int64_t)index * width, width);
    return index;
}

/* Kaldi's options of these names. */
typedef struct pruning {
    double beam;
    int32_t max_active;
    int32_t min_active;
} pruning;

/* Drops previous tokens, of which there must be some, and keeps the order of the others. Returns
 * the beam for the next step, and gives the index of the best token. */
double tokens_prune(token_set *set, const pruning *limits, int32_t *out_best);

#endif
