/* One inference request on its way, and the steps that it takes whether it is alone, in a batch or
 * in a sequence. A step that fails leaves its reason in the exchange. */
#ifndef OPHOST_SERVE_JOB_H
#define OPHOST_SERVE_JOB_H

#include "exchange.h"
#include "serve/protocol/response.h"

typedef struct inference_job {
    http_exchange *exchange;
    served_model *model;
    model_version *version; /* retained */
    inference_request request;
    int64_t rows; /* along the batch axis; zero if that is not known */

    /* These have room for each of the graph's outputs. */
    oph_value **values;         /* of the last run, until job_drop_values */
    const oph_tensor **results; /* what the reply is chosen from; NULL leaves one out */
    response_output *outputs;

    int64_t run_time; /* when its last run began, or zero */
    int64_t run_nanoseconds;
} inference_job;

typedef struct input_list {
    const char **names;
    const oph_tensor **tensors;
    int64_t count;
} input_list;

static inline input_list job_inputs(const inference_job *job) {
    return (input_list){job->request.input_names, job->request.inputs, job->request.input_count};
}

/* Checks the request against its version as far as can be done without a run, so that a run is not
 * followed by a refusal, and allocates what the other steps need. */
http_status job_prepare(inference_job *job);
void job_release(inference_job *job);

const oph_tensor *job_find_input(const inference_job *job, const char *name); /* or NULL */

/* Whether an input of the request has the batch axis, of a version that has one. */
bool job_has_batch_axis(const inference_job *job, int64_t input);

/* Within a turn: runs the version's session, or a fork of it, and sets `values` and `results`.
 * `rows` is how many the inputs have along the batch axis, or zero if that is not known. */
oph_code job_run(inference_job *job, model_run *turn, oph_session *session, input_list inputs,
                 int64_t rows);
void job_drop_values(inference_job *job);

/* Writes the reply from `results`. */
http_status job_reply(inference_job *job);

/* Within a turn: runs the request as it is, and replies. */
http_status job_answer(inference_job *job, model_run *turn);

/* Whether the version can answer now. */
bool job_check_ready(inference_job *job);

/* Takes a turn for job_answer. */
http_status job_answer_alone(inference_job *job);

http_status status_for(oph_code code);

#endif
