/* Serving the requests that run a callback of an op or of a resource type. Each reads its request
 * from the job's message, and leaves its reply there. */
#ifndef OPHOST_WORKER_PROGRAM_CALLBACKS_H
#define OPHOST_WORKER_PROGRAM_CALLBACKS_H

#include "worker/program/job.h"

void callbacks_infer(struct job *job);
void callbacks_create(struct job *job);
void callbacks_destroy(struct job *job);
void callbacks_prepare(struct job *job);
void callbacks_free_prepared(struct job *job);
void callbacks_compute(struct job *job);
void callbacks_of_type(struct job *job);
void callbacks_save(struct job *job);
void callbacks_restore(struct job *job);

/* These read what op_proxy_put_type and op_proxy_put_output wrote. */
void callbacks_get_type(struct job *job, struct argument_slot *slot);
const oph_tensor *callbacks_get_output(struct job *job, int64_t output);

const oph_tensor *callbacks_view_handle(struct argument_slot *slot, int64_t handle);

#endif
