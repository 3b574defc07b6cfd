/* Builds the acceptor of a backoff language model.
 *
 * A state is a history: the empty one, which is state 0, or an n-gram that a longer one extends or
 * that has a backoff weight. Shorter histories have lower numbers. An n-gram is an arc from its
 * context to its longest suffix that is a state, and a state's backoff arc leads to its longest
 * proper suffix that is one. Both suffixes are found by a step in the part of the table that is
 * already built, so it does not matter which of them the model has lost to pruning. */
#include "backoff.h"

#include <assert.h>
#include <math.h>
#include <string.h>

enum { EMPTY_HISTORY = 0 };
/* How far ahead reads are prefetched, and how often memory is given back. */
enum { LEAD = 8, DISCARD_BYTES = 1 << 18 };

/* An n-gram that will be an arc. */
typedef struct edge {
    int32_t word;
    float cost;
    int32_t state; /* that it is itself, or EMPTY_HISTORY if it is none */
} edge;

typedef struct backoff_arc {
    float weight;
    int32_t next_state;
} backoff_arc;

typedef struct plan {
    backoff_model *model;
    fst_builder *builder;
    const int32_t *labels;
    list *states; /* as the model's `grams`: for each, as in an edge; none for the longest */
    int64_t state_count;
    int32_t start;
    list edges;           /* by the state that they leave */
    list cursors;         /* uint32_t for each state: in `edges` */
    list backoffs;        /* for each state */
    int32_t *last_states; /* for each word, the last that was given an arc with it */
    /* The edge whose lookup is prefetched next, its state, and the end of that state's edges. */
    const edge *ahead, *ahead_end;
    int32_t ahead_state;
} plan;

static int64_t gram_count(const plan *work, int64_t level) {
    return (int64_t)(work->model->grams[level].bytes / sizeof(gram));
}

static int32_t own_state(const plan *work, int64_t level, int64_t index) {
    const int32_t *states = work->states[level].items;
    return states ? states[index] : EMPTY_HISTORY;
}

static oph_code number_states(plan *work, int64_t level) {
    int64_t count = gram_count(work, level);
    TRY(list_of_zeros(work->builder->call, &work->states[level], count * sizeof(int32_t)));
    int32_t *states = work->states[level].items;
    const gram *grams = work->model->grams[level].items;
    const gram *longer = work->model->grams[level + 1].items;
    for (int64_t i = 0; i < gram_count(work, level + 1); i++) {
        TRY(poll_after(&work->builder->poll, LOOKUP_WORK));
        states[longer[i].context] = 1;
    }
    for (int64_t i = 0; i < count; i++) {
        int32_t label = work->labels[grams[i].word];
        bool can_go_on = label != WORD_END && label != WORD_LEFT_OUT;
        if (!states[i] && (grams[i].backoff == 0 || !can_go_on)) continue;
        states[i] = (int32_t)work->state_count++;
        if (label == WORD_START) work->start = states[i];
    }
    return OPH_OK;
}

/* Replaces the context of each n-gram of a level with that context's state. */
static void find_sources(const plan *work, int64_t level) {
    gram *grams = work->model->grams[level].items;
    const int32_t *states = work->states[level - 1].items;
    for (int64_t i = 0, count = gram_count(work, level); i < count; i++) {
        grams[i].context = states[grams[i].context];
    }
}

/* Sets the final weights that the model has, and leaves the others NaN. */
static oph_code count_edges(const plan *work) {
    fst_builder *builder = work->builder;
    float *final_weights = builder->machine->final_weights;
    for (int64_t state = 0; state < work->state_count; state++) final_weights[state] = NAN;
    for (int64_t level = 0; level < work->model->order; level++) {
        if (level) find_sources(work, level);
        const gram *grams = work->model->grams[level].items;
        for (int64_t i = gram_count(work, level) - 1; i >= 0; i--) {
            TRY(poll_after(&builder->poll, 2 * LOOKUP_WORK));
            int32_t label = work->labels[grams[i].word];
            if (label == WORD_END) final_weights[grams[i].context] = grams[i].cost;
            builder->arc_counts[grams[i].context] += label > 0;
        }
    }
    return OPH_OK;
}

