/* A flight: a run whose work has been left on the embedder's stream, and all that this work needs
 * and the runner may let go of. See session/enqueue.h. */
#ifndef OPHOST_SESSION_FLIGHT_H
#define OPHOST_SESSION_FLIGHT_H

#include "session/step.h"

struct flight {
    struct flight *next;
    struct arena kept; /* freed when the work is done */
    void *event;       /* marks the end of the work, unless it was captured */
    bool is_captured;  /* the work is recorded, to be replayed until `has_ended` */
    atomic_bool has_ended;
};

/* The error for something that a replay would not do again. `what` follows "it". */
COLD MUST_USE NON_NULL oph_error *flight_cannot_capture(const char *what);

/* Keeps the resources that a device's kernel is about to take. */
MUST_USE oph_error *flight_keep_inputs(struct flight *flight, const struct step *step);

/* Keeps the resource that a slot holds, if there is one. */
MUST_USE oph_error *flight_keep_held(struct flight *flight, const struct slot *slot);

/* Refuses a step that copies between the host and the device, unless the copy is one that a kernel
 * asks for, or only brings a scalar or what the host has worked out. */
MUST_USE oph_error *flight_check_copy(const struct flight *flight, struct step *copy);

#endif
