/* OpenFstTransition on the CPU.
 *
 * A lookup is two dependent reads, of the state and then of a bucket, and in a large FST both miss
 * the cache. So each is prefetched many items ahead, in a loop with no branch that depends on the
 * data. The few items that one bucket does not decide are left to fst_step, as are tiny batches. */
#include <stdatomic.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "ops.h"

enum {
    SMALLEST_BLOCK = 8,
    BLOCK = 1024,
    LEAD = 64, /* the items between a prefetch and its read */
};

typedef struct batch {
    fst_table table;
    int32_t backoff_label;
    float miss_score;
    const int32_t *states;
    const int32_t *labels;
    int32_t *next_states;
    float *scores;
    int32_t *output_labels; /* or NULL */
    atomic_bool has_failed;
} batch;

/* Bit i is set if lane i has `label`. */
static inline uint32_t matching_lanes(const fst_bucket *bucket, int32_t label) {
#ifdef __SSE2__
    __m128i equal =
        _mm_cmpeq_epi32(_mm_load_si128((const __m128i *)bucket->labels), _mm_set1_epi32(label));
    return _mm_movemask_ps(_mm_castsi128_ps(equal));
#else
    uint32_t lanes = 0;
    for (int i = 0; i < FST_LANES; i++) lanes |= (uint32_t)(bucket->labels[i] == label) << i;
    return lanes;
#endif
}

/* Up to BLOCK items of a batch, a multiple of four, and what is known of them so far. */
typedef struct block {
    int64_t first;
    int count;
    const int32_t *states;
    const int32_t *labels;
    int32_t *next_states;
    float *scores;
    int32_t *output_labels;
    const fst_bucket *homes[BLOCK];
    int32_t extents[BLOCK];
    int32_t lanes[BLOCK];           /* the lane of the home bucket that matched, as a bit; or 0 */
    int32_t last_labels[BLOCK];     /* of the home bucket */
    int32_t is_undecided[BLOCK];    /* 0 or -1 */
    int32_t unwanted_labels[BLOCK]; /* stands in for an output that nobody asked for */
} block;

static inline void locate(const fst_table *table, block *items, int i) {
    fst_state state = table->states[items->states[i] + 1];
    const fst_bucket *home =
        &table->buckets[state.first_bucket + fst_home(state, items->labels[i])];
    __builtin_prefetch(home);
    items->homes[i] = home;
    items->extents[i] = (int32_t)state.extent;
}

/* Copies the matching arc to the outputs, or on a miss any arc. */
static inline void probe(block *items, int i) {
    static const uint8_t lane_of_bit[FST_ALL_LANES + 1] = {[2] = 1, [4] = 2, [8] = 3};
    const fst_bucket *home = items->homes[i];
    uint32_t lanes = matching_lanes(home, items->labels[i]) & items->extents[i];
    fst_arc arc = fst_lane(home, lane_of_bit[lanes]);
    items->last_labels[i] = home->labels[FST_LANES - 1];
    items->lanes[i] = (int32_t)lanes;
    items->next_states[i] = arc.next_state;
    items->scores[i] = arc.weight;
    items->output_labels[i] = arc.output_label;
}

static void read_homes(fst_table table, block *items) {
    const int count = items->count;
    const int32_t *states = items->states;
    int i = 0;
    for (; i < count && i < 2 * LEAD; i++) __builtin_prefetch(&table.states[states[i] + 1]);
    for (i = 0; i < count && i < LEAD; i++) locate(&table, items, i);
    for (i = 0; i + 2 * LEAD < count; i++) {
        __builtin_prefetch(&table.states[states[i + 2 * LEAD] + 1]);
        locate(&table, items, i + LEAD);
        probe(items, i);
    }
    for (int k = i + LEAD; k < count; k++) locate(&table, items, k);
    for (; i < count; i++) probe(items, i);
}

/* Four neighbouring elements of an array. A comparison of them gives -1 for true. */
typedef int32_t quad __attribute__((vector_size(16), aligned(4), may_alias));
typedef uint32_t unsigned_quad __attribute__((vector_size(16)));
#define QUAD(array) (*(quad *)&(array)[i])

