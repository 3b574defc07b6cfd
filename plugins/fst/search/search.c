/* Viterbi beam search by token passing. Its pruning follows Kaldi's FasterDecoder.
 *
 * A step moves each token along the arcs that read something, and then follows epsilon arcs. Those
 * may have negative weights, so they are relaxed from a queue, as Bellman and Ford do.
 *
 * A token keeps its n best paths with distinct words. That loses none of the n best in the end,
 * since paths that meet in a token have the same ways on. */
#include "search.h"

#include <float.h>

#include "../../shared/fst_errors.h"
#include "../chain.h"
#include "hash.h"

/* The functions that take a `mode` are compiled for each use, with it as a constant. */
#define SPECIALIZED static inline __attribute__((always_inline))
typedef enum search_mode {
    PLAIN,    /* one path for each token, and only the graph's own costs */
    TEXT,     /* likewise, and only to states that can read on */
    ONE_BEST, /* one path for each token */
    N_BEST,
} search_mode;

enum { NOT_QUEUED = -2, PREFETCH_LEAD = 8, FEWEST_LINKS_TO_COLLECT = 4096 };

static search_mode mode_of(const search_setup *setup) {
    if (setup->nbest > 1) return N_BEST;
    return setup->words || setup->ctc_blank != NO_BLANK ? ONE_BEST : PLAIN;
}

SPECIALIZED int32_t width_of(const search *self, search_mode mode) {
    return mode == N_BEST ? self->tokens.width : 1;
}

static void stop(search *self, oph_code code) {
    if (self->poll->code == OPH_OK) self->poll->code = code;
}

static void stop_at_fault(search *self, search_fault fault) {
    if (self->poll->code == OPH_OK) self->fault = fault;
    stop(self, fault.kind == TOO_LARGE ? OPH_LIMIT_EXCEEDED : OPH_INVALID_ARGUMENT);
}

/* Makes room for another token, and a word for each of its paths. */
static __attribute__((noinline)) bool grow(search *self) {
    oph_call *call = self->poll->call;
    if (self->tokens.current.count == MOST_TOKENS || self->words.count > INT32_MAX - MOST_PATHS) {
        stop_at_fault(self, (search_fault){TOO_LARGE, 0});
    }
    if (self->poll->code == OPH_OK) {
        stop(self, tokens_reserve(call, &self->tokens, self->tokens.current.count + 1));
    }
    if (self->poll->code == OPH_OK) {
        stop(self, history_reserve(call, &self->words, self->words.count + self->tokens.width));
    }
    return self->poll->code == OPH_OK;
}

/* ---- One arc ---- */

/* A token with a copy of its paths, since the tokens may move or change while it is left. */
typedef struct origin {
    token token;
    path paths[MOST_PATHS];
} origin;

/* An arc of the composed graph. */
typedef struct move {
    token to;
    double cost;
    int32_t word;        /* as the graph numbers them */
    int32_t start_frame; /* this frame if the move can begin a word, or else NO_FRAME */
} move;

SPECIALIZED void copy_origin(const search *self, const frontier *tokens, int64_t index,
                             origin *out_from, search_mode mode) {
    int32_t width = width_of(self, mode);
    out_from->token = tokens->tokens[index];
    memcpy(out_from->paths, tokens->paths + index * width, width * sizeof(path));
}

static void add_word_cost(search *self, move *step) {
    const word_costs *costs = self->setup->words;
    word_cost entry = costs->words[step->word];
    step->cost -= entry.bonus;
    if (!self->setup->lm) return;
    int32_t backoffs = 0;
    fst_arc arc = lm_step(costs, self->setup->lm, step->to.lm_state, entry.lm_label, &backoffs);
    self->poll->work += LOOKUP_WORK * (int64_t)backoffs;
    if (arc.next_state == FST_BACKOFF_CYCLE) {
        stop_at_fault(self, (search_fault){BACKOFF_CYCLE, step->to.lm_state});
    }
    bool is_possible = arc.next_state >= 0 && arc.weight < INFINITY;
    step->cost += is_possible ? (double)costs->lm_weight * arc.weight : INFINITY;
    step->to.lm_state = arc.next_state;
}

/* The move along `arc`, whose weight and score are `cost`. It has yet to read anything. */
SPECIALIZED move follow(search *self, token from, const search_arc *arc, double cost,
                        search_mode mode) {
    move step = {{arc->next_state, 0, FST_EPSILON}, cost, arc->word, NO_FRAME};
    if (mode == PLAIN || mode == TEXT) return step;
    step.to.lm_state = from.lm_state;
    step.to.last_label = from.last_label;
    const word_costs *costs = self->setup->words;
    if (!costs) return step;
    if (arc->word) add_word_cost(self, &step);
    if (costs->lookahead) {
        step.cost += (double)costs->lookahead[arc->next_state] - costs->lookahead[from.state];
    }
    return step;
}

