/* The inputs of `ophost run`: each -i NAME=VALUE as a tensor. */
#ifndef OPHOST_CLI_RUN_INPUTS_H
#define OPHOST_CLI_RUN_INPUTS_H

#include "common/options.h"

typedef struct run_inputs {
    oph_value **values; /* in the graph's order; NULL for one that is not fed */
    int64_t count;
} run_inputs;

/* What can be checked before the model is read. */
bool run_inputs_check_usage(const arguments *given, problem *why);

/* The caller releases `inputs`, which starts as zero, whatever the outcome. */
bool run_inputs_read(run_inputs *inputs, oph_host *host, const oph_session *session,
                     const arguments *given, problem *why);
bool run_inputs_bind(const run_inputs *inputs, oph_runner *runner, problem *why);
void run_inputs_release(run_inputs *inputs);

#endif
