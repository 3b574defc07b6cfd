/* The process's lists of locks, and what is done with them around a fork. */
#include "base/lock.h"

#include <time.h>

#include "base/owner.h"

enum { SECOND = 1000000000, PATIENCE_NANOSECONDS = 1000000 };

static pthread_mutex_t lists_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct lock_link *locks;
static struct lock_link *kernel_locks;

static void link_add(struct lock_link **list, struct lock_link *link) {
    pthread_mutex_lock(&lists_mutex);
    *link = (struct lock_link){*list, list};
    if (*list) (*list)->source = &link->next;
    *list = link;
    pthread_mutex_unlock(&lists_mutex);
}

static void link_remove(struct lock_link *link) {
    pthread_mutex_lock(&lists_mutex);
    *link->source = link->next;
    if (link->next) link->next->source = link->source;
    pthread_mutex_unlock(&lists_mutex);
}

/* ---- Locks ---- */

void lock_init_repairable(struct lock *lock, void (*repair)(struct lock *lock)) {
    pthread_mutex_init(&lock->mutex, NULL);
    atomic_init(&lock->holder, 0);
    lock->repair = repair;
    link_add(&locks, &lock->link);
}

void lock_destroy(struct lock *lock) {
    link_remove(&lock->link);
    pthread_mutex_destroy(&lock->mutex);
}

void lock_wait(struct lock *lock, pthread_cond_t *condition) {
    atomic_store_explicit(&lock->holder, 0, memory_order_relaxed);
    pthread_cond_wait(condition, &lock->mutex);
    atomic_store_explicit(&lock->holder, pthread_self(), memory_order_relaxed);
}

/* ---- Kernel locks ---- */

void kernel_lock_init(struct kernel_lock *lock) {
    *lock = (struct kernel_lock){.rwlock = PTHREAD_RWLOCK_INITIALIZER};
    link_add(&kernel_locks, &lock->link);
}

void kernel_lock_destroy(struct kernel_lock *lock) {
    link_remove(&lock->link);
    pthread_rwlock_destroy(&lock->rwlock);
}

const char *kernel_lock_acquire(struct kernel_lock *lock, bool writes) {
    if (lock->is_lost)
        return "was being changed by another thread when this process forked; make it anew";
    if ((writes ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&lock->rwlock) != 0)
        return "is being changed by the kernel that started this run";
    if (writes)
        atomic_store_explicit(&lock->writer, pthread_self(), memory_order_relaxed);
    else
        atomic_fetch_add_explicit(&lock->reader_count, 1, memory_order_relaxed);
    return NULL;
}

void kernel_lock_release(struct kernel_lock *lock) {
    if (atomic_load_explicit(&lock->writer, memory_order_relaxed))
        atomic_store_explicit(&lock->writer, 0, memory_order_relaxed);
    else if (atomic_load_explicit(&lock->reader_count, memory_order_relaxed))
        atomic_fetch_sub_explicit(&lock->reader_count, 1, memory_order_relaxed);
    else
        return; /* this kernel forked, and the child started the lock afresh */
    pthread_rwlock_unlock(&lock->rwlock);
}

static void kernel_lock_reset(struct kernel_lock *lock) {
    lock->is_lost |= lock->writer && lock->writer != pthread_self();
    lock->rwlock = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
    lock->writer = 0;
    lock->reader_count = 0;
}

/* ---- Forking ---- */

/* The thread that forks may hold a lock itself, as when a plugin forks while it is being loaded. */
static bool take_soon(struct lock *lock) {
    if (lock_is_held(lock) || pthread_mutex_trylock(&lock->mutex) == 0) return true;
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + PATIENCE_NANOSECONDS) / SECOND;
    until.tv_nsec = (until.tv_nsec + PATIENCE_NANOSECONDS) % SECOND;
    return pthread_mutex_timedlock(&lock->mutex, &until) == 0;
}

static void give_back_before(const struct lock_link *end) {
    for (struct lock_link *link = locks; link != end; link = link->next) {
        struct lock *lock = CONTAINER_OF(link, struct lock, link);
        if (!lock_is_held(lock)) pthread_mutex_unlock(&lock->mutex);
    }
    pthread_mutex_unlock(&lists_mutex);
}

/* Locks nest in no order that the list knows of. So if one does not come soon, its holder may be
 * waiting for another, and all are given back for a while. */
static void take_all(void) {
    for (;;) {
        pthread_mutex_lock(&lists_mutex);
        struct lock_link *link = locks;
        while (link && take_soon(CONTAINER_OF(link, struct lock, link))) link = link->next;
        if (!link) return;
        give_back_before(link);
        nanosleep(&(struct timespec){.tv_nsec = PATIENCE_NANOSECONDS}, NULL);
    }
}

static void resume_parent(void) {
    give_back_before(NULL);
}

static void resume_child(void) {
    for (struct lock_link *link = kernel_locks; link; link = link->next)
        kernel_lock_reset(CONTAINER_OF(link, struct kernel_lock, link));
    for (struct lock_link *link = locks; link; link = link->next) {
        struct lock *lock = CONTAINER_OF(link, struct lock, link);
        if (lock->repair) lock->repair(lock);
    }
    give_back_before(NULL);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(take_all, resume_parent, resume_child);
}
