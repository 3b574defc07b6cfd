/* The one budget of memory for what requests hold: bodies, parsed tensors and unsent replies.
 *
 * A request that is being read waits for room while over half of the budget is in use. One request
 * at a time may go past that half, so those that wait never block one another for good. The rest
 * is left for replies, which cannot wait, since they hold a turn of their model. */
#ifndef OPHOST_SERVE_BUDGET_H
#define OPHOST_SERVE_BUDGET_H

#include <pthread.h>

#include "common/problem.h"

/* Each request has this much beside the budget, so that small ones go on when it is spent. */
enum { UNCOUNTED_BYTES = 64 << 10 };

/* [any thread] */
typedef struct memory_budget {
    size_t limit;
    int64_t wait_milliseconds; /* the longest, for each request */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    _Atomic size_t used;
    _Atomic size_t kept; /* the part of that which outlasts requests */
    size_t used_by_waiters;
    bool has_borrower; /* the one request that may go past half */
    bool is_cancelled;
} memory_budget;

void budget_init(memory_budget *budget, size_t limit, int64_t wait_milliseconds);

/* Makes all waits fail, now and later. */
void budget_cancel(memory_budget *budget);

/* For memory that is no one request's. It never waits. */
bool budget_take(memory_budget *budget, size_t bytes, problem *why);
void budget_give(memory_budget *budget, size_t bytes);

/* The same for the state of sequences, which gets at most half, or it could shut out requests. */
bool budget_keep(memory_budget *budget, size_t bytes, problem *why);
void budget_give_kept(memory_budget *budget, size_t bytes);

/* What one request holds. It starts as zero but for its budget. [one thread at a time] */
typedef struct budget_account {
    memory_budget *budget;
    size_t used;
    int64_t waited_nanoseconds;
    bool is_borrower;
    enum { NOT_REFUSED, REFUSED_FOR_NOW, REFUSED_FOR_GOOD } refusal;
} budget_account;

/* The first may wait, so its caller must hold nothing that another request waits for. */
bool account_wait_for(budget_account *account, size_t bytes, problem *why);
bool account_take(budget_account *account, size_t bytes, problem *why);
void account_give(budget_account *account, size_t bytes);

/* Says that the request will take no more. */
void account_settle(budget_account *account);

/* Gives back all that is left, and makes the account ready for another request. */
void account_reset(budget_account *account);

#endif
