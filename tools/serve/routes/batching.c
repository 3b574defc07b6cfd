/* Gathers requests into batches, and runs those. */
#include "batching.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "batch_tensors.h"

/* How often a wait looks whether the server has given up, or the run is stuck. */
#define CHECK_NANOSECONDS INT64_C(100000000)

/* On the stack of its request's thread. */
struct member {
    TAILQ_ENTRY(member) link;
    inference_job *job;
    int64_t first_row;
    enum { MEMBER_WAITING, MEMBER_TAKEN, MEMBER_ANSWERED } state;
    http_status status;
    pthread_cond_t wake;
};

/* On the stack of its leader's thread, and under the lock of the version's batches. */
struct batch {
    struct batch *next; /* while it is open */
    open_batches *open;
    struct member *leader;
    TAILQ_HEAD(, member) members; /* those that are waiting, the leader first */
    int64_t member_count;
    int64_t rows;
    bool has_inputs; /* of its own, so that a member may leave */
};

static http_status refuse(inference_job *job, const char *reason) {
    problem_set(&job->exchange->why, "%s", reason);
    return HTTP_UNAVAILABLE;
}

/* ---- Answering the members, one by one ---- */

static struct member *take_member(struct batch *batch) {
    pthread_mutex_lock(&batch->open->lock);
    struct member *member = TAILQ_FIRST(&batch->members);
    if (member) {
        TAILQ_REMOVE(&batch->members, member, link);
        member->state = MEMBER_TAKEN;
    }
    pthread_mutex_unlock(&batch->open->lock);
    return member;
}

static void finish_member(struct batch *batch, struct member *member, http_status status) {
    pthread_mutex_lock(&batch->open->lock);
    member->status = status;
    member->state = MEMBER_ANSWERED;
    pthread_cond_signal(&member->wake);
    pthread_mutex_unlock(&batch->open->lock);
}

static void refuse_members(struct batch *batch, const char *reason) {
    for (struct member *member; (member = take_member(batch));)
        finish_member(batch, member, refuse(member->job, reason));
}

/* One after another, so that a request that kills its worker takes no other with it. That is a wait
 * like any other, and ends at the deadline, but the longest run is not held against the rest. */
static void answer_each_alone(struct batch *batch, model_run *turn) {
    const model_traffic *traffic = model_traffic_of(batch->leader->job->model);
    int64_t left = traffic->settings->deadline_milliseconds * 1000000, longest = 0;
    for (struct member *member;
         left + longest > 0 && !traffic->is_cancelled && (member = take_member(batch));) {
        http_status status = job_answer(member->job, turn);
        int64_t spent = member->job->run_nanoseconds;
        finish_member(batch, member, status);
        left -= spent;
        if (spent > longest) longest = spent;
    }
    refuse_members(batch, traffic->is_cancelled
                              ? "the server is stopping"
                              : "the request waited past its deadline, after its batch had failed");
}

static void deal_out(struct batch *batch, tensor_rows *slices) {
    const inference_job *leader = batch->leader->job;
    int64_t output_count = oph_session_describe(leader->version->session)->output_count;
    for (struct member *member; (member = take_member(batch));) {
        inference_job *job = member->job;
        for (int64_t i = 0; i < output_count; i++)
            job->results[i] = batch_slice(oph_value_tensor(leader->values[i]), member->first_row,
                                          job->rows, &slices[i]);
        job->run_time = leader->run_time;
        job->run_nanoseconds = leader->run_nanoseconds;
        finish_member(batch, member, job_reply(job));
    }
}

/* Answers nobody if it fails. Its error may quote one client's data, so no other is told it. */
static void answer_together(struct batch *batch, model_run *turn) {
    inference_job *leader = batch->leader->job;
    model_version *version = leader->version;
    size_t output_count = (size_t)oph_session_describe(version->session)->output_count;
    tensor_rows *slices = calloc(output_count, sizeof *slices);
    const inference_job **jobs = calloc((size_t)batch->member_count, sizeof(inference_job *));
    int64_t count = 0;
    for (struct member *each = batch->leader; jobs && each; each = TAILQ_NEXT(each, link))
        jobs[count++] = each->job;
    joined_inputs inputs = {0};
    bool is_joined = slices && jobs && batch_join(jobs, count, batch->rows, &inputs);
    pthread_mutex_lock(&batch->open->lock);
    batch->has_inputs = true;
    pthread_mutex_unlock(&batch->open->lock);
    if (is_joined && job_run(leader, turn, version->session, inputs.list, batch->rows) == OPH_OK) {
        if (version->batch.can_join) deal_out(batch, slices);
        job_drop_values(leader);
    }
    batch_release_inputs(&inputs);
    free(jobs);
    free(slices);
}

