/* OpenFstFinal and OpenFstScores: what a state costs to end in, and to leave by each label. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "chain.h"
#include "ops.h"

oph_code compute_final(oph_call *call) {
    const fst *machine = oph_input_resource(call, 0);
    TRY(check_states(call, machine));
    int32_t backoff_label = (int32_t)oph_int_attribute(call, 0);
    const int32_t *states = oph_i32(oph_input(call, 1));
    float *scores = oph_f32(oph_output(call, 0));
    poller poll = {.call = call};
    for (int64_t i = 0, count = oph_input(call, 1)->shape[0]; i < count; i++) {
        scores[i] = INFINITY;
        if (states[i] == FST_NO_STATE) continue;
        chain walk = chain_from(&machine->table, backoff_label, states[i]);
        chain_event event = chain_find_final(&walk, machine->final_weights);
        if (event == CHAIN_CYCLE) return fst_fail_cycle(call, states[i], backoff_label);
        if (event == CHAIN_MOVED) scores[i] = walk.cost + machine->final_weights[walk.state];
        TRY(poll_after(&poll, chain_work(&walk)));
    }
    return OPH_OK;
}

typedef struct score_rows {
    const fst_table *table;
    int64_t label_count;
    int32_t backoff_label;
    float miss_score;
    const int32_t *states;
    float *scores;
    float *defaults; /* per row, the score of a label that no state of its chain has */
    bool *is_scored; /* per worker and label */
} score_rows;

/* Gives each label of the chain's state its score, unless an earlier state had the label.
 * Returns the work that it did. */
static int64_t score_arcs(const chain *walk, int64_t label_count, bool *is_scored, float *row) {
    fst_state state = walk->table->states[walk->state + 1];
    const fst_bucket *bucket = &walk->table->buckets[state.first_bucket];
    const fst_bucket *end = bucket + fst_hashed_buckets(state);
    do {
        for (int lane = 0; lane < FST_LANES; lane++) {
            uint32_t label = bucket->labels[lane];
            if (label >= label_count || !(state.extent >> lane & 1) || is_scored[label]) continue;
            is_scored[label] = true;
            row[label] = walk->cost + bucket->weights[lane];
        }
    } while (++bucket < end);
    return LOOKUP_WORK * (1 + (int64_t)fst_hashed_buckets(state));
}

/* One attribute sets the length of a row, so it is filled in slices. */
static oph_code start_row(float *row, bool *is_scored, int64_t label_count, float score,
                          poller *poll) {
    enum { SLICE = POLL_WORK / sizeof score };
    for (int64_t first = 0; first < label_count; first += SLICE) {
        int64_t count = label_count - first < SLICE ? label_count - first : SLICE;
        for (int64_t i = 0; i < count; i++) row[first + i] = score;
        memset(is_scored + first, 0, count);
        TRY(poll_after(poll, count * (int64_t)sizeof score));
    }
    return OPH_OK;
}

static void score_range(void *context, int64_t begin, int64_t end, poller *poll) {
    const score_rows *work = context;
    int64_t label_count = work->label_count;
    bool *is_scored = work->is_scored + poll->worker * label_count;
    for (int64_t i = begin; i < end; i++) {
        float *row = work->scores + i * label_count;
        if (start_row(row, is_scored, label_count, work->defaults[i], poll) != OPH_OK) return;
        if (work->states[i] == FST_NO_STATE) continue;
        chain walk = chain_from(work->table, work->backoff_label, work->states[i]);
        do {
            if (poll_after(poll, score_arcs(&walk, label_count, is_scored, row)) != OPH_OK) return;
        } while (chain_follow(&walk) == CHAIN_MOVED);
        if (work->backoff_label > FST_EPSILON && work->backoff_label < label_count) {
            row[work->backoff_label] = work->miss_score;
        }
        row[FST_EPSILON] = 0;
    }
}

oph_code compute_scores(oph_call *call) {
    const fst *machine = oph_input_resource(call, 0);
    TRY(check_states(call, machine));
    int64_t count = oph_input(call, 1)->shape[0];
    if (count == 0) return OPH_OK;
    score_rows work = {
        .table = &machine->table,
        .label_count = oph_int_attribute(call, 0),
        .backoff_label = (int32_t)oph_int_attribute(call, 1),
        .miss_score = oph_float_attribute(call, 2),
        .states = oph_i32(oph_input(call, 1)),
        .scores = oph_f32(oph_output(call, 0)),
    };
    work.defaults = oph_scratch(call, count * sizeof(float));
    work.is_scored = oph_scratch(call, call->thread_count * work.label_count);
    if (!work.defaults || !work.is_scored) return OPH_FAILED;
    poller poll = {.call = call};
    for (int64_t i = 0; i < count; i++) {
        chain walk = chain_from(work.table, work.backoff_label, work.states[i]);
        chain_event event = CHAIN_MOVED;
        while (event == CHAIN_MOVED) event = chain_follow(&walk);
        if (event == CHAIN_CYCLE) {
            return fst_fail_cycle(call, work.states[i], work.backoff_label);
        }
        work.defaults[i] = event == CHAIN_SELF_LOOP ? walk.cost + walk.arc.weight : work.miss_score;
        TRY(poll_after(&poll, chain_work(&walk)));
    }
    return polled_for(call, count, 2 * work.label_count, score_range, &work);
}

oph_code check_scores_attributes(oph_call *call) {
    int64_t count = oph_int_attribute(call, 0);
    if (count >= 1 && count <= INT32_MAX) return check_backoff_label(call);
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "\"num_labels\" is %" PRId64 "; it must be from 1 to %d", count, INT32_MAX);
}
