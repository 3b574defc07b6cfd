/* The host's answers to a worker that calls the function table. */
#ifndef OPHOST_WORKER_UPCALLS_H
#define OPHOST_WORKER_UPCALLS_H

#include "worker/exchange.h"

/* Reads the arguments from the exchange's message, and writes the results there. A failure is left
 * in its `status`. */
void upcall_serve(struct exchange *exchange, int64_t kind);

#endif
