/* Works out what a graph's words cost with a language model, a bonus and boosts. */
#include "words.h"

#include <inttypes.h>

#include "../../shared/fst_errors.h"
#include "../chain.h"
#include "hash.h"

/* A prefix tree needs one sweep, and another to see that it is done. */
enum { MOST_LOOKAHEAD_SWEEPS = 16 };

/* A guess is added to a path's cost and later taken off, so a vast one would wipe that cost out. */
static const float DEAREST_GUESS = 1e6F;

/* Reads the whole model, the first time that it is used. */
static oph_code check_lm(oph_call *call, fst *lm, uint64_t *out_fingerprint) {
    *out_fingerprint = lm->search.lm_fingerprint;
    if (*out_fingerprint) return OPH_OK;
    if (lm->repeats.bytes || lm->start == FST_NO_STATE) {
        return FAIL(call, OPH_INVALID_ARGUMENT,
                    "\"lm\" %s; it must be a backoff model, such as an ARPA file gives",
                    lm->repeats.bytes ? "has a state with two arcs for one label" : "is empty");
    }
    fst_arc *arcs = array_create(call, lm->most_arcs, 2 * sizeof(fst_arc));
    if (!arcs) return OPH_OUT_OF_MEMORY;
    const symbol_table *symbols = fst_symbols(lm, true);
    uint64_t fingerprint = hash_append(symbols ? symbols_hash(symbols) : 0, lm->start);
    poller poll = {.call = call};
    oph_code code = OPH_OK;
    for (int32_t state = 0; state < lm->table.state_count && code == OPH_OK; state++) {
        uint32_t count;
        code = read_state(&poll, lm, "language model", state, arcs, &count, &fingerprint);
    }
    oph_free(call, arcs);
    if (code == OPH_OK) lm->search.lm_fingerprint = *out_fingerprint = fingerprint | 1;
    return code;
}

static oph_code fingerprint_options(oph_call *call, const word_options *options,
                                    uint64_t *out_fingerprint) {
    uint64_t hash = 0;
    if (options->lm) {
        TRY(check_lm(call, options->lm, &hash));
        hash = hash_append_cost(hash, options->backoff_label, options->lm_weight);
        hash = hash_append_cost(hash, 0, options->unknown_cost);
    }
    hash = hash_append_cost(hash, 0, options->word_bonus);
    for (int64_t i = 0; i < options->boost_count; i++) {
        hash = hash_append_cost(hash, options->boosted_labels[i], options->boosts[i]);
    }
    *out_fingerprint = hash;
    return OPH_OK;
}

/* What only working the costs out needs. */
typedef struct pricing {
    poller poll;
    const fst *machine;
    const search_graph *graph;
    const word_options *options;
    word_costs *costs;
    word_cost *words;
    float *lookahead;
    float *guesses; /* for each word */
    map word_of_label;
} pricing;

/* With the wrong label the model would never back off, and nothing else would show that. Kaldi's
 * backoff arcs read #0 and write epsilon. */
static oph_code check_backoffs(oph_call *call, const fst *lm, int32_t label) {
    fst_arc arc;
    if (lm->epsilon_count && label != FST_EPSILON) {
        return FAIL(call, OPH_INVALID_ARGUMENT,
                    "\"lm\" has epsilon arcs, so \"backoff_label\" must be 0, but it is %d", label);
    }
    if (lm->table.is_acceptor || fst_find(&lm->table, lm->start, label, &arc)) return OPH_OK;
    return FAIL(call, OPH_INVALID_ARGUMENT,
                "\"lm\" is no acceptor, and its start state has no arc with the label %d; if its "
                "backoff arcs read #0, set \"backoff_label\" to the label of that",
                label);
}

/* The state at the end of the start state's backoff arcs. */
static oph_code find_unigram_state(pricing *work) {
    const fst *lm = work->options->lm;
    chain walk = chain_from(&lm->table, work->options->backoff_label, lm->start);
    chain_event event;
    while ((event = chain_follow(&walk)) == CHAIN_MOVED) TRY(poll_after(&work->poll, LOOKUP_WORK));
    work->costs->unigram_state = walk.state;
    return event == CHAIN_CYCLE ? fst_fail_cycle(work->poll.call, lm->start, walk.label) : OPH_OK;
}

/* Epsilon and the backoff label are not words of the model. */
static int32_t as_lm_word(const pricing *work, int32_t label) {
    return label == FST_EPSILON || label == work->options->backoff_label ? FST_NO_LABEL : label;
}

