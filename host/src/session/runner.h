/* A runner: a frame for one plan of a session, with the embedder's inputs and outputs bound to it.
 * One thread uses it at a time. */
#ifndef OPHOST_SESSION_RUNNER_H
#define OPHOST_SESSION_RUNNER_H

#include <inttypes.h>

#include "session/frame.h"

struct oph_runner {
    struct frame *frame;
    struct binding *bindings; /* by input; see session/inputs.h */
    struct result *results;   /* by output; see session/outputs.h */
    int64_t input_count;
    int64_t output_count;
    atomic_bool is_busy; /* false only while it waits in a pool */
    bool is_ready;       /* the next run can skip checking its inputs and parameters */
    bool needs_delivery; /* some result must be copied or retained after each run */
    bool has_outputs;    /* the last run succeeded */
    bool is_warm;        /* it may have buffers that were sized for an earlier run */
    bool holds_values;   /* it may have a copy of an input, or a handle among its results */
    struct stop stop;
    struct thread_context thread;

    struct arena arena;
    oph_session *session;
    const struct plan *plan;
    struct cached_plan *cached_plan; /* retained, with the session, unless it is in a pool */
    oph_value **parameter_values;    /* by the plan's `parameters` */
    int64_t *sizes;                  /* the same as `thread.sizes` */
    _Atomic(oph_runner *) next_in_pool;
    oph_runner *previous; /* in the family's list */
    oph_runner *next;
};

/* A runner that is busy, and retains neither the session nor the plan. The names in `options` are
 * not read. */
MUST_USE oph_error *runner_create(oph_session *session, const struct plan *plan,
                                  const oph_runner_options *options, oph_runner **out_runner);
void runner_free(oph_runner *runner);

/* oph_runner_create, with a watcher or NULL. On success the runner owns the watcher. */
MUST_USE oph_error *runner_open(oph_session *session, const oph_runner_options *options,
                                struct watcher *watcher, oph_runner **out_runner);

static inline bool runner_try_claim(oph_runner *runner) {
    return !atomic_exchange_explicit(&runner->is_busy, true, memory_order_acquire);
}
static inline void runner_unclaim(oph_runner *runner) {
    atomic_store_explicit(&runner->is_busy, false, memory_order_release);
}

/* Frees the memory that it keeps between runs. */
void runner_trim(oph_runner *runner);

/* Releases its copies of inputs, which are then unbound, and any handle that was not taken. */
void runner_release_values(oph_runner *runner);

/* Checks the index of an "input" or an "output". */
MUST_USE static inline oph_error *runner_check_index(const char *what, int64_t index,
                                                     int64_t count) {
    if (index >= 0 && index < count) return NULL;
    return error_new(OPH_OUT_OF_RANGE, "there is no %s %" PRId64 "; the runner has %" PRId64, what,
                     index, count);
}

/* Stands for the data of an empty tensor, which kernels may pass to memcpy. */
extern const int64_t no_data;

/* Where the data of `view` starts, if it can replace that of `bound` with no other change: it is
 * dense and aligned, in host memory, and has the same type and shape. Otherwise NULL. */
static inline void *runner_same_layout(const oph_tensor *bound, const oph_tensor *view) {
    if (UNLIKELY(view->dtype != bound->dtype || view->rank != bound->rank ||
                 !tensor_is_on_host(view) || !view->data || (!view->shape && view->rank)))
        return NULL;
    int64_t dense_stride = 1;
    for (int64_t i = view->rank; i-- > 0;) {
        int64_t size = view->shape[i];
        if (UNLIKELY(size != bound->shape[i])) return NULL;
        if (view->strides && UNLIKELY(view->strides[i] != dense_stride) && size != 1) return NULL;
        dense_stride *= size;
    }
    char *start = (char *)view->data + view->byte_offset;
    return (uintptr_t)start & (uintptr_t)(oph_dtype_size(view->dtype) - 1) ? NULL : start;
}

#endif
