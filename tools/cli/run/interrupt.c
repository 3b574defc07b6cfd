/* Ctrl-C. */
#include "interrupt.h"

#include <signal.h>
#include <stdatomic.h>

static _Atomic(oph_runner *) interruptible;
static atomic_bool is_interrupted;

static void cancel_run(int signal_number) {
    (void)signal_number;
    is_interrupted = true;
    oph_runner_cancel(interruptible);
}

void cancel_on_interrupt(oph_runner *runner) {
    static struct sigaction before;
    const struct sigaction cancel = {.sa_handler = cancel_run,
                                     .sa_flags = SA_RESETHAND | SA_RESTART};
    oph_runner *previous = interruptible;
    if (previous && !runner) sigaction(SIGINT, &before, NULL);
    interruptible = runner;
    if (runner && !previous) sigaction(SIGINT, &cancel, &before);
    /* The signal may have come when the previous runner had done its last run. */
    if (runner && is_interrupted) oph_runner_cancel(runner);
}

bool run_interruptibly(oph_runner *runner, problem *why) {
    cancel_on_interrupt(runner);
    oph_error *error = oph_runner_run(runner);
    cancel_on_interrupt(NULL);
    return succeeded(error, why);
}