/* Words are matched by name if both sides have names, and otherwise by label. */
static oph_code match_words(pricing *work) {
    const symbol_table *names = fst_symbols(work->machine, false);
    const symbol_table *lm_names = fst_symbols(work->options->lm, true);
    bool is_by_name = names && lm_names;
    if (!is_by_name && (names || lm_names) && (names ? names : lm_names)->has_own_labels) {
        return FAIL(work->poll.call, OPH_INVALID_ARGUMENT,
                    "the words of %s were numbered in loading it, and those of %s have no names to "
                    "match them by; give its OpenFstLoad a symbol file as \"%s\"",
                    names ? "the graph" : "\"lm\"", names ? "\"lm\"" : "the graph",
                    names ? "isymbols" : "osymbols");
    }
    if (lm_names) {
        /* KenLM takes either spelling, and LibriSpeech's models have the second. */
        int32_t unknown = symbols_label(lm_names, (oph_string){"<unk>", 5});
        if (unknown < 0) unknown = symbols_label(lm_names, (oph_string){"<UNK>", 5});
        work->costs->unknown_label = as_lm_word(work, unknown);
    }
    bool has_match = !is_by_name || work->graph->word_count == 1;
    for (int32_t word = 1; word < work->graph->word_count; word++) {
        int32_t label = work->graph->word_labels[word];
        if (is_by_name) label = symbols_label(lm_names, symbols_name(names, label));
        work->words[word].lm_label = as_lm_word(work, label);
        has_match |= work->words[word].lm_label != FST_NO_LABEL;
        TRY(poll_after(&work->poll, 4 * LOOKUP_WORK));
    }
    if (has_match) return OPH_OK;
    oph_string example = symbols_name(names, work->graph->word_labels[1]);
    return FAIL(work->poll.call, OPH_INVALID_ARGUMENT,
                "\"lm\" has none of the graph's words, such as \"%.*s\"; check their case",
                example.length < 100 ? (int)example.length : 100, example.data);
}

/* A word's unigram cost, or infinity. */
static float unigram_cost(const pricing *work, int32_t word) {
    int32_t backoffs = 0;
    fst_arc arc = lm_step(work->costs, work->options->lm, work->costs->unigram_state,
                          work->words[word].lm_label, &backoffs);
    return arc.weight == INFINITY ? INFINITY : work->costs->lm_weight * arc.weight;
}

static oph_code add_boosts(pricing *work) {
    oph_call *call = work->poll.call;
    const word_options *options = work->options;
    if (!options->boost_count) return OPH_OK;
    map *words = &work->word_of_label;
    for (int32_t word = 0; word < work->graph->word_count; word++) {
        TRY(map_add(call, words, work->graph->word_labels[word], word));
    }
    for (int64_t i = 0; i < options->boost_count; i++) {
        int32_t label = options->boosted_labels[i], word = map_find(words, label);
        if (word == 0) continue;
        if (word < 0) {
            return FAIL(call, OPH_INVALID_ARGUMENT,
                        "boosted_labels[%" PRId64 "] is %d, which no arc of the graph outputs; add "
                        "the word to the lexicon, or leave it out",
                        i, label);
        }
        work->words[word].bonus = options->word_bonus + options->boosts[i];
        if (!isfinite(work->words[word].bonus)) {
            return FAIL(call, OPH_INVALID_ARGUMENT, "boosts[%" PRId64 "] is %g; it must be finite",
                        i, options->boosts[i]);
        }
        if (options->lm && work->words[word].lm_label == FST_NO_LABEL &&
            unigram_cost(work, word) == INFINITY) {
            return FAIL(call, OPH_INVALID_ARGUMENT,
                        "boosted_labels[%" PRId64 "] is %d, a word that \"lm\" lacks and so "
                        "forbids; set \"unknown_cost\"",
                        i, label);
        }
    }
    return OPH_OK;
}

/* Guesses run from 0, for the likeliest word, to the result. No boost takes one below 0, or a large
 * one would push every other word out of the beam before it had begun. */
static float guess_words(pricing *work) {
    float least = INFINITY, most = 0;
    for (int32_t word = 1; word < work->graph->word_count; word++) {
        work->guesses[word] = unigram_cost(work, word);
        if (work->guesses[word] < least) least = work->guesses[word];
    }
    for (int32_t word = 1; word < work->graph->word_count; word++) {
        float boost = work->words[word].bonus - work->options->word_bonus;
        float guess = work->guesses[word] - boost - least;
        work->guesses[word] = guess = guess > 0 ? guess : 0;
        if (guess > most && guess < INFINITY) most = guess;
    }
    return most < DEAREST_GUESS ? most : DEAREST_GUESS;
}

