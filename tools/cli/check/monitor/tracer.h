/* Records which memory a thread touches, with no help from the compiler. Watched pages are closed.
 * An access then faults, is recorded, and runs as a single step with its page open. */
#ifndef OPHOST_CHECK_TRACER_H
#define OPHOST_CHECK_TRACER_H

#include "heap.h"
#include "locks.h"

enum access_kind {
    ACCESS_READ,
    ACCESS_STORE,  /* which may be a relaxed atomic one */
    ACCESS_UPDATE, /* a change in place that is not atomic */
    ACCESS_ATOMIC,
    ACCESS_FREE, /* of `block` */
    ACCESS_LOCK  /* the lock at `address` is about to be taken */
};

struct access {
    enum access_kind kind;
    const uint8_t *address, *instruction;
    const struct block *block; /* NULL for static data and the stack */
    struct lock_set locks;
    bool has_changed;    /* the memory */
    bool after_exchange; /* the thread may have taken a lock of the plugin's own making */
};

struct trace {
    struct access *accesses; /* the caller's */
    int count, capacity;
    int most_per_region; /* after which a block, or an object's data, is not watched any more */
    int pause_at;
    /* NULL, or called once, on the traced thread, just before it makes access `pause_at`. */
    void (*pause)(void *context, const struct access *access);
    void *context;
};

/* It cannot under a sanitizer or a debugger, nor while a plugin has threads of its own. */
bool trace_is_possible(void);

/* Watches the plugins' static data and the blocks that are live now; and the pages of
 * [stack_low, stack_high), unless those are NULL. */
void trace_start(uint8_t *stack_low, uint8_t *stack_high, bool only_writes);

/* Closes the pages, and records the calling thread in `trace`. No other thread may run. */
void trace_record(struct trace *trace);

/* Opens every page. [any thread, at any time] */
void trace_stop(void);
bool trace_is_on(void);

/* For the rest of the monitor. The first two say whether the signal was the tracer's. */
bool trace_take_fault(uint8_t *address, void *context);
bool trace_take_step(void *context);
void trace_note_free(const struct block *block);
void trace_note_lock(const void *lock, const void *caller);

#endif
