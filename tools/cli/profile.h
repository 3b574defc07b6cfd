/* The profile of a run: a trace in Chrome's JSON format, and a table of time by op. */
#ifndef OPHOST_CLI_PROFILE_H
#define OPHOST_CLI_PROFILE_H

#include <stdio.h>

#include "common/problem.h"

typedef struct profile profile;

/* The caller releases the profile, whatever the outcome. */
bool profile_create(const char *path, profile **out_profile, problem *why);

/* A runner's `observe`, whose user data is the profile. */
void profile_observe(void *user_data, const oph_step_info *step);

/* Puts the trace in place, and prints the table. Releasing without this leaves no file. */
bool profile_finish(profile *recorded, FILE *table, problem *why);
void profile_release(profile *recorded);

#endif
