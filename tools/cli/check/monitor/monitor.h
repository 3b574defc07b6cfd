/* The monitor watches a plugin's code as it runs in this process.
 *
 * proxy.c stands between the host and each callback, so a thread knows when it is in the plugin.
 * The interpose_ files replace functions of the C library, and while it is, they hand the plugin's
 * memory, locks, threads and descriptors to the rest of this folder. A fault fails the check. */
#ifndef OPHOST_CHECK_MONITOR_H
#define OPHOST_CHECK_MONITOR_H

#include <stdint.h>

#include "stack.h"

extern _Thread_local struct thread_state {
    bool in_plugin;     /* in a callback, or on a thread that one started */
    bool may_fail;      /* what it asks for may be made to fail */
    bool is_helper;     /* one of ours that will end, which loses its thread-local buffers */
    bool in_lock;       /* inside a function that takes or releases a lock */
    int page_allowance; /* how many more small blocks get guard pages in this callback */
} this_thread;

/* Call it once, before any plugin is loaded. */
void monitor_start(void);

/* A sanitizer then has malloc and the threads to itself. */
bool is_sanitized(void);

/* Zeroed memory that costs nothing until it is used, and is not searched for pointers. */
void *monitor_reserve(size_t bytes, int protection);

/* Whether the address is in such memory, and up to where the answer stays the same. */
bool monitor_owns(uintptr_t address, uintptr_t *out_end);

/* For the monitor's own tables, which functions of the C library must not guard. */
typedef _Atomic bool spin_lock;
void spin_acquire(spin_lock *lock);
void spin_release(spin_lock *lock);

/* ---- Failures on demand ---- */

struct injected {
    const char *what; /* such as "malloc was made to fail"; NULL if nothing has */
    bool is_direct;   /* no library between could have hidden it from the plugin */
    struct stack stack;
};

/* Makes the `position`th request of a plugin's from now on fail, counting from 1. */
void failure_arm(int64_t position);

/* Calls that off, and says whether it had happened. */
bool failure_disarm(void);

/* Counts a request, and says whether it is the one. */
bool failure_is_due(const char *what, bool is_direct);

const struct injected *failure_last(void);
void failure_forget(void);

#endif