/* ---- Gathering. Both of these are called with the lock, and return without it ---- */

static void add_member(struct batch *batch, struct member *member) {
    TAILQ_INSERT_TAIL(&batch->members, member, link);
    member->first_row = batch->rows;
    batch->rows += member->job->rows;
    batch->member_count++;
}

static void follow(struct batch *batch, struct member *member) {
    inference_job *job = member->job;
    pthread_mutex_t *lock = &batch->open->lock;
    add_member(batch, member);
    if (batch->rows == job->version->config.max_batch_size)
        pthread_cond_signal(&batch->leader->wake);
    while (member->state != MEMBER_ANSWERED) {
        wait_until(&member->wake, lock, monotonic_nanoseconds() + CHECK_NANOSECONDS);
        if (member->state != MEMBER_WAITING || !batch->has_inputs ||
            !traffic_count_stuck(model_traffic_of(job->model), job->version->session))
            continue;
        TAILQ_REMOVE(&batch->members, member, link);
        member->status = refuse(job, "a run is stuck, long past its deadline");
        break;
    }
    pthread_mutex_unlock(lock);
}

static void wait_for_members(struct batch *batch, const model_traffic *traffic) {
    const model_config *config = &batch->leader->job->version->config;
    int64_t delay = config->queue_delay_microseconds;
    int64_t longest = traffic->settings->deadline_milliseconds * 1000;
    int64_t now = monotonic_nanoseconds(), end = now + (delay < longest ? delay : longest) * 1000;
    for (; batch->rows < config->max_batch_size && !traffic->is_cancelled && now < end;
         now = monotonic_nanoseconds())
        wait_until(&batch->leader->wake, &batch->open->lock,
                   end - now < CHECK_NANOSECONDS ? end : now + CHECK_NANOSECONDS);
}

/* The batch stays open while it waits for its turn, which is how batches form with no delay. */
static void lead(open_batches *open, struct member *leader) {
    inference_job *job = leader->job;
    model_traffic *traffic = model_traffic_of(job->model);
    struct batch batch = {.open = open, .leader = leader}, **link = &open->first;
    TAILQ_INIT(&batch.members);
    add_member(&batch, leader);
    while (*link) link = &(*link)->next;
    *link = &batch;
    wait_for_members(&batch, traffic);
    pthread_mutex_unlock(&open->lock);

    bool has_turn = traffic_await_turn(traffic, &job->exchange->why);
    pthread_mutex_lock(&open->lock);
    for (link = &open->first; *link != &batch;) link = &(*link)->next;
    *link = batch.next;
    pthread_mutex_unlock(&open->lock);
    for (int64_t i = 0; i < batch.member_count; i++) traffic_leave_queue(traffic);

    model_run turn = {0};
    if (has_turn && job_check_ready(job)) {
        if (batch.member_count > 1) answer_together(&batch, &turn);
        answer_each_alone(&batch, &turn);
    } else {
        const problem why = job->exchange->why;
        refuse_members(&batch, why.text);
    }
    if (has_turn) traffic_leave(traffic, &turn);
}

static bool fits(const struct batch *batch, const inference_job *job) {
    return batch->rows + job->rows <= job->version->config.max_batch_size &&
           batch_can_join(batch->leader->job, job);
}

/* Each member has a place in the model's queue. One that gets none may still find a free turn. */
http_status batching_answer(inference_job *job) {
    if (!job->rows || !job->version->batch.can_join ||
        !traffic_join_queue(model_traffic_of(job->model), &job->exchange->why))
        return job_answer_alone(job);
    struct member member = {.job = job, .wake = PTHREAD_COND_INITIALIZER};
    open_batches *open = &job->version->open_batches;
    pthread_mutex_lock(&open->lock);
    struct batch *batch = open->first;
    while (batch && !fits(batch, job)) batch = batch->next;
    if (batch)
        follow(batch, &member);
    else
        lead(open, &member);
    pthread_cond_destroy(&member.wake);
    return member.status;
}
