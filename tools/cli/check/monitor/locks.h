/* Which locks each thread holds, the host's included, and deadlocks among them. */
#ifndef OPHOST_CHECK_LOCKS_H
#define OPHOST_CHECK_LOCKS_H

#include <stdbool.h>

enum { MOST_NOTED_LOCKS = 4 };

struct held_lock {
    const void *address;
    bool is_exclusive;
    bool is_plugins;
};

/* The newest few that a thread holds. */
struct lock_set {
    struct held_lock locks[MOST_NOTED_LOCKS];
    int count;
};

void locks_read(struct lock_set *out_set);
bool lock_set_has(const struct lock_set *set, const void *address);

/* Whether no two threads can hold both sets at once. */
bool lock_sets_exclude(const struct lock_set *first, const struct lock_set *second);

/* Whether the set has a lock of the plugin's that keeps all others out. */
bool lock_set_guards(const struct lock_set *set);

/* `caller` is where the function that takes the lock returns to. */
void lock_taken(struct held_lock lock, const void *caller);
void lock_released(const void *address, bool must_be_held);

/* How many this thread holds; and a failure if a lock of the plugin's is among those beyond. */
int locks_held(void);
void locks_require_released(int held_before);

/* A thread that waits calls the first now and then, which fails the check if it never can get the
 * lock, and the second once it has. */
void lock_wait(struct held_lock wanted);
void lock_stop_waiting(void);

#endif
