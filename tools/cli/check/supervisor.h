/* Runs checks in a child process, and turns its death or silence into a verdict. */
#ifndef OPHOST_CHECK_SUPERVISOR_H
#define OPHOST_CHECK_SUPERVISOR_H

#include <sys/types.h>

#include "progress.h"

struct job {
    void (*work)(void *context);                             /* runs in the child */
    void (*receive)(void *context, struct verdict *verdict); /* runs here */
    /* NULL, or called here several times a second while the child works */
    void (*tick)(void *context, const struct progress *progress);
    void *context;
    const char *folder; /* the child's current folder */
    int64_t seconds;    /* a phase that takes longer is a hang, and a check that does gives up */
};

/* Runs a child to its end. Returns what it left of its progress, which lasts until the next call;
 * or NULL, with errno set, if it could not be started or a signal interrupted the wait. */
const struct progress *supervise(const struct job *job);

/* For a debugger: does the job in this process, with no time limit. A failure ends the process. */
const struct progress *work_unsupervised(const struct job *job);

/* Whether the thread runs, or waits for a processor or a disk. */
bool thread_is_awake(pid_t process, pid_t thread);

#endif
