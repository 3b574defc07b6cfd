/* The inputs of `ophost run PLUGIN:OP`, whose types come from a signature. */
#ifndef OPHOST_CLI_OP_INPUTS_H
#define OPHOST_CLI_OP_INPUTS_H

#include "run_inputs.h"

/* Gives the values that are fed, in the signature's order and with no gaps. Each is counted in
 * `fed_counts`, which has a place for each input of the signature. */
bool op_inputs_read(run_inputs *inputs, oph_host *host, const oph_op_info *op,
                    const arguments *given, int64_t *fed_counts, problem *why);

#endif
