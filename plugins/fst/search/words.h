/* What a graph's words cost beyond its own weights: a language model, a bonus and boosts. */
#ifndef FST_SEARCH_WORDS_H
#define FST_SEARCH_WORDS_H

#include <math.h>

#include "graph.h"

typedef struct word_options {
    fst *lm; /* or NULL */
    int32_t backoff_label;
    float lm_weight;
    float word_bonus;
    float unknown_cost; /* NaN to use the model's <unk> */
    int64_t boost_count;
    const int32_t *boosted_labels;
    const float *boosts;
} word_options;

typedef struct word_cost {
    int32_t lm_label; /* FST_NO_LABEL if the model has no such word */
    float bonus;      /* with its boost */
} word_cost;

/* It depends on the contents of the model but does not point to it, so it may outlive it. */
typedef struct word_costs {
    cached head;
    int32_t backoff_label;
    int32_t unknown_label; /* the model's <unk>, or FST_NO_LABEL */
    int32_t unigram_state;
    float lm_weight;
    float unknown_cost;
    const word_cost *words; /* as the graph numbers them */
    /* With a model, for each state of the graph: a guess at the cost of the next word. A lexicon
     * names a word only at its end, so without this, pruning would favour unfinished words. A path
     * carries the guess of the state that it is in, so no finished path's cost changes. */
    const float *lookahead;
} word_costs;

/* The costs for `options`, for cached_release; or NULL if the options add nothing. They are worked
 * out unless they are `known`, which may be NULL, or among the last few of `machine`.
 * [any thread] */
oph_code word_costs_acquire(oph_call *call, fst *machine, const search_graph *graph,
                            const word_options *options, word_costs *known, word_costs **out_costs);

/* The model's arc for a word, through backoff arcs, with its weight not yet scaled. It leads to
 * FST_NO_STATE if the word is impossible, and to FST_BACKOFF_CYCLE if the model is broken. */
static inline fst_arc lm_step(const word_costs *costs, const fst *lm, int32_t state, int32_t label,
                              int32_t *backoffs) {
    fst_arc arc = fst_step(&lm->table, state, label, costs->backoff_label, INFINITY, backoffs);
    if (arc.next_state != FST_NO_STATE) return arc;
    if (!isnan(costs->unknown_cost)) {
        return (fst_arc){label, label, costs->unknown_cost, costs->unigram_state};
    }
    return fst_step(&lm->table, state, costs->unknown_label, costs->backoff_label, INFINITY,
                    backoffs);
}

#endif
