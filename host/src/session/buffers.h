/* Sharing buffers between the slots of a plan that are never live together. */
#ifndef OPHOST_SESSION_BUFFERS_H
#define OPHOST_SESSION_BUFFERS_H

#include "session/plan.h"

/* Sets the `buffer` of each slot that a step computes, and the plan's `buffer_count`. */
MUST_USE oph_error *buffers_assign(struct plan *plan, const struct program *program,
                                   struct arena *temporary);

#endif
