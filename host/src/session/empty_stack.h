/* The stacked output of a Loop or Scan that takes no steps. */
#ifndef OPHOST_SESSION_EMPTY_STACK_H
#define OPHOST_SESSION_EMPTY_STACK_H

#include "session/step.h"

/* Makes `output` a stack of no items along `axis`. No item shows the other sizes, so they are those
 * that inference found. Only where it found none does a hint stand in, and failing that, zero. */
MUST_USE oph_error *empty_stack_make(const struct step *step, struct slot *output,
                                     const struct variable *item, int64_t axis);

#endif