/* The hash of the words of `from`, and then that of the move, if it has one. */
static inline uint64_t hash_after(const search *self, const path *from, const move *step) {
    uint64_t hash = history_hash(&self->words, from->link);
    return step->word ? hash_append(hash, self->setup->graph->word_labels[step->word]) : hash;
}

/* The path that goes on from `from`, at the total `cost`. There must be room for its word. */
static inline path extend(search *self, const path *from, const move *step, double cost) {
    int32_t start_frame = from->start_frame == NO_FRAME ? step->start_frame : from->start_frame;
    if (!step->word) return (path){cost, from->link, start_frame};
    int32_t frame = self->frame_count ? self->frame_count - 1 : 0;
    word output = {self->setup->graph->word_labels[step->word],
                   start_frame == NO_FRAME ? frame : start_frame, frame};
    self->words.links[self->words.count] =
        (word_link){hash_after(self, from, step), from->link, output};
    return (path){cost, self->words.count++, NO_FRAME};
}

typedef enum change { UNCHANGED, NEW_RUNNER_UP, NEW_BEST } change;

/* Merges the paths `from`, after a move, into those of a token. A path goes before another only if
 * it is cheaper by more than `tolerance`; if it is cheaper by less, it takes the other's cost. */
static change merge_paths(search *self, const path *from, const move *step, double tolerance,
                          path *into) {
    int32_t width = self->tokens.width;
    if (poll_after(self->poll, width * (int64_t)sizeof(path)) != OPH_OK) return UNCHANGED;
    change result = UNCHANGED;
    for (const path *source = from; source < from + width; source++) {
        double cost = source->cost + step->cost;
        if (!(cost <= self->cutoff && cost + tolerance < into[width - 1].cost)) break;
        uint64_t hash = hash_after(self, source, step);
        int32_t at = 0; /* the path that must go: the one with these words, or else the last */
        while (at < width - 1 && into[at].cost < INFINITY &&
               history_hash(&self->words, into[at].link) != hash) {
            at++;
        }
        self->poll->work += 4 * (1 + at);
        if (cost + tolerance >= into[at].cost) continue;
        for (; at && cost + tolerance < into[at - 1].cost; at--) into[at] = into[at - 1];
        if (at && cost < into[at - 1].cost) cost = into[at - 1].cost;
        into[at] = extend(self, source, step, cost);
        if (result == UNCHANGED) result = at ? NEW_RUNNER_UP : NEW_BEST;
    }
    return result;
}

/* Makes a move that is within the cutoff, and gives the index of the token that it leads to. */
SPECIALIZED change arrive(search *self, const origin *from, const move *step, double tolerance,
                          int32_t *out_index, search_mode mode) {
    token_set *tokens = &self->tokens;
    int32_t width = width_of(self, mode);
    if (tokens->current.count == tokens->capacity ||
        (step->word && self->words.count > self->words.capacity - width)) {
        if (!grow(self)) return UNCHANGED;
    }
    *out_index = tokens_add(tokens, step->to, width);
    path *into = tokens->current.paths + (int64_t)*out_index * width;
    if (mode == N_BEST) return merge_paths(self, from->paths, step, tolerance, into);
    double cost = from->paths[0].cost + step->cost;
    if (cost + tolerance >= into->cost) return UNCHANGED;
    *into = extend(self, from->paths, step, cost);
    return NEW_BEST;
}

static inline bool can_read_on(const search *self, const search_arc *arc) {
    return self->setup->next_labels[arc->next_state] & self->wanted;
}

/* ---- Epsilon arcs ---- */

typedef struct queue {
    int32_t first;
    int32_t last;
} queue;

static inline void enqueue(search *self, queue *waiting, int32_t index) {
    search_state arcs = self->setup->graph->states[self->tokens.current.tokens[index].state];
    visit *visits = self->tokens.visits;
    if (arcs.epsilons == arcs.emitting || visits[index].next != NOT_QUEUED) return;
    visits[index].next = NO_TOKEN;
    *(waiting->first == NO_TOKEN ? &waiting->first : &visits[waiting->last].next) = index;
    waiting->last = index;
}

/* A best path can come to a token twice only by a negative cycle. Comparing with one ancestor, as
 * Brent does, shows that within a few laps; counting arcs is sure to. */
