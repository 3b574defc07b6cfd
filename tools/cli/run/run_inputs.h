/* The inputs of `ophost run`: each -i NAME=VALUE as a tensor. */
#ifndef OPHOST_CLI_RUN_INPUTS_H
#define OPHOST_CLI_RUN_INPUTS_H

#include "common/options.h"

/* It starts as zero, and the caller releases it whatever the outcome. */
typedef struct run_inputs {
    oph_value **values;    /* in the graph's order; NULL for one that is not fed */
    const char **literals; /* likewise, for those that were written as JSON */
    int64_t count;
} run_inputs;

/* What can be checked before the model is read. */
bool run_inputs_check_usage(const arguments *given, problem *why);

/* Fails if an input comes from a pipe or a device, which a second reader would find changed. */
bool run_inputs_check_repeatable(const arguments *given, problem *why);

/* Reading takes two steps, so that a literal's type may depend on the files. The first reads those.
 * Of `graph` only the inputs are used, and inputs with one name are fed in order. `subject` is what
 * messages call the graph. */
bool run_inputs_read_files(run_inputs *inputs, oph_host *host, const oph_graph_info *graph,
                           const char *subject, const arguments *given, problem *why);
bool run_inputs_read_literals(run_inputs *inputs, oph_host *host, const oph_graph_info *graph,
                              problem *why);

bool run_inputs_bind(const run_inputs *inputs, oph_runner *runner, problem *why);
void run_inputs_release(run_inputs *inputs);

/* Whether a VALUE names a file. Any name will do, unless it is also a literal. */
bool names_file(const char *text);

#endif
