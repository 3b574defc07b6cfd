/* OpenFstTransition on the CPU.
 *
 * A lookup is two dependent reads, of the state and then of a bucket, and in a large FST both miss
 * the cache. So a batch goes in blocks, and each step is done for a whole block while the next
 * step's memory is fetched. The steps have no branch that depends on the data. The few items that
 * one bucket does not decide are left to fst_step. */
#include <inttypes.h>
#include <stdatomic.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "ops.h"

enum { BLOCK = 256, PARALLEL_GRAIN = 16 * BLOCK };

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

static void step_block(batch *work, int64_t first, int count) {
    const fst_table table = work->table;
    const int32_t backoff_label = work->backoff_label;
    const int32_t *states = work->states + first, *labels = work->labels + first;
    int32_t *next_states = work->next_states + first;
    float *scores = work->scores + first;
    int32_t unwanted[BLOCK];
    int32_t *output_labels = work->output_labels ? work->output_labels + first : unwanted;

    for (int i = 0; i < count; i++) __builtin_prefetch(&table.states[states[i] + 1]);

    const fst_bucket *homes[BLOCK];
    uint32_t extents[BLOCK];
    for (int i = 0; i < count; i++) {
        fst_state state = table.states[states[i] + 1];
        homes[i] = &table.buckets[state.first_bucket + fst_home(state, labels[i])];
        extents[i] = state.extent;
        __builtin_prefetch(homes[i]);
    }

    const fst_bucket missed = {{0}, {FST_NO_LABEL}, {work->miss_score}, {FST_NO_STATE}};
    int undecided[BLOCK], undecided_count = 0;
    for (int i = 0; i < count; i++) {
        int32_t label = labels[i];
        uint32_t lanes = matching_lanes(homes[i], label) & extents[i];
        const fst_bucket *choices[] = {&missed, homes[i]};
        fst_arc arc = fst_lane(choices[lanes != 0], __builtin_ctz(lanes | 16) % FST_LANES);
        next_states[i] = arc.next_state;
        scores[i] = arc.weight;
        output_labels[i] = arc.output_label;
        int goes_on = fst_may_follow((fst_state){0, extents[i]}, homes[i], label) |
                      (backoff_label != FST_NO_LABEL);
        undecided[undecided_count] = i;
        undecided_count +=
            ((lanes == 0) & goes_on) | ((uint32_t)label + 1 <= 1) | (label == backoff_label);
    }

    for (int k = 0; k < undecided_count; k++) __builtin_prefetch(homes[undecided[k]] + 1);
    for (int k = 0; k < undecided_count; k++) {
        int i = undecided[k];
        fst_arc arc = fst_step(&table, states[i], labels[i], backoff_label, work->miss_score);
        next_states[i] = arc.next_state;
        scores[i] = arc.weight;
        output_labels[i] = arc.output_label;
        if (arc.next_state < FST_NO_STATE) work->has_failed = true;
    }
}

static void step_range(void *context, int64_t begin, int64_t end, int64_t worker) {
    (void)worker;
    for (; begin < end; begin += BLOCK) {
        step_block(context, begin, end - begin < BLOCK ? (int)(end - begin) : BLOCK);
    }
}

static oph_code report_failure(oph_call *call, const batch *work) {
    int64_t i = 0;
    while (work->next_states[i] >= FST_NO_STATE) i++;
    if (work->next_states[i] == FST_BACKOFF_CYCLE) {
        return fail_backoff_cycle(call, work->states[i], work->backoff_label);
    }
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "inputs[%" PRId64 "] is %d, the \"backoff_label\", which cannot be an input", i,
                    work->backoff_label);
}

oph_code compute_transition(oph_call *call) {
    const fst *machine = oph_input_resource(call, 0);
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
    int64_t count = oph_input(call, 1)->shape[0];
    if (count <= PARALLEL_GRAIN) {
        step_range(&work, 0, count, 0);
    } else {
        oph_parallel_for(call, count, PARALLEL_GRAIN, step_range, &work);
    }
    return work.has_failed ? report_failure(call, &work) : OPH_OK;
}