/* Gives each state the least guess of the words that can come next, or 0 if the path can end. */
static oph_code look_ahead(pricing *work) {
    const search_graph *graph = work->graph;
    float most = guess_words(work), *lookahead = work->lookahead;
    for (int32_t state = 0; state < graph->state_count; state++) {
        lookahead[state] = graph->final_weights[state] < INFINITY ? 0 : most;
    }
    bool has_changed = true;
    for (int sweep = 0; has_changed && sweep < MOST_LOOKAHEAD_SWEEPS; sweep++) {
        has_changed = false;
        for (int32_t state = graph->state_count - 1; state >= 0; state--) {
            const search_arc *arc = graph->arcs + graph->states[state].epsilons;
            const search_arc *end = graph->arcs + graph->states[state + 1].epsilons;
            TRY(poll_after(&work->poll, LOOKUP_WORK * (1 + end - arc)));
            float least = lookahead[state];
            for (; arc < end; arc++) {
                float guess = arc->word ? work->guesses[arc->word] : lookahead[arc->next_state];
                if (guess < least) least = guess;
            }
            has_changed |= least < lookahead[state];
            lookahead[state] = least;
        }
    }
    return OPH_OK;
}

static oph_code price(pricing *work, uint64_t fingerprint) {
    const word_options *options = work->options;
    int32_t word_count = work->graph->word_count;
    uint64_t bytes = sizeof(word_costs) + word_count * sizeof(word_cost) +
                     (options->lm ? work->graph->state_count * sizeof(float) : 0);
    work->costs = oph_allocate(work->poll.call, bytes);
    work->guesses = array_create(work->poll.call, word_count, sizeof(float));
    if (!work->costs || !work->guesses) return OPH_OUT_OF_MEMORY;
    work->words = (word_cost *)(work->costs + 1);
    work->lookahead = options->lm ? (float *)(work->words + word_count) : NULL;
    *work->costs = (word_costs){
        .head = {.users = 1, .bytes = bytes, .fingerprint = fingerprint},
        .backoff_label = options->backoff_label,
        .unknown_label = FST_NO_LABEL,
        .lm_weight = options->lm_weight,
        .unknown_cost = options->unknown_cost,
        .words = work->words,
        .lookahead = work->lookahead,
    };
    for (int32_t word = 0; word < word_count; word++) {
        work->words[word] = (word_cost){FST_NO_LABEL, options->word_bonus};
    }
    if (!options->lm) return add_boosts(work);
    TRY(check_backoffs(work->poll.call, options->lm, options->backoff_label));
    TRY(find_unigram_state(work));
    TRY(match_words(work));
    TRY(add_boosts(work));
    return look_ahead(work);
}

static word_costs *cache_find(search_cache *cache, uint64_t fingerprint) {
    cached *found = NULL;
    pthread_mutex_lock(&cache->lock);
    for (int i = 0; i < CACHED_WORD_COSTS && cache->word_costs[i] && !found; i++) {
        if (cache->word_costs[i]->fingerprint == fingerprint) found = cache->word_costs[i];
    }
    if (found) found->users++;
    pthread_mutex_unlock(&cache->lock);
    return (word_costs *)found;
}

static void cache_add(oph_call *call, search_cache *cache, cached *block) {
    block->users++;
    pthread_mutex_lock(&cache->lock);
    cached *oldest = cache->word_costs[CACHED_WORD_COSTS - 1];
    memmove(cache->word_costs + 1, cache->word_costs, (CACHED_WORD_COSTS - 1) * sizeof block);
    cache->word_costs[0] = block;
    cache->bytes += block->bytes - (oldest ? oldest->bytes : 0);
    pthread_mutex_unlock(&cache->lock);
    cached_release(call, oldest);
}

oph_code word_costs_acquire(oph_call *call, fst *machine, const search_graph *graph,
                            const word_options *options, word_costs *known,
                            word_costs **out_costs) {
    *out_costs = NULL;
    if (!options->lm && options->word_bonus == 0 && !options->boost_count) return OPH_OK;
    uint64_t fingerprint;
    TRY(fingerprint_options(call, options, &fingerprint));
    fingerprint = hash_append(fingerprint, graph->head.fingerprint);
    if (known && known->head.fingerprint == fingerprint) {
        known->head.users++;
        *out_costs = known;
        return OPH_OK;
    }
    *out_costs = cache_find(&machine->search, fingerprint);
    if (*out_costs) return OPH_OK;
    pricing work = {.poll = {.call = call}, .machine = machine, .graph = graph, .options = options};
    oph_code code = price(&work, fingerprint);
    oph_free(call, work.guesses);
    oph_free(call, work.word_of_label.slots);
    if (code == OPH_OK) {
        cache_add(call, &machine->search, &work.costs->head);
        *out_costs = work.costs;
    } else {
        oph_free(call, work.costs);
    }
    return code;
}
