/* The table of checks, and the order in which children run them. */
#ifndef OPHOST_CHECK_SCHEDULE_H
#define OPHOST_CHECK_SCHEDULE_H

#include "common/problem.h"
#include "report.h"
#include "settings.h"

/* The problem lists those that there are. */
bool require_known_check(const char *name, problem *why);

/* Runs the checks, with `folder` as each child's current one. Returns false if a child could not be
 * run to its end, or a failure could not be saved. */
bool run_checks(const struct settings *settings, const char *folder, struct report *report,
                problem *why);

#endif
