/* Replaces the functions that start threads and take locks. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <threads.h>
#include <time.h>

#include "heap.h"
#include "interpose.h"
#include "locks.h"
#include "system.h"
#include "tracer.h"

enum { THREAD_PAGE_ALLOWANCE = 2000, WAIT_NANOSECONDS = 10000000, SECOND = 1000000000 };

/* ---- Threads ---- */

static void note_end(void *record) {
    ((struct thread_record *)record)->is_running = false;
}

static void *run_thread(void *context) {
    struct thread_record *record = context;
    void *result = NULL;
    record->identity = pthread_self();
    this_thread = (struct thread_state){.in_plugin = true, .page_allowance = THREAD_PAGE_ALLOWANCE};
    pthread_cleanup_push(note_end, record);
    result = record->run(record->argument);
    pthread_cleanup_pop(true);
    return result;
}

int pthread_create(pthread_t *out_thread, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *argument) {
    struct stack stack = {0};
    if (is_for_plugin(CALLER)) {
        stack_capture(&stack);
        trace_stop();
    }
    int detachment = PTHREAD_CREATE_JOINABLE;
    if (attributes) pthread_attr_getdetachstate(attributes, &detachment);
    /* Few programs can unwind past threads that they have just started. */
    this_thread.may_fail = false;
    struct thread_record *record = stack.requester == OWNER_PLUGIN
                                       ? thread_added(&stack, detachment == PTHREAD_CREATE_JOINABLE)
                                       : NULL;
    if (!record) return NEXT(pthread_create)(out_thread, attributes, run, argument);
    record->run = run;
    record->argument = argument;
    const int error = NEXT(pthread_create)(out_thread, attributes, run_thread, record);
    if (error) record->is_running = false;
    if (error) record->is_joinable = false;
    /* It may be detached at once, by an identity that it notes itself: `out_thread` may be in
     * memory that the thread frees. */
    while (!error && !record->identity) sched_yield();
    return error;
}

static int let_go(pthread_t thread, int error) {
    if (!error) thread_let_go(thread);
    return error;
}

int pthread_join(pthread_t thread, void **out_result) {
    return let_go(thread, NEXT(pthread_join)(thread, out_result));
}

int pthread_tryjoin_np(pthread_t thread, void **out_result) {
    return let_go(thread, NEXT(pthread_tryjoin_np)(thread, out_result));
}

int pthread_timedjoin_np(pthread_t thread, void **out_result, const struct timespec *until) {
    return let_go(thread, NEXT(pthread_timedjoin_np)(thread, out_result, until));
}

int pthread_detach(pthread_t thread) {
    return let_go(thread, NEXT(pthread_detach)(thread));
}

int pthread_key_create(pthread_key_t *out_key, void (*destructor)(void *)) {
    const int error = NEXT(pthread_key_create)(out_key, destructor);
    if (!error && destructor && is_from_plugin((void *)destructor)) key_added(*out_key);
    return error;
}

int pthread_key_delete(pthread_key_t key) {
    key_removed(key);
    return NEXT(pthread_key_delete)(key);
}

/* ---- Locks ---- */

struct lock_functions {
    int (*try)(void *lock);
    int (*timed)(void *lock, const struct timespec *until);
    bool is_exclusive;
};

static struct held_lock describe(const void *lock, bool is_exclusive, const void *caller) {
    return (struct held_lock){lock, is_exclusive, is_for_plugin(caller)};
}

static int note_attempt(const void *lock, bool is_exclusive, const void *caller, int error) {
    this_thread.in_lock = false;
    if (!error || error == EOWNERDEAD) lock_taken(describe(lock, is_exclusive, caller), caller);
    return error;
}

static int wait_for_lock(void *lock, struct lock_functions functions, const void *caller) {
    trace_stop(); /* the kernel cannot wait on a closed page */
    for (;;) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += (until.tv_nsec + WAIT_NANOSECONDS) / SECOND;
        until.tv_nsec = (until.tv_nsec + WAIT_NANOSECONDS) % SECOND;
        const int error = functions.timed(lock, &until);
        if (error != ETIMEDOUT) {
            lock_stop_waiting();
            return error;
        }
        lock_wait(describe(lock, functions.is_exclusive, caller));
    }
}

