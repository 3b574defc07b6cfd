/* Requests that are in a sequence, as in Triton's sequence extension. [any thread] */
#ifndef OPHOST_SERVE_SEQUENCES_H
#define OPHOST_SERVE_SEQUENCES_H

#include "job.h"

/* Answers a parsed request that has a sequence id. One that starts a sequence has its version; any
 * other gets that of its sequence. */
http_status sequences_answer(inference_job *job);

#endif