static inline void note_visit(search *self, visit from, int32_t index) {
    int32_t depth = from.depth + 1;
    if (index == from.ancestor || depth >= self->tokens.current.count) {
        int32_t state = self->tokens.current.tokens[index].state;
        stop_at_fault(self, (search_fault){NEGATIVE_CYCLE, state});
    }
    self->tokens.visits[index].depth = depth;
    self->tokens.visits[index].ancestor = depth & (depth - 1) ? from.ancestor : index;
}

SPECIALIZED oph_code follow_epsilons(search *self, search_mode mode) {
    const search_graph *graph = self->setup->graph;
    if (!graph->has_epsilons) return self->poll->code;
    token_set *tokens = &self->tokens;
    queue waiting = {NO_TOKEN, NO_TOKEN};
    for (int32_t i = 0; i < tokens->current.count; i++) {
        tokens->visits[i] = (visit){NOT_QUEUED, 0, i};
        enqueue(self, &waiting, i);
    }
    origin from;
    while (waiting.first != NO_TOKEN) {
        visit reached = tokens->visits[waiting.first];
        copy_origin(self, &tokens->current, waiting.first, &from, mode);
        tokens->visits[waiting.first].next = NOT_QUEUED;
        waiting.first = reached.next;
        if (from.paths[0].cost > self->cutoff) continue;
        search_state arcs = graph->states[from.token.state];
        double tolerance = epsilon_tolerance(from.paths[0].cost);
        for (uint32_t i = arcs.epsilons; i < arcs.emitting; i++) {
            if (mode == TEXT && !can_read_on(self, &graph->arcs[i])) continue;
            move step = follow(self, from.token, &graph->arcs[i], graph->arcs[i].weight, mode);
            if (from.paths[0].cost + step.cost > self->cutoff) continue;
            int32_t index, count = tokens->current.count;
            change result = arrive(self, &from, &step, tolerance, &index, mode);
            if (result == UNCHANGED) continue;
            if (index == count) tokens->visits[index].next = NOT_QUEUED;
            if (result == NEW_BEST) note_visit(self, reached, index);
            enqueue(self, &waiting, index);
        }
        TRY(poll_after(self->poll, LOOKUP_WORK * (int64_t)(arcs.emitting - arcs.epsilons)));
    }
    return self->poll->code;
}

/* ---- Steps ---- */

static void check_step_count(search *self, int64_t count) {
    if (count > INT32_MAX - self->frame_count) stop_at_fault(self, (search_fault){TOO_LARGE, 0});
}

static void begin_step(search *self) {
    frontier *tokens = &self->tokens.current;
    if (self->words.count >= self->collect_at) {
        int64_t path_count = (int64_t)tokens->count * self->tokens.width;
        history_collect(&self->words, tokens->paths, path_count);
        int64_t next = 2 * (self->words.count + path_count) + FEWEST_LINKS_TO_COLLECT;
        self->collect_at = next < INT32_MAX ? (int32_t)next : INT32_MAX;
    }
    tokens_turn(&self->tokens);
    self->frame_count++;
    self->cutoff = DBL_MAX;
}

/* With `only_looks`, it lowers the cutoff and makes no token. A move must be within the cutoff both
 * with its word's costs and at `bare_cost`, without them. So the beam counts from the dearer of the
 * two, or a move with a large bonus would set a cutoff that not even it is within. */
SPECIALIZED void try_move(search *self, const origin *from, const move *step, double bare_cost,
                          bool only_looks, search_mode mode) {
    double cost = from->paths[0].cost + (bare_cost > step->cost ? bare_cost : step->cost);
    if (!(cost <= self->cutoff)) return;
    if (cost + self->beam < self->cutoff) self->cutoff = cost + self->beam;
    int32_t index;
    if (only_looks) return;
    __builtin_prefetch(&self->setup->graph->states[step->to.state]);
    arrive(self, from, step, 0, &index, mode);
}

