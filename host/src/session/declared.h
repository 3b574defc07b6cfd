/* Holding a run's values against the types that the model declares, where inference could not. */
#ifndef OPHOST_SESSION_DECLARED_H
#define OPHOST_SESSION_DECLARED_H

#include "session/frame.h"

/* After a run of the frame, with the error's location. A promise that is broken is an error. A hint
 * is too if the session is strict, and otherwise the first of the session is logged. */
COLD MUST_USE oph_error *declared_check_slowly(struct frame *frame);

/* The same, at no cost unless a shape has changed. */
MUST_USE static inline oph_error *declared_check(struct frame *frame) {
    return UNLIKELY(frame->checked_changes != frame->changes) ? declared_check_slowly(frame) : NULL;
}

#endif
