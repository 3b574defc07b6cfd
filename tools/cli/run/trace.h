/* The steps of a run, as a trace in Chrome's JSON format. */
#ifndef OPHOST_CLI_TRACE_H
#define OPHOST_CLI_TRACE_H

#include "common/whole_file.h"

/* Zero is a closed one. */
typedef struct trace {
    whole_file file;
    int64_t origin;
    int64_t event_count;
} trace;

bool trace_open(trace *events, const char *path, problem *why);
void trace_add(trace *events, const oph_step_info *step);

/* Puts the file in place. Releasing without this leaves none. */
bool trace_commit(trace *events, problem *why);
void trace_release(trace *events);

#endif
