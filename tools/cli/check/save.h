/* Writes a failure as a folder: the child has left a model and its inputs, and this adds the report
 * and the command that repeats it. */
#ifndef OPHOST_CHECK_SAVE_H
#define OPHOST_CHECK_SAVE_H

#include <limits.h>

#include "common/problem.h"
#include "settings.h"
#include "verdict.h"

/* Makes the empty, hidden folder in which a child leaves its files. */
bool save_prepare(const struct settings *settings, char draft[PATH_MAX], problem *why);

/* `repeat` are the settings that repeat it. It renames the draft, and notes where in the verdict.
 */
bool save_failure(const struct settings *repeat, const char *draft, struct verdict *verdict,
                  problem *why);

#endif
