/* A walk along backoff arcs. */
#ifndef FST_CHAIN_H
#define FST_CHAIN_H

#include "fst.h"

typedef struct chain {
    const fst_table *table;
    int32_t label;
    int32_t state;
    float cost; /* of the arcs that it has followed */
    int32_t length;
    fst_arc arc; /* the last backoff arc that it saw */
} chain;

typedef enum chain_event { CHAIN_MOVED, CHAIN_ENDED, CHAIN_SELF_LOOP, CHAIN_CYCLE } chain_event;

static inline chain chain_from(const fst_table *table, int32_t backoff_label, int32_t state) {
    return (chain){.table = table, .label = backoff_label, .state = state, .cost = -0.0F};
}

static inline chain_event chain_follow(chain *walk) {
    if (!fst_find(walk->table, walk->state, walk->label, &walk->arc)) return CHAIN_ENDED;
    if (walk->arc.next_state == walk->state) return CHAIN_SELF_LOOP;
    if (++walk->length == walk->table->state_count) return CHAIN_CYCLE;
    walk->cost += walk->arc.weight;
    walk->state = walk->arc.next_state;
    return CHAIN_MOVED;
}

static inline int64_t chain_work(const chain *walk) {
    return LOOKUP_WORK * (1 + (int64_t)walk->length);
}

/* Backs off until a state is final, which CHAIN_MOVED says that it now is. */
static inline chain_event chain_find_final(chain *walk, const float *final_weights) {
    chain_event event = CHAIN_MOVED;
    while (event == CHAIN_MOVED && final_weights[walk->state] == INFINITY) {
        event = chain_follow(walk);
    }
    return event;
}

#endif
