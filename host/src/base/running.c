/* Which callback each thread is in. */
#include "base/running.h"

static _Thread_local const struct call *running;

const struct call *running_get(void) {
    return running;
}

const struct call *running_set(const struct call *call) {
    const struct call *before = running;
    running = call;
    return before;
}
