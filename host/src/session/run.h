/* One run of a runner. The usual path is inline, so that a caller pays for no second call. */
#ifndef OPHOST_SESSION_RUN_H
#define OPHOST_SESSION_RUN_H

#include "session/runner.h"

/* What comes before the steps and after them, in a run that needs it. */
MUST_USE oph_error *run_prepare(oph_runner *runner);
MUST_USE oph_error *run_finish(oph_runner *runner);

/* Cleans up after a failed attempt, and returns its error, or the outcome of a second attempt. */
COLD MUST_USE oph_error *run_recover(oph_runner *runner, oph_error *error);

MUST_USE static inline __attribute__((always_inline)) oph_error *run_attempt(oph_runner *runner) {
    if (!runner->is_ready) TRY(run_prepare(runner));
    struct frame *frame = runner->frame;
    TRY(frame_run(frame));
    const struct thread_context *thread = &runner->thread;
    if (UNLIKELY(frame->checked_changes != frame->changes || runner->needs_delivery ||
                 thread->queues || thread->holding || thread->workspace.scratch.has_outgrown))
        TRY(run_finish(runner));
    runner->has_outputs = runner->is_warm = true;
    return NULL;
}

MUST_USE static inline __attribute__((always_inline)) oph_error *run(oph_runner *runner) {
    runner->has_outputs = false;
    stop_start(&runner->stop);
    oph_error *error = run_attempt(runner);
    return UNLIKELY(error) ? run_recover(runner, error) : NULL;
}

#endif
