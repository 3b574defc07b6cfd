/* One call of a plugin's callback, and the function table that it sees meanwhile. */
#ifndef OPHOST_CHECK_CALLBACK_H
#define OPHOST_CHECK_CALLBACK_H

#include <ophost/host.h>

#include "float_mode.h"
#include "heap.h"
#include "monitor.h"

enum callback_flags {
    CALLBACK_CAN_FAIL = 1,  /* it returns a code, so what it asks for may be made to fail */
    CALLBACK_IN_RUN = 2,    /* so it may be cancelled */
    CALLBACK_ON_DEVICE = 4, /* a driver's memory and threads are not watched */
};

struct callback {
    oph_call *call; /* NULL for code that gets none, such as a constructor */
    unsigned flags;
    const oph_api *host_table;
    void *host_user_data;
    const char *outer_phase;
    struct thread_state outer_state;
    struct callback *outer;
    struct float_mode float_mode;
    int locks_held;
    bool is_cancelled;
};

/* Between these the thread is in the plugin, and `call` has our table and this user data. The
 * second fails the check if a lock is still held, or the floating-point environment has changed. */
void callback_enter(struct callback *callback, oph_call *call, void *user_data, const char *phase,
                    unsigned flags);
void callback_leave(struct callback *callback);

/* The innermost on this thread, or NULL. */
struct callback *callback_current(void);

/* ---- table.c ---- */

/* The host's table with some slots replaced. */
const oph_api *table_for_plugins(const oph_api *host_table);

/* Frees the scratch memory of this thread's callbacks, once the host has taken their results. */
void table_free_scratch(void);

/* Cites where a resource was last retained. */
void table_cite_retain(void);

/* ---- tasks.c ---- */

void run_tasks(oph_call *call, int64_t count, int64_t grain, oph_task task, void *context);

/* Makes the next few parallel loops run their workers in turn, watching what each writes. */
void tasks_watch(int loop_count);

/* Fails the check if this thread is a worker of a parallel loop, which may not use `function`. */
void require_outside_task(const char *function);

#endif
