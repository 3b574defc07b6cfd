/* The inference route: reads the request, and has it answered alone, in a batch or in a sequence.
 */
#include "batching.h"
#include "sequences.h"

static http_status refuse_version(http_exchange *exchange) {
    version_list versions;
    if (exchange_find_version(exchange, &versions))
        problem_set(&exchange->why, "model \"%s\" was loaded only after the request came",
                    exchange->model);
    versions_release(&versions);
    return HTTP_NOT_FOUND;
}

static bool parse(inference_job *job) {
    http_exchange *exchange = job->exchange;
    const request_body body = exchange_body(exchange);
    bool is_parsed =
        request_parse(repository_host(exchange->repository), &body, &job->request, &exchange->why);
    body_clear(&exchange->body);
    return is_parsed;
}

/* A sequence goes on with the version that it began with, which may no longer be served. */
static http_status answer(inference_job *job) {
    const sequence_request *sequence = &job->request.sequence;
    if (sequence->id && (job->version || !sequence->starts)) return sequences_answer(job);
    if (!job->version) return refuse_version(job->exchange);
    if (!job_check_ready(job)) return HTTP_UNAVAILABLE;
    http_status status = job_prepare(job);
    return status == HTTP_OK ? batching_answer(job) : status;
}

http_status handle_inference(http_exchange *exchange) {
    int64_t start = monotonic_nanoseconds();
    served_model *model = exchange_find_model(exchange);
    if (!model) return HTTP_NOT_FOUND;
    inference_job job = {.exchange = exchange,
                         .model = model,
                         .version = model_find_version(model, exchange->version)};
    http_status status = HTTP_BAD_REQUEST;
    int64_t parsed = start;
    if (!job.version && !model_sequences(model)->count) {
        status = refuse_version(exchange);
    } else if (parse(&job)) {
        parsed = monotonic_nanoseconds();
        status = answer(&job);
    }
    if (job.version)
        statistics_count_request(&job.version->statistics, monotonic_nanoseconds() - start,
                                 job.run_time - parsed, job.run_nanoseconds, status != HTTP_OK);
    job_release(&job);
    traffic_count(model_traffic_of(model), start, status != HTTP_OK);
    return status;
}
