/* How the shipped kernels keep a deadline: they count their work, and call oph_cancelled each time
 * that it reaches POLL_WORK.
 *
 * A unit of work takes about as long as moving one byte, and an estimate may be out by a factor of
 * ten. A kernel need not count one plain pass over a tensor that is already in memory. */
#ifndef SHARED_POLLING_H
#define SHARED_POLLING_H

#include <stdatomic.h>

#include <ophost/plugin.h>

/* A loop that has stopped leaves its results unfinished, so its code must not be dropped. */
#define POLL_RESULT __attribute__((warn_unused_result))

/* The work between two polls, and the least that repays waking another thread. */
enum { POLL_WORK = 1 << 22, POLL_THREAD_WORK = 1 << 17 };

/* One thread's count. A loop starts one as {.call = call}; a polled_task is given one. */
typedef struct poller {
    oph_call *call;
    int64_t worker; /* as in an oph_task */
    int64_t work;   /* since the last poll */
    oph_code code;  /* once it is not OPH_OK, it stays so */
} poller;

/* Counts `work`. Gives OPH_OK, or the code to stop with. */
POLL_RESULT static inline oph_code poll_after(poller *poll, int64_t work) {
    poll->work += work;
    if (poll->work >= POLL_WORK && poll->code == OPH_OK) {
        poll->work = 0;
        poll->code = oph_cancelled(poll->call);
    }
    return poll->code;
}

/* Does the items [begin, end). If one item can be long, it counts that item's work in `poll` as it
 * goes, and returns when told to stop. */
typedef void (*polled_task)(void *context, int64_t begin, int64_t end, poller *poll);

typedef struct polled_loop {
    oph_call *call;
    polled_task task;
    void *context;
    int64_t slice; /* the items between two polls */
    _Atomic oph_code code;
} polled_loop;

static inline void polled_part(void *context, int64_t begin, int64_t end, int64_t worker) {
    polled_loop *loop = context;
    poller poll = {loop->call, worker, 0, OPH_OK};
    while (begin < end && loop->code == OPH_OK) {
        const int64_t next = end - begin > loop->slice ? begin + loop->slice : end;
        loop->task(loop->context, begin, next, &poll);
        if (poll_after(&poll, POLL_WORK) != OPH_OK) loop->code = poll.code;
        begin = next;
    }
}

/* polled_for, for a task that is slower on fewer than `group` items at a time. */
POLL_RESULT static inline oph_code polled_for_groups(oph_call *call, int64_t count,
                                                     int64_t item_work, int64_t group,
                                                     polled_task task, void *context) {
    int64_t work;
    if (!__builtin_mul_overflow(count, item_work, &work) && work < 2 * POLL_THREAD_WORK) {
        poller poll = {.call = call};
        if (count > 0) task(context, 0, count, &poll);
        return poll.code;
    }
    const int64_t groups = 1 + (POLL_WORK - 1) / item_work / group;
    polled_loop loop = {call, task, context, groups * group, OPH_OK};
    oph_parallel_for(call, count, 1 + (POLL_THREAD_WORK - 1) / item_work, polled_part, &loop);
    return loop.code;
}

/* Runs `task` over `count` items, on the pool if their work repays waking it, and has each thread
 * poll between slices of them. A short loop does not poll, so a kernel that runs many counts them
 * with a poller of its own. */
POLL_RESULT static inline oph_code polled_for(oph_call *call, int64_t count, int64_t item_work,
                                              polled_task task, void *context) {
    return polled_for_groups(call, count, item_work, 1, task, context);
}

#endif
