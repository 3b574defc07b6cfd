/* OpenFstTransition. Its states may have been computed on the device, so the job checks them, and
 * the kernel waits for one word that says whether all was well. */
#include "../../shared/fst_errors.h"
#include "kernels.h"

static oph_code report_failure(oph_call *call, const transition_job *job, int64_t count) {
    const int64_t bytes = count * (int64_t)sizeof(int32_t);
    int32_t *states = oph_scratch(call, 2 * bytes);
    if (!states) return OPH_FAILED;
    int32_t *next_states = states + count;
    TRY(backend_download(call, states, job->arrays.states, bytes));
    TRY(backend_download(call, next_states, job->arrays.next_states, bytes));
    TRY(fst_check_states(call, &job->table, states, count));
    return fst_fail_step(call, states, next_states, count, job->backoff_label);
}

static oph_code upload_table(oph_call *call, transition_job *job) {
    const fst_table *table = &job->table;
    oph_resource *handle = oph_input_handle(call, 0);
    job->arrays.table_states = oph_upload(call, handle, table->states,
                                          ((uint64_t)table->state_count + 1) * sizeof(fst_state));
    if (!job->arrays.table_states) return OPH_FAILED;
    job->arrays.table_buckets =
        oph_upload(call, handle, table->buckets, table->bucket_count * sizeof(fst_bucket));
    return job->arrays.table_buckets ? OPH_OK : OPH_FAILED;
}

oph_code compute_transition(oph_call *call) {
    const int64_t count = oph_count(oph_input(call, 1));
    if (count == 0) return OPH_OK;
    transition_job job = {
        .arrays = {.states = oph_i32(oph_input(call, 1)),
                   .labels = oph_i32(oph_input(call, 2)),
                   .next_states = oph_i32(oph_output(call, 0)),
                   .scores = oph_f32(oph_output(call, 1)),
                   .output_labels = oph_output(call, 2) ? oph_i32(oph_output(call, 2)) : NULL,
                   .has_failed = oph_device_scratch(call, sizeof(int32_t))},
        .table = *(const fst_table *)oph_input_resource(call, 0),
        .backoff_label = (int32_t)oph_int_attribute(call, 0),
        .miss_score = oph_float_attribute(call, 1)};
    if (!job.arrays.has_failed) return OPH_FAILED;
    TRY(upload_table(call, &job));
    int32_t has_failed = 0;
    const fill_job clear = {.arrays = {job.arrays.has_failed}, .element_bytes = sizeof has_failed};
    TRY(launch_fill(call, &clear, 1));
    TRY(launch_transition(call, &job, count));
    TRY(backend_download(call, &has_failed, job.arrays.has_failed, sizeof has_failed));
    return has_failed ? report_failure(call, &job, count) : OPH_OK;
}
