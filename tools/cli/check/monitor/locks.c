/* Keeps a list of locks in each thread. Only threads that wait show theirs to others, which is
 * enough: each thread in a deadlock waits, and its list does not change meanwhile. */
#include "locks.h"

#include <string.h>

#include "child.h"
#include "monitor.h"

enum { MOST_HELD = 64, LONGEST_CYCLE = 8 };

static _Thread_local struct holder {
    struct held_lock held[MOST_HELD];
    const char *callers[MOST_HELD];
    int count;
    bool has_lost_count;
    struct held_lock wanted;
    struct stack waiting_at;
    struct holder *next_waiter;
} own;

static spin_lock waiters_lock;
static struct holder *waiters;

void locks_read(struct lock_set *out_set) {
    out_set->count = own.count < MOST_NOTED_LOCKS ? own.count : MOST_NOTED_LOCKS;
    for (int i = 0; i < out_set->count; i++) out_set->locks[i] = own.held[own.count - 1 - i];
}

static bool conflict(struct held_lock first, struct held_lock second) {
    return first.address == second.address && (first.is_exclusive || second.is_exclusive);
}

bool lock_set_has(const struct lock_set *set, const void *address) {
    for (int i = 0; i < set->count; i++)
        if (set->locks[i].address == address) return true;
    return false;
}

bool lock_sets_exclude(const struct lock_set *first, const struct lock_set *second) {
    for (int i = 0; i < first->count; i++)
        for (int j = 0; j < second->count; j++)
            if (conflict(first->locks[i], second->locks[j])) return true;
    return false;
}

bool lock_set_guards(const struct lock_set *set) {
    for (int i = 0; i < set->count; i++)
        if (set->locks[i].is_plugins && set->locks[i].is_exclusive) return true;
    return false;
}

void lock_taken(struct held_lock lock, const void *caller) {
    own.has_lost_count |= own.count == MOST_HELD;
    if (own.count == MOST_HELD) return;
    own.callers[own.count] = caller;
    own.held[own.count++] = lock;
}

void lock_released(const void *address, bool must_be_held) {
    for (int i = own.count - 1; i >= 0; i--) {
        if (own.held[i].address != address) continue;
        const size_t after = (size_t)(--own.count - i);
        memmove(&own.held[i], &own.held[i + 1], after * sizeof *own.held);
        memmove(&own.callers[i], &own.callers[i + 1], after * sizeof *own.callers);
        return;
    }
    if (must_be_held && !own.has_lost_count)
        child_fail_here("wrong unlock: a lock that this thread does not hold was unlocked");
}

int locks_held(void) {
    return own.count;
}

void locks_require_released(int held_before) {
    for (int i = held_before; i < own.count; i++) {
        if (owner_of(own.callers[i]) != OWNER_PLUGIN) continue;
        child_cite("locked", &(struct stack){1, .frames = {own.callers[i] - 1}});
        child_fail_here("deadlock: a callback returned with a lock still held, so that the next "
                        "one to take it would hang");
    }
}

/* ---- Waiting ---- */

static bool blocks(const struct holder *holder, const struct holder *waiter) {
    for (int i = 0; i < holder->count; i++)
        if (conflict(holder->held[i], waiter->wanted)) return true;
    return false;
}

/* The thread that `waiter` waits for, if that in turn waits for this one. */
static const struct holder *find_cycle(const struct holder *waiter, int length) {
    for (const struct holder *holder = waiters; holder; holder = holder->next_waiter) {
        if (!blocks(holder, waiter)) continue;
        if (holder == &own || (length < LONGEST_CYCLE && find_cycle(holder, length + 1)))
            return holder;
    }
    return NULL;
}

void lock_wait(struct held_lock wanted) {
    if (!own.wanted.address) stack_capture(&own.waiting_at);
    spin_acquire(&waiters_lock);
    if (!own.wanted.address) {
        own.wanted = wanted;
        own.next_waiter = waiters;
        waiters = &own;
    }
    const struct holder *other = find_cycle(&own, 1);
    if (other && other != &own) child_cite("the other thread waits", &other->waiting_at);
    spin_release(&waiters_lock);
    if (other == &own) child_fail_here("deadlock: a thread waits for a lock that it holds itself");
    if (other) child_fail_here("deadlock: threads wait for each other's locks");
}

void lock_stop_waiting(void) {
    if (!own.wanted.address) return;
    spin_acquire(&waiters_lock);
    struct holder **link = &waiters;
    while (*link != &own) link = &(*link)->next_waiter;
    *link = own.next_waiter;
    own.wanted.address = NULL;
    spin_release(&waiters_lock);
}
