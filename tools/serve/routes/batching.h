/* Dynamic batching: requests that wait for one version of a model share a run. [any thread]
 *
 * The first request of a batch leads it. Its thread waits for the others and for a turn, runs the
 * batch and writes every reply, while their threads sleep. */
#ifndef OPHOST_SERVE_BATCHING_H
#define OPHOST_SERVE_BATCHING_H

#include "job.h"

/* Answers a prepared request, in a batch if it can be in one. */
http_status batching_answer(inference_job *job);

#endif
