/* Describes a plan's steps, for oph_step_info. */
#ifndef OPHOST_SESSION_LISTING_H
#define OPHOST_SESSION_LISTING_H

#include "session/plan.h"

/* All that the plan knows of a step. `names` has room for one name for each output. */
oph_step_info step_describe(const struct plan *plan, const struct planned_step *step, int64_t depth,
                            const char **names);

#endif
