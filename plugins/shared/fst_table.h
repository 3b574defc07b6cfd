/* The interface between the fst plugin and a device's kernels for its ops: the lookup table of an
 * FST, and the search for one arc in it.
 *
 * The table is two flat arrays with no pointers inside, and these functions are pure, so both can
 * be taken to a device as they are. The instance of an fst.Fst begins with its fst_table.
 *
 * A bucket is one cache line with four lanes, each of which holds an arc. A state with at most four
 * arcs owns some lanes of a bucket that it shares with its neighbours. A larger state owns a run of
 * buckets, which is a hash table on the input label. Its labels were put in in ascending unsigned
 * order, each into the first bucket with room from its home on, wrapping round. So a label can lie
 * beyond a bucket only if it is above that bucket's last, and most misses also read one line.
 *
 * Of several arcs with one label, only the first in the file is in the table. */
#ifndef SHARED_FST_TABLE_H
#define SHARED_FST_TABLE_H

#include <stdint.h>

#ifdef __CUDACC__
#define FST_INLINE static inline __host__ __device__
#else
#define FST_INLINE static inline
#endif

enum { FST_LANES = 4, FST_ALL_LANES = (1 << FST_LANES) - 1 };
enum { FST_EPSILON = 0, FST_NO_LABEL = -1, FST_NO_STATE = -1 };

/* What fst_step gives in place of a state when it has no answer. */
enum { FST_BACKOFF_CYCLE = -2, FST_BACKOFF_AS_INPUT = -3 };

typedef struct fst_arc {
    int32_t label;
    int32_t output_label;
    float weight;
    int32_t next_state;
} fst_arc;

typedef struct fst_bucket {
    int32_t labels[FST_LANES]; /* FST_NO_LABEL in an empty lane */
    int32_t output_labels[FST_LANES];
    float weights[FST_LANES];
    int32_t next_states[FST_LANES];
} fst_bucket;

typedef struct fst_state {
    uint32_t first_bucket;
    /* The low four bits are the lanes that it owns. The rest count the buckets of its hash table,
     * and are zero if it has none. */
    uint32_t extent;
} fst_state;

typedef struct fst_table {
    const fst_state *states; /* state s is at s + 1, after FST_NO_STATE, which has no arcs */
    const fst_bucket *buckets;
    uint32_t bucket_count;
    int32_t state_count;
    int32_t is_acceptor;
} fst_table;

FST_INLINE int fst_has_state(const fst_table *table, int32_t state) {
    return (state >= FST_NO_STATE) & (state < table->state_count);
}

FST_INLINE uint32_t fst_hashed_buckets(fst_state state) {
    return state.extent >> FST_LANES;
}

/* Where the search for `label` starts, counted from the state's first bucket. The multiplier is the
 * golden ratio, which spreads consecutive labels evenly. */
FST_INLINE uint32_t fst_home(fst_state state, int32_t label) {
    uint32_t hash = (uint32_t)label * UINT32_C(0x9e3779b1);
    return (uint32_t)(((uint64_t)hash * fst_hashed_buckets(state)) >> 32);
}

FST_INLINE uint32_t fst_following(fst_state state, uint32_t position) {
    return position + 1 < fst_hashed_buckets(state) ? position + 1 : 0;
}

/* Whether a label that is not in this bucket may be in the following one. */
FST_INLINE int fst_may_follow(fst_state state, const fst_bucket *bucket, int32_t label) {
    return (state.extent > FST_ALL_LANES) &
           ((uint32_t)label > (uint32_t)bucket->labels[FST_LANES - 1]);
}

FST_INLINE fst_arc fst_lane(const fst_bucket *bucket, int lane) {
    fst_arc arc = {bucket->labels[lane], bucket->output_labels[lane], bucket->weights[lane],
                   bucket->next_states[lane]};
    return arc;
}

/* Finds the first arc with `label` that leaves `state`, which is in range or FST_NO_STATE. */
FST_INLINE int fst_find(const fst_table *table, int32_t state, int32_t label, fst_arc *out_arc) {
    if (label == FST_NO_LABEL) return 0;
    fst_state entry = table->states[state + 1];
    for (uint32_t position = fst_home(entry, label);; position = fst_following(entry, position)) {
        const fst_bucket *bucket = &table->buckets[entry.first_bucket + position];
        for (int lane = 0; lane < FST_LANES; lane++) {
            if (bucket->labels[lane] != label || !((entry.extent >> lane) & 1)) continue;
            *out_arc = fst_lane(bucket, lane);
            return 1;
        }
        if (!fst_may_follow(entry, bucket, label)) return 0;
    }
}

/* One item of OpenFstTransition. `state` is in range or FST_NO_STATE. Each backoff arc that it
 * follows adds one to `*backoffs`. */
FST_INLINE fst_arc fst_step(const fst_table *table, int32_t state, int32_t label,
                            int32_t backoff_label, float miss_score, int32_t *backoffs) {
    fst_arc arc = {label, FST_NO_LABEL, miss_score, FST_NO_STATE};
    if (state == FST_NO_STATE || label == FST_NO_LABEL) return arc;
    if (label == FST_EPSILON) {
        fst_arc stay = {label, FST_EPSILON, 0, state};
        return stay;
    }
    if (label == backoff_label) {
        arc.next_state = FST_BACKOFF_AS_INPUT;
        return arc;
    }
    float cost = -0.0F; /* adding this changes no weight, not even the sign of a zero */
    for (int32_t visited = 1; !fst_find(table, state, label, &arc); visited++) {
        fst_arc backoff;
        if (!fst_find(table, state, backoff_label, &backoff)) return arc;
        if (backoff.next_state == state) {
            arc = backoff;
            if (table->is_acceptor) arc.output_label = label;
            break;
        }
        if (visited == table->state_count) {
            arc.next_state = FST_BACKOFF_CYCLE;
            return arc;
        }
        cost += backoff.weight;
        state = backoff.next_state;
        ++*backoffs;
    }
    arc.weight += cost;
    return arc;
}

#endif
