/* Copying between devices, in a run: as a step, and for control flow. */
#ifndef OPHOST_SESSION_TRANSFER_H
#define OPHOST_SESSION_TRANSFER_H

#include "session/step.h"

/* Copies from anywhere to anywhere, and waits only for what comes to host memory. */
MUST_USE oph_error *transfer_bytes(struct thread_context *thread, struct device *to, void *target,
                                   struct device *from, const void *source, size_t bytes);

/* Likewise, as slot_copy. A temporary is on the device that its tensor names. */
MUST_USE oph_error *transfer_copy_with_device(struct slot *slot, const struct slot *source);
MUST_USE static inline oph_error *transfer_copy(struct slot *slot, const struct slot *source) {
    return UNLIKELY((slot->tensor.device_type | source->tensor.device_type) > OPH_DEVICE_CPU)
               ? transfer_copy_with_device(slot, source)
               : slot_copy(slot, source);
}

/* Brings the step's input to the device of its output. */
oph_code transfer_run(oph_call *base);
void transfer_free(struct step *step);

#endif