static oph_code place_edges(plan *work, int64_t level) {
    const gram *grams = work->model->grams[level].items;
    edge *edges = work->edges.items;
    uint32_t *cursors = work->cursors.items;
    backoff_arc *backoffs = work->backoffs.items;
    for (int64_t i = 0, count = gram_count(work, level); i < count; i++) {
        TRY(poll_after(&work->builder->poll, 2 * LOOKUP_WORK));
        if (i + 4 * LEAD < count) {
            __builtin_prefetch(&cursors[grams[i + 4 * LEAD].context]);
            __builtin_prefetch(&edges[cursors[grams[i + 2 * LEAD].context]]);
        }
        int32_t state = own_state(work, level, i);
        if (state != EMPTY_HISTORY)
            backoffs[state] = (backoff_arc){grams[i].backoff, EMPTY_HISTORY};
        if (work->labels[grams[i].word] < 0) continue;
        edges[cursors[grams[i].context]++] = (edge){grams[i].word, grams[i].cost, state};
    }
    list_discard(work->builder->call, &work->model->grams[level]);
    list_discard(work->builder->call, &work->states[level]);
    return OPH_OK;
}

static oph_code sort_edges(plan *work) {
    oph_call *call = work->builder->call;
    TRY(list_of_zeros(call, &work->cursors, work->state_count * sizeof(uint32_t)));
    uint32_t *cursors = work->cursors.items;
    uint64_t total = 0;
    for (int64_t state = 0; state < work->state_count; state++) {
        cursors[state] = (uint32_t)total;
        total += work->builder->arc_counts[state];
    }
    TRY(list_reserve(call, &work->edges, total * sizeof(edge)));
    TRY(list_reserve(call, &work->backoffs, work->state_count * sizeof(backoff_arc)));
    work->edges.bytes = total * sizeof(edge);
    work->backoffs.bytes = work->state_count * sizeof(backoff_arc);
    for (int64_t level = 0; level < work->model->order; level++) TRY(place_edges(work, level));
    list_discard(call, &work->cursors);
    return OPH_OK;
}

/* `backoff` is that of the state which the edge leaves, or NULL for the empty history. */
static fst_arc make_arc(const plan *work, const edge *entry, const backoff_arc *backoff) {
    int32_t label = work->labels[entry->word];
    fst_arc arc = {label, label, entry->cost, EMPTY_HISTORY};
    if (backoff) {
        fst_arc shorter = fst_step(&work->builder->machine->table, backoff->next_state, label,
                                   FST_EPSILON, INFINITY, &(int32_t){0});
        arc.next_state = shorter.next_state;
        if (isnan(arc.weight)) arc.weight = backoff->weight + shorter.weight;
    }
    if (entry->state != EMPTY_HISTORY) {
        assert(work->backoffs.items);
        ((backoff_arc *)work->backoffs.items)[entry->state].next_state = arc.next_state;
        arc.next_state = entry->state;
    }
    return arc;
}

/* Asks for what make_arc will read for a later edge. It is only a guess where the backoff arc of
 * that edge's state is not yet known. */
static void prefetch_edge(plan *work) {
    const fst *machine = work->builder->machine;
    const backoff_arc *backoffs = work->backoffs.items;
    while (work->ahead == work->ahead_end) {
        if (work->ahead_state + 1 == work->state_count) return;
        int32_t state = ++work->ahead_state;
        work->ahead_end += work->builder->arc_counts[state] - 1;
        if (state >= work->state_count - LEAD) continue;
        __builtin_prefetch(&machine->table.states[backoffs[state + LEAD].next_state + 1]);
        __builtin_prefetch(&machine->final_weights[backoffs[state + LEAD].next_state]);
    }
    if (work->ahead + LEAD < (const edge *)work->edges.items + work->edges.bytes / sizeof(edge)) {
        __builtin_prefetch(&work->labels[work->ahead[LEAD].word]);
        __builtin_prefetch(&work->last_states[work->ahead[LEAD].word]);
    }
    fst_state shorter = machine->table.states[backoffs[work->ahead_state].next_state + 1];
    const fst_bucket *home =
        &machine->table
             .buckets[shorter.first_bucket + fst_home(shorter, work->labels[work->ahead++->word])];
    __builtin_prefetch(home);
    __builtin_prefetch(home + 1);
}