/* Corrects the outputs for misses and padding, and says whether any item is undecided. */
static bool settle(block *items, int32_t backoff_label, float miss_score) {
    const int32_t *states = items->states, *labels = items->labels;
    int32_t *next_states = items->next_states, *output_labels = items->output_labels;
    float *scores = items->scores;
    int32_t miss_bits, backs_off = -(backoff_label != FST_NO_LABEL);
    memcpy(&miss_bits, &miss_score, sizeof miss_bits);
    quad any = {0};
    for (int i = 0, count = items->count; i < count; i += 4) {
        quad state = QUAD(states), label = QUAD(labels);
        quad is_dead = (state == FST_NO_STATE) | (label == FST_NO_LABEL);
        quad is_padding = label == FST_EPSILON;
        quad searches = ~(is_dead | is_padding);
        quad hits = searches & (QUAD(items->lanes) != 0);
        quad stays = is_padding & ~is_dead;
        quad misses = ~(hits | stays);
        QUAD(next_states) = (QUAD(next_states) & hits) | (state & stays) | misses;
        QUAD(output_labels) = (QUAD(output_labels) & hits) | misses;
        QUAD(scores) = (QUAD(scores) & hits) | (miss_bits & misses);

        quad may_follow = ((QUAD(items->extents) >> FST_LANES) != 0) &
                          ((unsigned_quad)label > (unsigned_quad)QUAD(items->last_labels));
        any |= QUAD(items->is_undecided) =
            searches & ((misses & (may_follow | backs_off)) | (label == backoff_label));
    }
    return any[0] | any[1] | any[2] | any[3];
}

static oph_code step_one(batch *work, int64_t i, poller *poll) {
    int32_t backoffs = 0;
    fst_arc arc = fst_step(&work->table, work->states[i], work->labels[i], work->backoff_label,
                           work->miss_score, &backoffs);
    work->next_states[i] = arc.next_state;
    work->scores[i] = arc.weight;
    if (work->output_labels) work->output_labels[i] = arc.output_label;
    if (arc.next_state < FST_NO_STATE) work->has_failed = true;
    return poll_after(poll, LOOKUP_WORK * (int64_t)backoffs);
}

static oph_code finish(batch *work, const block *items, poller *poll) {
    int undecided[BLOCK] = {0}, count = 0;
    for (int i = 0; i < items->count; i++) {
        undecided[count] = i;
        count += items->is_undecided[i] != 0;
    }
    for (int k = 0; k < count; k++) __builtin_prefetch(items->homes[undecided[k]] + 1);
    for (int k = 0; k < count; k++) TRY(step_one(work, items->first + undecided[k], poll));
    return OPH_OK;
}

static void step_range(void *context, int64_t begin, int64_t end, poller *poll) {
    batch *work = context;
    block items;
    for (; end - begin >= SMALLEST_BLOCK; begin += items.count) {
        items.first = begin;
        items.count = end - begin < BLOCK ? (int)(end - begin) / 4 * 4 : BLOCK;
        items.states = work->states + begin;
        items.labels = work->labels + begin;
        items.next_states = work->next_states + begin;
        items.scores = work->scores + begin;
        items.output_labels =
            work->output_labels ? work->output_labels + begin : items.unwanted_labels;
        read_homes(work->table, &items);
        if (settle(&items, work->backoff_label, work->miss_score) &&
            finish(work, &items, poll) != OPH_OK)
            return;
    }
    while (begin < end && step_one(work, begin, poll) == OPH_OK) begin++;
}

/* One block is too short for the processor to notice the stream in time. */
static void prefetch_first_block(const int32_t *input, int64_t count) {
    enum { PER_CACHE_LINE = 16 };
    for (int i = 0; i < count && i < BLOCK; i += PER_CACHE_LINE) __builtin_prefetch(input + i);
}

oph_code compute_transition(oph_call *call) {
    const fst *machine = oph_input_resource(call, 0);
    int64_t count = oph_input(call, 1)->shape[0];
    prefetch_first_block(oph_i32(oph_input(call, 1)), count);
    prefetch_first_block(oph_i32(oph_input(call, 2)), count);
    TRY(check_states(call, machine));
    batch work = {
        .table = machine->table,
        .backoff_label = (int32_t)oph_int_attribute(call, 0),
        .miss_score = oph_float_attribute(call, 1),
        .states = oph_i32(oph_input(call, 1)),
        .labels = oph_i32(oph_input(call, 2)),
        .next_states = oph_i32(oph_output(call, 0)),
        .scores = oph_f32(oph_output(call, 1)),
        .output_labels = oph_output(call, 2) ? oph_i32(oph_output(call, 2)) : NULL,
    };
    TRY(polled_for(call, count, LOOKUP_WORK, step_range, &work));
    if (!work.has_failed) return OPH_OK;
    return fst_fail_step(call, work.states, work.next_states, count, work.backoff_label);
}
