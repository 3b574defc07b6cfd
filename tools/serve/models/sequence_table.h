/* The open sequences of one model: their names, the order of their requests, and their expiry.
 * [any thread] */
#ifndef OPHOST_SERVE_SEQUENCE_TABLE_H
#define OPHOST_SERVE_SEQUENCE_TABLE_H

#include <sys/queue.h>

#include "sequence_state.h"
#include "traffic.h"

typedef struct sequence_table {
    model_traffic *traffic;
    _Atomic int64_t count;
    pthread_mutex_t lock; /* of what follows, and of each entry but for its state */
    void *tree;           /* by name, for tsearch */
    LIST_HEAD(, sequence) entries;

    /* The thread that ends idle sequences. It starts with the first of them. */
    pthread_t sweeper;
    pthread_cond_t wake_sweeper;
    int64_t sweep_time;
    bool has_sweeper;
    bool is_closing;
} sequence_table;

void sequence_table_init(sequence_table *table, model_traffic *traffic);

/* No request may be using it. */
void sequence_table_destroy(sequence_table *table);

/* Ends every sequence: at once, or when the request that has it lets go. */
void sequence_table_clear(sequence_table *table);

/* One request's place in the line for a sequence, on the stack of its thread. */
typedef struct sequence_ticket {
    TAILQ_ENTRY(sequence_ticket) link;
    struct sequence *sequence;
    pthread_cond_t wake;
    sequence_state *state; /* the request's alone, once it is first in line; it may be closed */
} sequence_ticket;

/* Waits, in the model's queue, for the sequence's earlier requests. Fails with OPH_NOT_FOUND if
 * there is no such name and `may_add` is false, and with OPH_UNAVAILABLE and a reason at a limit.
 */
oph_code sequence_table_enter(sequence_table *table, const char *name, bool may_add,
                              sequence_ticket *out_ticket, problem *why);

/* A sequence whose state is closed goes with its last request. */
void sequence_table_leave(sequence_table *table, sequence_ticket *ticket);

#endif
