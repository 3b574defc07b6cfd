/* The table of checks, and the order in which children run them. */
#ifndef OPHOST_CHECK_SCHEDULE_H
#define OPHOST_CHECK_SCHEDULE_H

#include "report.h"
#include "subject.h"

/* Runs every check, with `folder` as each child's current one and `seconds` as each check's limit.
 * Returns false, with errno set, if a child could not be run to its end. */
bool run_checks(const struct settings *settings, const char *folder, int64_t seconds,
                struct report *report);

#endif