static oph_code add_state(plan *work, int32_t state, const edge *edges, uint32_t count) {
    fst_builder *builder = work->builder;
    float *final_weights = builder->machine->final_weights;
    const backoff_arc *backoff = state ? (const backoff_arc *)work->backoffs.items + state : NULL;
    fst_arc *arc = builder->arcs;
    if (backoff) *arc++ = (fst_arc){FST_EPSILON, FST_EPSILON, backoff->weight, backoff->next_state};
    if (isnan(final_weights[state])) {
        final_weights[state] =
            backoff ? backoff->weight + final_weights[backoff->next_state] : INFINITY;
    }
    for (const edge *entry = edges; entry < edges + count; entry++) {
        if (backoff) prefetch_edge(work);
        *arc = make_arc(work, entry, backoff);
        arc += work->last_states[entry->word] != state;
        work->last_states[entry->word] = state;
    }
    TRY(poll_after(&builder->poll, LOOKUP_WORK * work->model->order * count));
    return builder_add_state(builder, state, (uint32_t)(arc - builder->arcs));
}

static oph_code add_states(plan *work) {
    fst_builder *builder = work->builder;
    uint32_t *arc_counts = builder->arc_counts;
    for (int64_t state = 1; state < work->state_count; state++) arc_counts[state]++;
    TRY(builder_lay_out(builder, LAYOUT_SMALL));
    work->last_states = array_create(builder->call, work->model->labels.bytes, 1);
    if (!work->last_states) return OPH_OUT_OF_MEMORY;
    memset(work->last_states, 0xff, work->model->labels.bytes);

    const edge *first = work->edges.items, *edges = first;
    work->ahead = work->ahead_end = first + arc_counts[EMPTY_HISTORY];
    for (int i = 0; i < 2 * LEAD; i++) prefetch_edge(work);
    uint64_t edges_discarded = 0, backoffs_discarded = 0;
    for (int32_t state = 0; state < work->state_count; state++) {
        uint32_t count = arc_counts[state] - (state != EMPTY_HISTORY);
        TRY(add_state(work, state, edges, count));
        edges += count;
        if ((edges - first) * sizeof(edge) - edges_discarded < DISCARD_BYTES) continue;
        list_discard_start(&work->edges, (edges - first) * sizeof(edge), &edges_discarded);
        list_discard_start(&work->backoffs, state * sizeof(backoff_arc), &backoffs_discarded);
    }
    return OPH_OK;
}

static oph_code build(plan *work) {
    int64_t order = work->model->order, total = 0;
    for (int64_t level = 0; level < order; level++) total += gram_count(work, level);
    if (total >= FST_MAX_STATES) {
        return FAIL(work->builder->call, OPH_LIMIT_EXCEEDED,
                    "%s has more than the limit of %d n-grams", work->builder->path,
                    FST_MAX_STATES);
    }
    for (int64_t level = 0; level < order - 1; level++) TRY(number_states(work, level));
    TRY(builder_start(work->builder, work->state_count, work->start));
    TRY(count_edges(work));
    TRY(sort_edges(work));
    return add_states(work);
}

oph_code backoff_build(backoff_model *model, fst_builder *builder) {
    oph_call *call = builder->call;
    list levels = {0};
    TRY(list_of_zeros(call, &levels, model->order * sizeof(list)));
    plan work = {model, builder, model->labels.items, levels.items, .state_count = 1};
    oph_code code = build(&work);
    for (int64_t level = 0; level < model->order; level++) list_discard(call, &work.states[level]);
    oph_free(call, levels.items);
    list_discard(call, &work.edges);
    list_discard(call, &work.cursors);
    list_discard(call, &work.backoffs);
    oph_free(call, work.last_states);
    return code;
}
