/* A reference count with its destructor. A layer keeps an object of a higher one alive through
 * this, as a resource does with the plugin whose code destroys it. */
#ifndef OPHOST_BASE_OWNER_H
#define OPHOST_BASE_OWNER_H

#include <assert.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct owner {
    _Atomic int64_t count;
    void (*destroy)(struct owner *owner);
};

#define CONTAINER_OF(pointer, type, field) ((type *)((char *)(pointer)-offsetof(type, field)))

static inline void owner_init(struct owner *owner, void (*destroy)(struct owner *owner)) {
    atomic_init(&owner->count, 1);
    owner->destroy = destroy;
}

static inline void owner_retain(struct owner *owner) {
    assert(atomic_load_explicit(&owner->count, memory_order_relaxed) > 0);
    atomic_fetch_add_explicit(&owner->count, 1, memory_order_relaxed);
}

/* For an object reached through a list that does not count: fails once destruction has begun. */
static inline bool owner_try_retain(struct owner *owner) {
    int64_t count = atomic_load_explicit(&owner->count, memory_order_relaxed);
    while (count > 0)
        if (atomic_compare_exchange_weak(&owner->count, &count, count + 1)) return true;
    return false;
}

static inline void owner_release(struct owner *owner) {
    assert(!owner || atomic_load_explicit(&owner->count, memory_order_relaxed) > 0);
    if (owner && atomic_fetch_sub_explicit(&owner->count, 1, memory_order_acq_rel) == 1)
        owner->destroy(owner);
}

static inline bool owner_is_sole(struct owner *owner) {
    return atomic_load_explicit(&owner->count, memory_order_acquire) == 1;
}

#endif
