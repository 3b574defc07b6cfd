/* Locks that a fork never leaves held in the child, whatever other threads were doing. */
#ifndef OPHOST_BASE_LOCK_H
#define OPHOST_BASE_LOCK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* A place in the process's list of locks of one kind. */
struct lock_link {
    struct lock_link *next;
    struct lock_link **source; /* what points to this */
};

/* Guards the host's own data, and is never held while a kernel runs. A fork waits until no other
 * thread holds it, so the child gets that data whole. */
struct lock {
    struct lock_link link;
    pthread_mutex_t mutex;
    _Atomic pthread_t holder;
    void (*repair)(struct lock *lock);
};

/* A lock must not move until it is destroyed. `repair`, unless it is NULL, is called in a child
 * process with the lock held, to forget what refers to the threads that the child lacks. */
void lock_init_repairable(struct lock *lock, void (*repair)(struct lock *lock));
void lock_destroy(struct lock *lock);

static inline void lock_init(struct lock *lock) {
    lock_init_repairable(lock, NULL);
}

static inline void lock_acquire(struct lock *lock) {
    pthread_mutex_lock(&lock->mutex);
    atomic_store_explicit(&lock->holder, pthread_self(), memory_order_relaxed);
}

static inline void lock_release(struct lock *lock) {
    atomic_store_explicit(&lock->holder, 0, memory_order_relaxed);
    pthread_mutex_unlock(&lock->mutex);
}

/* By this thread. */
static inline bool lock_is_held(const struct lock *lock) {
    return atomic_load_explicit(&lock->holder, memory_order_relaxed) == pthread_self();
}

/* As pthread_cond_wait. */
void lock_wait(struct lock *lock, pthread_cond_t *condition);

/* Guards a plugin's data while its kernel runs, for one writer or many readers. A kernel may take
 * any time, so a fork does not wait for it: in the child, what was being written is lost. */
struct kernel_lock {
    struct lock_link link;
    pthread_rwlock_t rwlock;
    _Atomic pthread_t writer;
    atomic_int reader_count;
    bool is_lost;
};

void kernel_lock_init(struct kernel_lock *lock);
void kernel_lock_destroy(struct kernel_lock *lock);

/* NULL once the lock is held. Otherwise why it cannot be, in words that follow the name of what it
 * guards: "is being changed by...". They last for good. */
const char *kernel_lock_acquire(struct kernel_lock *lock, bool writes);
void kernel_lock_release(struct kernel_lock *lock);

#endif
