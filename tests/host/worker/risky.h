/* What risky.Risk can be told to do. tests/tools/serve and tests/host/python use the numbers too.
 */
#ifndef TESTS_HOST_WORKER_RISKY_H
#define TESTS_HOST_WORKER_RISKY_H

enum risk {
    RISK_NONE = 0,
    RISK_SEGV = 1,
    RISK_ABORT = 2,
    RISK_EXIT = 3,
    RISK_HANG = 4,
    RISK_POLL = 5, /* until it is cancelled */
    RISK_LOG_FOREVER,
    RISK_OVERFLOW_STACK,
    RISK_SEGV_IN_TASK,
    RISK_END_THREAD,
    RISK_WRITE_PAST_OUTPUT,
    RISK_MALLOC_MUCH,
    RISK_IGNORE_REFUSAL,
    RISK_FAIL,
    RISK_ROUND_UP,
    RISK_ALLOCATE_BAD_RANK,
    RISK_ALLOCATE_AS_INFERRED, /* after it has written the output */
    RISK_FORK_AND_EXIT,        /* in the child */
    RISK_MALLOC_AFTER_LOOP,
    RISK_DESCRIBE_OUTPUT,
    RISK_DEVICE_SCRATCH,
    RISK_UPLOAD,
    RISK_ALLOCATE_PREPARED,
    RISK_OUTPUT_RESOURCE,
    RISK_SEGV_IN_OWN_THREAD,
    RISK_EXIT_AT_ONCE,
    RISK_LEAVE_CHILD, /* which waits for good; the output is its id */
    /* From here on: it writes random bytes over all shared memory, with its number as the seed. */
    RISK_SCRIBBLE = 1000
};

#endif