static int take_lock(void *lock, struct lock_functions functions, const void *caller) {
    if (is_for_plugin(caller)) trace_note_lock(lock, caller);
    this_thread.in_lock = true;
    int error = functions.try(lock);
    if (error == EBUSY) error = wait_for_lock(lock, functions, caller);
    return note_attempt(lock, functions.is_exclusive, caller, error);
}

/* Defines the four ways to take a lock, such as pthread_rwlock_rdlock and _tryrdlock. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DEFINE_LOCKING(family, verb, type, is_exclusive)                                           \
    static int try_##verb(void *lock) {                                                            \
        return NEXT(family##_try##verb)(lock);                                                     \
    }                                                                                              \
    static int timed_##verb(void *lock, const struct timespec *until) {                            \
        return NEXT(family##_timed##verb)(lock, until);                                            \
    }                                                                                              \
    static const struct lock_functions verb##_functions = {try_##verb, timed_##verb,               \
                                                           is_exclusive};                          \
    int family##_##verb(type *lock) {                                                              \
        return take_lock(lock, verb##_functions, CALLER);                                          \
    }                                                                                              \
    int family##_try##verb(type *lock) {                                                           \
        this_thread.in_lock = true;                                                                \
        return note_attempt(lock, is_exclusive, CALLER, try_##verb(lock));                         \
    }                                                                                              \
    int family##_timed##verb(type *lock, const struct timespec *until) {                           \
        trace_stop();                                                                              \
        return note_attempt(lock, is_exclusive, CALLER, timed_##verb(lock, until));                \
    }                                                                                              \
    int family##_clock##verb(type *lock, clockid_t clock, const struct timespec *until) {          \
        trace_stop();                                                                              \
        return note_attempt(lock, is_exclusive, CALLER,                                            \
                            NEXT(family##_clock##verb)(lock, clock, until));                       \
    }

#define DEFINE_UNLOCKING(name, type)                                                               \
    int name(type *lock) {                                                                         \
        this_thread.in_lock = true;                                                                \
        const int error = NEXT(name)(lock);                                                        \
        this_thread.in_lock = false;                                                               \
        if (!error) lock_released(lock, is_from_plugin(CALLER));                                   \
        return error;                                                                              \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_LOCKING(pthread_mutex, lock, pthread_mutex_t, true)
DEFINE_LOCKING(pthread_rwlock, rdlock, pthread_rwlock_t, false)
DEFINE_LOCKING(pthread_rwlock, wrlock, pthread_rwlock_t, true)
DEFINE_UNLOCKING(pthread_mutex_unlock, pthread_mutex_t)
DEFINE_UNLOCKING(pthread_rwlock_unlock, pthread_rwlock_t)

/* In glibc, C11's mutex is a pthread_mutex_t. */
int mtx_lock(mtx_t *lock) {
    return take_lock(lock, lock_functions, CALLER) ? thrd_error : thrd_success;
}

int mtx_unlock(mtx_t *lock) {
    return pthread_mutex_unlock((pthread_mutex_t *)lock) ? thrd_error : thrd_success;
}

/* ---- Functions that keep a static buffer ---- */

/* Theirs is in the C library, which is not watched. So they get one that is. */
struct hidden_statics {
    char *next_token;
    struct tm time;
};

static struct hidden_statics *hidden_statics(void) {
    static struct hidden_statics unwatched, *_Atomic watched;
    if (!this_thread.in_plugin) return &unwatched;
    if (!watched) {
        struct block *block = heap_allocate(BLOCK_STATIC, sizeof unwatched, sizeof(void *), NULL);
        if (!block) return &unwatched;
        heap_clear(block);
        watched = (struct hidden_statics *)block->start;
    }
    return watched;
}

char *strtok(char *text, const char *separators) {
    return strtok_r(text, separators, &hidden_statics()->next_token);
}

struct tm *localtime(const time_t *time) {
    tzset();
    return localtime_r(time, &hidden_statics()->time);
}

struct tm *gmtime(const time_t *time) {
    return gmtime_r(time, &hidden_statics()->time);
}
