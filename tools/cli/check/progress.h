/* The memory that a child shares with its supervisor, which so knows where the child was however
 * it ended. The child is a fork, so a pointer to a literal holds in both. */
#ifndef OPHOST_CHECK_PROGRESS_H
#define OPHOST_CHECK_PROGRESS_H

#include <signal.h>
#include <stdint.h>

#include "verdict.h"

/* Asks a thread that hangs to say where it is. */
#define HANG_SIGNAL (SIGRTMAX - 3)

/* Times are in nanoseconds. */
struct progress {
    /* ---- Written by the supervisor ---- */
    int64_t limit;
    _Atomic int64_t worked; /* spent running or asleep, but not waiting for a processor */
    _Atomic int64_t asleep;

    /* ---- Written by the child ---- */
    int64_t op_count;
    bool has_resources; /* the op takes or gives one */
    _Atomic int64_t phase_count;
    _Atomic int thread; /* which began the last phase */
    const char *_Atomic phase;
    const char *_Atomic excuse; /* for a phase that outlasts `patience`, which is then no hang */
    _Atomic int64_t patience;
    const char *_Atomic check;
    _Atomic bool finished; /* it has sent all its verdicts */
    int history, step_count;
    char op[160], subject[160];
    char example[320];
};

/* A verdict on the check that is under way, with nothing said yet. */
void progress_begin_verdict(const struct progress *progress, enum result result,
                            struct verdict *out_verdict);

/* Ends a failure's line with `phase`, which may be NULL, and the example. */
void progress_locate(const struct progress *progress, const char *phase, struct verdict *verdict);

#endif
