/* The outputs of `ophost run`: printed for people, printed as JSON, or saved. */
#ifndef OPHOST_CLI_RUN_OUTPUTS_H
#define OPHOST_CLI_RUN_OUTPUTS_H

#include "common/problem.h"

/* A runner after a run that succeeded, and the name of each of its outputs. */
typedef struct run_outputs {
    const oph_runner *runner;
    const char *const *names;
    int64_t count;
} run_outputs;

void run_outputs_print(const run_outputs *outputs);
void run_outputs_print_json(const run_outputs *outputs);
bool run_outputs_save(const run_outputs *outputs, oph_host *host, const char *folder, problem *why);

#endif
