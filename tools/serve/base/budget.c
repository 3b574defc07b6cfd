/* The one budget of memory for what requests hold. */
#include "budget.h"

#include <assert.h>

#include "common/clock.h"

void budget_init(memory_budget *budget, size_t limit, int64_t wait_milliseconds) {
    *budget = (memory_budget){.limit = limit,
                              .wait_milliseconds = wait_milliseconds,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
}

void budget_cancel(memory_budget *budget) {
    pthread_mutex_lock(&budget->lock);
    budget->is_cancelled = true;
    pthread_cond_broadcast(&budget->changed);
    pthread_mutex_unlock(&budget->lock);
}

static bool fits(size_t used, size_t bytes, size_t limit) {
    return used <= limit && bytes <= limit - used;
}

static bool refuse_for_now(const memory_budget *budget, size_t bytes, problem *why) {
    return problem_set(why,
                       "requests hold %zu of the server's %zu bytes (--request-memory), which "
                       "leaves no room for %zu more",
                       budget->used, budget->limit, bytes);
}

bool budget_take(memory_budget *budget, size_t bytes, problem *why) {
    if (!bytes) return true;
    pthread_mutex_lock(&budget->lock);
    bool taken = fits(budget->used, bytes, budget->limit) || refuse_for_now(budget, bytes, why);
    if (taken) budget->used += bytes;
    pthread_mutex_unlock(&budget->lock);
    return taken;
}

void budget_give(memory_budget *budget, size_t bytes) {
    if (!bytes) return;
    pthread_mutex_lock(&budget->lock);
    assert(bytes <= budget->used);
    budget->used -= bytes;
    pthread_cond_broadcast(&budget->changed);
    pthread_mutex_unlock(&budget->lock);
}

bool budget_keep(memory_budget *budget, size_t bytes, problem *why) {
    pthread_mutex_lock(&budget->lock);
    size_t kept = budget->kept;
    bool has_share = fits(kept, bytes, budget->limit / 2);
    if (has_share) budget->kept += bytes;
    pthread_mutex_unlock(&budget->lock);
    if (!has_share)
        return problem_set(why,
                           "sequences hold %zu of their %zu bytes (half of --request-memory), "
                           "which leaves no room for %zu more",
                           kept, budget->limit / 2, bytes);
    if (budget_take(budget, bytes, why)) return true;
    budget->kept -= bytes;
    return false;
}

void budget_give_kept(memory_budget *budget, size_t bytes) {
    budget->kept -= bytes;
    budget_give(budget, bytes);
}

/* ---- Waiting; the static functions need the lock ---- */

static bool has_room(budget_account *account, size_t bytes) {
    memory_budget *budget = account->budget;
    if (fits(budget->used, bytes, budget->limit / 2)) return true;
    if (!budget->has_borrower) budget->has_borrower = account->is_borrower = true;
    return account->is_borrower && fits(budget->used, bytes, budget->limit);
}

/* The others wait for the borrower, so it gives up when it would have to wait for them. */
static bool wait_for_room(budget_account *account, size_t bytes, problem *why) {
    memory_budget *budget = account->budget;
    while (!has_room(account, bytes)) {
        int64_t left = budget->wait_milliseconds * 1000000 - account->waited_nanoseconds;
        if (budget->is_cancelled) return problem_set(why, "the server is stopping");
        if (left <= 0 ||
            (account->is_borrower && !fits(budget->used_by_waiters, bytes, budget->limit)))
            return refuse_for_now(budget, bytes, why);
        int64_t start = monotonic_nanoseconds();
        wait_until(&budget->changed, &budget->lock, start + left);
        account->waited_nanoseconds += monotonic_nanoseconds() - start;
    }
    return true;
}

/* ---- Accounts ---- */

static size_t counted(size_t used) {
    return used > UNCOUNTED_BYTES ? used - UNCOUNTED_BYTES : 0;
}

static bool take_when_there_is_room(budget_account *account, size_t bytes, problem *why) {
    memory_budget *budget = account->budget;
    pthread_mutex_lock(&budget->lock);
    bool taken = has_room(account, bytes);
    if (!taken) {
        budget->used_by_waiters += counted(account->used);
        pthread_cond_broadcast(&budget->changed);
        taken = wait_for_room(account, bytes, why);
        budget->used_by_waiters -= counted(account->used);
    }
    if (taken) budget->used += bytes;
    pthread_mutex_unlock(&budget->lock);
    return taken;
}

static bool take(budget_account *account, size_t bytes, bool may_wait, problem *why) {
    memory_budget *budget = account->budget;
    if (!fits(account->used, bytes, budget->limit + UNCOUNTED_BYTES)) {
        account->refusal = REFUSED_FOR_GOOD;
        return problem_set(why,
                           "the request needs more than the server's %zu bytes for all requests "
                           "(--request-memory)",
                           budget->limit);
    }
    size_t more = counted(account->used + bytes) - counted(account->used);
    bool taken = !more || (may_wait ? take_when_there_is_room(account, more, why)
                                    : budget_take(budget, more, why));
    if (taken)
        account->used += bytes;
    else
        account->refusal = REFUSED_FOR_NOW;
    return taken;
}

bool account_wait_for(budget_account *account, size_t bytes, problem *why) {
    return take(account, bytes, true, why);
}

bool account_take(budget_account *account, size_t bytes, problem *why) {
    return take(account, bytes, false, why);
}

void account_give(budget_account *account, size_t bytes) {
    assert(bytes <= account->used);
    size_t before = counted(account->used);
    account->used -= bytes;
    budget_give(account->budget, before - counted(account->used));
}

void account_settle(budget_account *account) {
    if (!account->is_borrower) return;
    account->is_borrower = false;
    memory_budget *budget = account->budget;
    pthread_mutex_lock(&budget->lock);
    budget->has_borrower = false;
    pthread_cond_broadcast(&budget->changed);
    pthread_mutex_unlock(&budget->lock);
}

void account_reset(budget_account *account) {
    account_give(account, account->used);
    account_settle(account);
    *account = (budget_account){.budget = account->budget};
}
