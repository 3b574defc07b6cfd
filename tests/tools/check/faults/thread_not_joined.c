/* Starts a thread for each state, and never joins it. */
#include "fault.h"

#include <pthread.h>

static void *warm_up(void *unused) {
    return unused;
}

static oph_code create(oph_call *call, void **out_state) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, warm_up, NULL) != 0) return OPH_OUT_OF_MEMORY;
    return create_box(call, out_state);
}

FAULTY(COPY, .compute = copy, .create = create, .destroy = destroy_box)
