/* Which callback of a plugin each thread is in, for the embedder's handler of crashes. */
#ifndef OPHOST_BASE_RUNNING_H
#define OPHOST_BASE_RUNNING_H

struct call;

/* NULL outside any callback, and in the kernels of a run that has no deadline. */
const struct call *running_get(void);

/* Returns what it was before. */
const struct call *running_set(const struct call *call);

static inline void running_restore(const struct call *const *outer) {
    running_set(*outer);
}

/* The thread is in that call until the end of the enclosing block. */
#define RUNNING(call_)                                                                             \
    __attribute__((cleanup(running_restore), unused)) const struct call *const outer_call =        \
        running_set(call_)

#endif