/* Moves a previous token on by one frame, whose scores are `row`. */
SPECIALIZED void leave_token(search *self, int32_t index, const float *row, bool only_looks,
                             search_mode mode) {
    const search_setup *setup = self->setup;
    const double scale = setup->acoustic_scale;
    const int64_t offset = setup->label_offset;
    const bool is_ctc = mode != PLAIN && setup->ctc_blank != NO_BLANK;
    origin from;
    copy_origin(self, &self->tokens.previous, index, &from, mode);
    int32_t last_label = from.token.last_label;
    if (is_ctc) {
        move stay = {from.token, -scale * row[setup->ctc_blank], 0, NO_FRAME};
        stay.to.last_label = FST_EPSILON;
        try_move(self, &from, &stay, stay.cost, only_looks, mode);
        if (last_label != FST_EPSILON) {
            stay = (move){from.token, -scale * row[last_label - offset], 0, NO_FRAME};
            try_move(self, &from, &stay, stay.cost, only_looks, mode);
        }
    }
    const search_state *state = &setup->graph->states[from.token.state];
    const search_arc *arc = setup->graph->arcs + state->emitting;
    const search_arc *end = setup->graph->arcs + state[1].epsilons;
    self->poll->work += LOOKUP_WORK + (end - arc) * (int64_t)sizeof *arc;
    for (; arc < end; arc++) {
        double cost = arc->weight - scale * row[arc->label - offset];
        if (!(from.paths[0].cost + cost <= self->cutoff)) continue;
        if (is_ctc && arc->label == last_label) continue;
        if (is_ctc && arc->label - offset == setup->ctc_blank) {
            stop_at_fault(self, (search_fault){READS_BLANK, from.token.state});
        }
        move step = follow(self, from.token, arc, cost, mode);
        if (is_ctc) step.to.last_label = arc->label;
        if (arc->next_state != from.token.state) step.start_frame = self->frame_count - 1;
        try_move(self, &from, &step, cost, only_looks, mode);
    }
}

SPECIALIZED oph_code read_frame(search *self, const float *row, search_mode mode) {
    const search_graph *graph = self->setup->graph;
    const frontier *previous = &self->tokens.previous;
    begin_step(self);
    if (!previous->count) return poll_after(self->poll, LOOKUP_WORK);
    int32_t best;
    self->beam = tokens_prune(&self->tokens, &self->setup->limits, &best);
    leave_token(self, best, row, true, mode);
    for (int32_t i = 0; i < previous->count; i++) {
        if (i + PREFETCH_LEAD < previous->count) {
            int32_t later = previous->tokens[i + PREFETCH_LEAD].state;
            __builtin_prefetch(graph->arcs + graph->states[later].emitting);
        }
        leave_token(self, i, row, false, mode);
        TRY(poll_after(self->poll, 0));
    }
    return follow_epsilons(self, mode);
}

oph_code search_read_frames(search *self, const float *log_probs, int64_t frame_count,
                            int64_t column_count) {
    check_step_count(self, frame_count);
    search_mode mode = mode_of(self->setup);
    for (int64_t i = 0; i < frame_count && self->poll->code == OPH_OK; i++) {
        const float *row = log_probs + i * column_count;
        if (mode == PLAIN) read_frame(self, row, PLAIN);
        if (mode == ONE_BEST) read_frame(self, row, ONE_BEST);
        if (mode == N_BEST) read_frame(self, row, N_BEST);
    }
    return self->poll->code;
}

/* The first of the arcs whose label is not below `label`. */
static const search_arc *find_label(const search_arc *arcs, uint32_t count, int32_t label) {
    while (count) {
        uint32_t half = count / 2;
        bool is_below = (uint32_t)arcs[half].label < (uint32_t)label;
        arcs += is_below ? count - half : 0;
        count = half;
    }
    return arcs;
}

static oph_code read_label(search *self, int32_t label) {
    const search_graph *graph = self->setup->graph;
    begin_step(self);
    origin from;
    for (int32_t i = 0; i < self->tokens.previous.count; i++) {
        copy_origin(self, &self->tokens.previous, i, &from, TEXT);
        const search_state *state = &graph->states[from.token.state];
        const search_arc *end = graph->arcs + state[1].epsilons;
        const search_arc *first =
            find_label(graph->arcs + state->emitting, state[1].epsilons - state->emitting, label);
        const search_arc *arc = first;
        for (; arc < end && arc->label == label; arc++) {
            if (!can_read_on(self, arc)) continue;
            move step = follow(self, from.token, arc, arc->weight, TEXT);
            int32_t index;
            arrive(self, &from, &step, 0, &index, TEXT);
        }
        TRY(poll_after(self->poll, LOOKUP_WORK * (1 + arc - first)));
    }
    return follow_epsilons(self, TEXT);
}

oph_code search_read_text(search *self, const int32_t *labels, int64_t count) {
    check_step_count(self, count);
    for (int64_t i = 0; i < count && self->tokens.current.count && self->poll->code == OPH_OK;
         i++) {
        self->wanted = label_set_of(i + 1 < count ? labels[i + 1] : FST_EPSILON);
        read_label(self, labels[i]);
    }
    return self->poll->code;
}

/* ---- The start and the end ---- */

search search_create(const search_setup *setup, poller *poll) {
    return (search){.setup = setup, .poll = poll, .tokens = {.width = setup->nbest}};
}

