/* Copying between devices, in a run: as a step, and for control flow. */
#ifndef OPHOST_SESSION_TRANSFER_H
#define OPHOST_SESSION_TRANSFER_H

#include "session/step.h"

/* Both copy from anywhere to anywhere, and wait only for what comes to host memory. The second is
 * slot_copy otherwise. */
MUST_USE oph_error *transfer_bytes(struct thread_context *thread, struct device *to, void *target,
                                   struct device *from, const void *source, size_t bytes);
MUST_USE oph_error *transfer_copy(struct slot *slot, const struct slot *source);

/* Brings the step's input to the device of its output. */
oph_code transfer_run(oph_call *base);
void transfer_free(struct step *step);

#endif
