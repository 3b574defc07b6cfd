/* The workers of isolated plugins, for the metrics. Plugins may share a worker, and a reload may
 * bring a new one, so they are added up by name: that of the first plugin in each. */
#ifndef OPHOST_SERVE_WORKERS_H
#define OPHOST_SERVE_WORKERS_H

#include <pthread.h>
#include <stdbool.h>

#include <ophost/host.h>

typedef struct worker_table {
    pthread_mutex_t lock;
    struct worker_group *first;
} worker_table;

#define WORKER_TABLE                                                                               \
    { .lock = PTHREAD_MUTEX_INITIALIZER }

/* After a load or an unload, one thread at a time keeps each library that is in use, and then
 * sweeps. That lets go of the other workers, and remembers their restarts. */
void workers_keep(worker_table *table, oph_library *library);
void workers_sweep(worker_table *table);

typedef struct worker_totals {
    const char *name;
    int64_t restart_count; /* never less than it was */
    int64_t resident_bytes;
} worker_totals;

/* Tells `visit` of each name that a worker has had. [any thread] */
void workers_visit(worker_table *table, void (*visit)(void *context, const worker_totals *totals),
                   void *context);

void workers_release(worker_table *table);

#endif
