/* Says that it can be unmapped, but its first run leaves a thread behind. */
#include "fault.h"

#include <pthread.h>
#include <unistd.h>

static void *idle(void *unused) {
    while (pause()) continue;
    return unused;
}

static void start(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, idle, NULL) == 0) pthread_detach(thread);
}

static oph_code compute(oph_call *call) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return copy(call);
}

FAULTY(COPY, .compute = compute)