void search_clear(oph_call *call, search *self) {
    oph_free(call, self->tokens.memory);
    oph_free(call, self->words.links);
}

static double lookahead_of(const search_setup *setup, int32_t state) {
    return setup->lm ? setup->words->lookahead[state] : 0;
}

static void begin_at(search *self, int32_t state) {
    const search_setup *setup = self->setup;
    tokens_turn(&self->tokens);
    self->words.count = self->frame_count = 0;
    self->collect_at = FEWEST_LINKS_TO_COLLECT;
    self->cutoff = DBL_MAX;
    if (!grow(self) || state == FST_NO_STATE) return;
    token start = {state, setup->lm ? setup->lm->start : 0, FST_EPSILON};
    tokens_add(&self->tokens, start, setup->nbest);
    self->tokens.current.paths[0].cost = lookahead_of(setup, state);
}

oph_code search_start(search *self) {
    begin_at(self, self->setup->graph->start);
    if (mode_of(self->setup) == PLAIN) return follow_epsilons(self, PLAIN);
    return follow_epsilons(self, N_BEST);
}

oph_code search_epsilons_from(search *self, int32_t state) {
    begin_at(self, state);
    self->wanted = ~(label_set)0;
    return follow_epsilons(self, TEXT);
}

/* A state of the model that is not final backs off, as for a word. */
static double final_cost(search *self, token at) {
    const search_setup *setup = self->setup;
    double cost = setup->graph->final_weights[at.state];
    if (!setup->lm || cost == INFINITY) return cost;
    chain walk = chain_from(&setup->lm->table, setup->words->backoff_label, at.lm_state);
    chain_event event = chain_find_final(&walk, setup->lm->final_weights);
    self->poll->work += chain_work(&walk);
    if (event == CHAIN_CYCLE) stop_at_fault(self, (search_fault){BACKOFF_CYCLE, at.lm_state});
    if (event != CHAIN_MOVED || walk.cost == INFINITY) return INFINITY;
    double lm_cost = (double)walk.cost + setup->lm->final_weights[walk.state];
    return cost + setup->words->lm_weight * lm_cost;
}

/* Merges the paths of all the tokens into `best`. */
static oph_code merge_tokens(search *self, bool must_end, path *best) {
    const frontier *tokens = &self->tokens.current;
    self->cutoff = DBL_MAX;
    for (int64_t i = 0; i < tokens->count; i++) {
        move end = {.cost = must_end ? final_cost(self, tokens->tokens[i]) : 0};
        end.cost -= lookahead_of(self->setup, tokens->tokens[i].state);
        merge_paths(self, tokens->paths + i * self->tokens.width, &end, 0, best);
        TRY(poll_after(self->poll, LOOKUP_WORK));
    }
    return OPH_OK;
}

oph_code search_best(search *self, bool may_end, hypothesis *out_best, bool *out_has_ended) {
    path best[MOST_PATHS] = {{INFINITY, NO_LINK, NO_FRAME}};
    clear_paths(best, self->tokens.width);
    if (may_end) TRY(merge_tokens(self, true, best));
    *out_has_ended = best[0].cost < INFINITY;
    if (!*out_has_ended) TRY(merge_tokens(self, false, best));
    for (int32_t i = 0; i < self->tokens.width && self->poll->code == OPH_OK; i++) {
        out_best[i].cost = (float)best[i].cost;
        if (best[i].link == NO_LINK) continue;
        stop(self, history_trace(self->poll->call, &self->words, best[i].link, &out_best[i].words,
                                 &out_best[i].word_count));
    }
    return self->poll->code;
}

oph_code search_fail(oph_call *call, const search_setup *setup, search_fault fault, oph_code code) {
    switch (fault.kind) {
    case NEGATIVE_CYCLE:
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "the graph has a cycle of input epsilons with a negative cost%s, at or "
                        "before state %d, so no path is the cheapest",
                        setup->words ? ", its words' costs included" : "", fault.state);
    case BACKOFF_CYCLE: return fst_fail_cycle(call, fault.state, setup->words->backoff_label);
    case READS_BLANK:
        return oph_fail(
            call, OPH_INVALID_ARGUMENT,
            "state %d of the graph has an arc that reads the blank; leave "
            "\"ctc_blank\" out if the graph has a T, and otherwise check \"label_offset\"",
            fault.state);
    case TOO_LARGE:
        return oph_fail(call, OPH_LIMIT_EXCEEDED,
                        "a search may have at most %d tokens at once, and %d frames or words",
                        MOST_TOKENS, INT32_MAX - MOST_PATHS);
    case NO_FAULT: break;
    }
    return code;
}
