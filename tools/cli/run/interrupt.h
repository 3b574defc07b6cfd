/* Ctrl-C. */
#ifndef OPHOST_CLI_INTERRUPT_H
#define OPHOST_CLI_INTERRUPT_H

#include "common/problem.h"

/* From now on Ctrl-C cancels that runner's run, and a second one ends a kernel that never polls.
 * Call it with NULL before the runner is released. */
void cancel_on_interrupt(oph_runner *runner);

/* One run, which Ctrl-C cancels. */
bool run_interruptibly(oph_runner *runner, problem *why);

#endif
