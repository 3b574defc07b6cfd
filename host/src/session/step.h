/* A step: one operation of a frame, as a function and its prebuilt call. The operation is a kernel
 * (session/kernel.h), control flow (session/control.h), a packing (session/pack.h) or a copy
 * (session/transfer.h). */
#ifndef OPHOST_SESSION_STEP_H
#define OPHOST_SESSION_STEP_H

#include "session/slot.h"

enum { CACHE_LINE_BYTES = 64 };

struct step {
    /* Aligned, so that a run touches only one cache line of a step with a trivial kernel. */
    _Alignas(CACHE_LINE_BYTES) oph_code (*run)(oph_call *call);
    struct call call;
    struct frame *frame;
    const struct planned_step *planned;

    /* For a step that runs an op's kernel. */
    oph_code (*compute)(oph_call *call);
    uint32_t slow_path_flags;
    uint64_t contents_read;     /* the contents_bit of each input that the shape function read */
    char *contents;             /* what it saw in those inputs */
    struct prepared **prepared; /* by input, if the op has `prepare` */
    struct prepared *derived;   /* see session/derived.h */
    struct shared_memo *memo;   /* of a loading op */
    struct queue *queue;        /* on a device */

    /* For a step that copies between devices. */
    struct prepared *replica; /* a constant's upload, which all runners share */
    bool has_copied;          /* in this run */

    /* For If, Loop and Scan. */
    struct control *control;
    bool error_has_location; /* its error came from a step of a body, and names that one */
};

static inline struct step *step_of(oph_call *base) {
    return CONTAINER_OF(base, struct step, call.base);
}

/* NULL for an argument that is absent. */
static inline struct slot *step_input(const struct step *step, int64_t index) {
    return (struct slot *)step->call.base.inputs[index];
}
static inline struct slot *step_output(const struct step *step, int64_t index) {
    return (struct slot *)step->call.base.outputs[index];
}

#endif
