/* Saving the call that a worker died in, so that one command repeats it. */
#ifndef OPHOST_WORKER_SAVE_H
#define OPHOST_WORKER_SAVE_H

#include "op/call.h"
#include "worker/worker.h"

/* Makes a new folder in the worker's `save_crashes`, whole or not at all, and logs the outcome. */
COLD void save_failing_call(struct worker *worker, const struct call *call,
                            const oph_error *failure);

#endif
