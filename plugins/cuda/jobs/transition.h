/* One item of OpenFstTransition, on the table that the fst plugin built. */
#ifndef CUDA_JOBS_TRANSITION_H
#define CUDA_JOBS_TRANSITION_H

#include "../../shared/fst_table.h"
#include "job.h"

typedef struct transition_job {
    struct {
        const fst_state *table_states;
        const fst_bucket *table_buckets;
        const int32_t *states, *labels;
        int32_t *next_states;
        float *scores;
        int32_t *output_labels; /* or NULL */
        int32_t *has_failed;    /* any number of items may set it to 1 */
    } arrays;
    fst_table table; /* for its sizes; its pointers are the host's */
    int32_t backoff_label;
    float miss_score;
} transition_job;

JOB_INLINE void transition_item(const transition_job *job, int64_t item) {
    fst_table table = job->table;
    table.states = job->arrays.table_states;
    table.buckets = job->arrays.table_buckets;
    const int32_t state = job->arrays.states[item];
    const bool is_state = fst_has_state(&table, state);
    int32_t backoffs = 0;
    const fst_arc arc = fst_step(&table, is_state ? state : FST_NO_STATE, job->arrays.labels[item],
                                 job->backoff_label, job->miss_score, &backoffs);
    job->arrays.next_states[item] = arc.next_state;
    job->arrays.scores[item] = arc.weight;
    if (job->arrays.output_labels) job->arrays.output_labels[item] = arc.output_label;
    if (!is_state || arc.next_state < FST_NO_STATE) *job->arrays.has_failed = 1;
}

#endif
