/* A slot: where a frame keeps one value, with its shape, its memory, and the strings or the
 * resource that it holds. */
#ifndef OPHOST_SESSION_SLOT_H
#define OPHOST_SESSION_SLOT_H

#include <string.h>

#include "session/plan.h"
#include "session/thread_context.h"

/* The embedder's memory for one output of a runner. Unless a buffer is bound, the thread's
 * `allocate_output` is asked in each run. */
struct destination {
    int64_t output;
    bool is_bound;
    oph_tensor bound;
};

/* A buffer, and the list of the slots that use it. At most one of them is live at a time. */
struct shared_buffer {
    struct buffer buffer;
    struct slot *users;
};

enum { SMALL_RANK = 4 };

/* A temporary is a slot that is in no plan. It keeps a copy of another, such as a loop's carried
 * value, and has a buffer to itself. */
struct slot {
    oph_tensor tensor; /* first, so that a call's arrays of tensors are arrays of slots too */
    int64_t small_shape[SMALL_RANK];
    size_t bytes;
    const struct destination *destination;
    oph_value *source; /* the constant, parameter or derived weight that it points at; borrowed */

    struct frame *frame;
    const struct planned_slot *planned; /* NULL in a temporary */
    struct shared_buffer *shared;       /* NULL if its bytes always lie elsewhere */
    struct slot *next_user;
    int64_t *large_shape;
    struct scratch strings;
    oph_resource *held;
    struct slot *next_holding;
    const struct step *deriver; /* the step that derives a weight from it, or NULL */
    int32_t derivations;        /* how many such steps have led to it */
    bool is_holding;            /* it is in the thread's `holding` list */
    bool is_dynamic;            /* the kernel gives its shape, in each run */
    bool is_pending;            /* the kernel has yet to give that shape */
    bool is_bytewise;           /* a temporary that holds numbers in host memory */
    bool is_blank;              /* see session/control.h */
};

/* Checks a new type and shape against what was inferred, and tells the steps that read the slot. */
MUST_USE oph_error *slot_change_shape(struct slot *slot, oph_dtype dtype, int32_t rank,
                                      const int64_t *shape);

static inline bool slot_has_shape(const struct slot *slot, oph_dtype dtype, int32_t rank,
                                  const int64_t *shape) {
    return slot->tensor.dtype == dtype && shape_equal(&slot->tensor, rank, shape);
}

MUST_USE static inline oph_error *slot_set_shape(struct slot *slot, oph_dtype dtype, int32_t rank,
                                                 const int64_t *shape) {
    return slot_has_shape(slot, dtype, rank, shape) ? NULL
                                                    : slot_change_shape(slot, dtype, rank, shape);
}

/* Points the slot at a dense tensor that it does not own. */
MUST_USE static inline oph_error *slot_bind(struct slot *slot, const oph_tensor *tensor) {
    slot->tensor.data = tensor->data;
    return slot_set_shape(slot, tensor->dtype, tensor->rank, tensor->shape);
}

/* Records the constant or parameter value that the slot points at, or NULL. */
void slot_set_source(struct slot *slot, oph_value *source);

/* Finds memory for the slot's shape, at its destination or else in its shared buffer. Strings start
 * empty, a handle starts NULL, and numbers are undefined. */
MUST_USE oph_error *slot_assign_buffer(struct slot *slot);

/* The error for an output that the embedder's `allocate_output` answered with NULL. */
COLD MUST_USE oph_error *slot_no_memory(int64_t output);

/* slot_set_shape, and then slot_assign_buffer. */
MUST_USE oph_error *slot_resize(struct slot *slot, oph_dtype dtype, int32_t rank,
                                const int64_t *shape);

/* Makes the step that computes the slot infer its shape and find its memory again. */
void slot_invalidate(const struct slot *slot);

/* If a value that the embedder took still uses the slot's storage, leaves the storage to it. */
void slot_unshare(struct slot *slot);

/* Copies the bytes of `count` string elements into the slot's own memory, and points them there. */
MUST_USE oph_error *slot_keep_strings(struct slot *slot, oph_string *strings, size_t count);

/* Sets a handle slot, which takes over a reference that the run holds. */
void slot_hold(struct slot *slot, oph_resource *resource);

/* At the end of a run: releases the references that the thread's slots took over. */
void slot_release_held(struct thread_context *thread);

/* Makes the slot a copy of another, with strings and a reference of its own. */
MUST_USE oph_error *slot_copy(struct slot *slot, const struct slot *source);

/* memcpy, without the call for the sizes that loops over scalars and small vectors have. */
static inline void copy_bytes(void *to, const void *from, size_t bytes) {
    if (bytes >= 4 && bytes <= 8) {
        memcpy(to, from, 4);
        memcpy((char *)to + bytes - 4, (const char *)from + bytes - 4, 4);
    } else if (bytes > 8 && bytes <= 16) {
        memcpy(to, from, 8);
        memcpy((char *)to + bytes - 8, (const char *)from + bytes - 8, 8);
    } else if (bytes) {
        memcpy(to, from, bytes);
    }
}

#endif
