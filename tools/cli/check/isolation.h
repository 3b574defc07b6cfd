/* The process and the folder in which the checks run. */
#ifndef OPHOST_CHECK_ISOLATION_H
#define OPHOST_CHECK_ISOLATION_H

#include "common/options.h"
#include "schedule.h"

/* Starts the command again, once. If it cannot, the checks go on and are a little less sharp. */
void restart_without_malloc_caches(const arguments *given);

/* Samples' files, and whatever an op writes, go in a folder that is removed afterwards. */
bool run_in_temporary_folder(const struct settings *settings, int64_t seconds,
                             struct report *report, problem *why);

#endif
