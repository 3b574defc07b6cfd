/* The failures of the tools. An oph_error can be made only by the host, so the tools have this. */
#ifndef OPHOST_COMMON_PROBLEM_H
#define OPHOST_COMMON_PROBLEM_H

#include <stdbool.h>

#include <ophost/host.h>

/* A function that takes one returns false when it fails, and leaves its reason here. */
typedef struct problem {
    char text[4096];
} problem;

/* Each of these returns false, for `return problem_set(...)`. */
OPH_PRINTF(2, 3) bool problem_set(problem *why, const char *format, ...);
OPH_PRINTF(2, 3) bool problem_prefix(problem *why, const char *format, ...);
OPH_PRINTF(2, 3) bool problem_from_errno(problem *why, const char *format, ...);

/* True if `error` is NULL. Otherwise keeps its message, and releases it. */
bool succeeded(oph_error *error, problem *why);

#endif
