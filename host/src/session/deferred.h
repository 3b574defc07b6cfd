/* The step of an op whose definition is chosen in the run, once the types of its inputs are known.
 */
#ifndef OPHOST_SESSION_DEFERRED_H
#define OPHOST_SESSION_DEFERRED_H

#include "session/frame.h"

/* Compiles the definition for the inputs' types and shapes, unless the last run had those. */
MUST_USE oph_error *deferred_compile(struct step *step);

oph_code deferred_run(oph_call *base);

#endif
