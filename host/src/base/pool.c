/* The thread pool. The caller of a loop invites workers, runs chunks itself, and then waits only
 * for the workers that joined. So a loop finishes even if none does, and no lock exists for a fork
 * to leave held: in a child process loops simply run on the caller. */
#include "base/pool.h"

#include <assert.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/float_mode.h"
#include "base/running.h"

enum {
    /* Loops come in bursts, one for each node, and waking a thread costs more than a small one. */
    SPIN_NANOSECONDS = 200000,
    CHUNKS_PER_THREAD = 8,
    STOPPING = -1,
    SIGNAL_STACK_BYTES = 1 << 16,
};

struct pool {
    atomic_bool busy;          /* its holder owns the plain fields */
    _Atomic int32_t vacancies; /* how many more workers may join, or STOPPING */
    _Atomic int32_t sleepers;
    _Atomic int32_t finished;
    _Atomic int64_t next;

    oph_task task;
    void *context;
    int64_t count;
    int64_t chunk;
    struct float_mode mode;  /* the caller's, so that no result depends on who took which chunk */
    const struct call *call; /* likewise, so that a crash in a task is blamed on it */

    pid_t process;
    int32_t started;
    pthread_t threads[THREAD_LIMIT];
};

struct pool *pool_create(oph_host *host) {
    return host_allocate(host, sizeof(struct pool));
}

static void spin_once(int64_t spins) {
    if (spins % 256 == 255) sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
}

static void run_chunks(struct pool *pool, int64_t worker) {
    for (;;) {
        int64_t begin = atomic_fetch_add_explicit(&pool->next, pool->chunk, memory_order_relaxed);
        if (begin >= pool->count) return;
        int64_t left = pool->count - begin;
        pool->task(pool->context, begin, begin + (left < pool->chunk ? left : pool->chunk), worker);
    }
}

static int32_t wait_for_invitation(struct pool *pool) {
    int64_t sleep_at = clock_precise() + SPIN_NANOSECONDS;
    for (int64_t spins = 0;; spins++) {
        int32_t workers = pool->vacancies;
        if (workers) return workers;
        spin_once(spins);
        if (spins % 64 || clock_precise() < sleep_at) continue;
        pool->sleepers++;
        syscall(SYS_futex, &pool->vacancies, FUTEX_WAIT_PRIVATE, 0, NULL, NULL, 0);
        pool->sleepers--;
        sleep_at = clock_precise() + SPIN_NANOSECONDS;
    }
}

static void serve_loops(struct pool *pool) {
    for (int32_t worker; (worker = wait_for_invitation(pool)) != STOPPING;) {
        if (!atomic_compare_exchange_strong(&pool->vacancies, &worker, worker - 1)) continue;
        float_mode_set(pool->mode);
        running_set(pool->call);
        run_chunks(pool, worker);
        running_set(NULL);
        pool->finished++;
    }
}

/* Only a thread itself can set the stack on which the embedder's handler runs once a task has
 * overflowed the usual one. A sanitizer has given it one already. */
static void *worker_main(void *pool) {
    char signal_stack[SIGNAL_STACK_BYTES];
    stack_t before = {0};
    if (sigaltstack(NULL, &before) == 0 && before.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    serve_loops(pool);
    sigaltstack(&before, NULL);
    return NULL;
}

static void invite(struct pool *pool, int32_t workers) {
    pool->vacancies = workers;
    if (pool->sleepers)
        syscall(SYS_futex, &pool->vacancies, FUTEX_WAKE_PRIVATE, workers > 0 ? workers : INT_MAX,
                NULL, NULL, 0);
}

/* Threads that fail to start are not missed. They take no signals, which are the embedder's. */
static void start_threads(struct pool *pool, int32_t wanted) {
    if (pool->started && pool->process != getpid()) return;
    pool->process = getpid();
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    while (pool->started < wanted &&
           !pthread_create(&pool->threads[pool->started], NULL, worker_main, pool))
        pool->started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void pool_stop(struct pool *pool) {
    if (!pool || !pool->started || pool->process != getpid()) return;
    assert(!pool->busy);
    invite(pool, STOPPING);
    while (pool->started) pthread_join(pool->threads[--pool->started], NULL);
}

void pool_run(struct pool *pool, int64_t threads, int64_t count, int64_t grain, oph_task task,
              void *context) {
    if (count <= 0) return;
    if (grain < 1) grain = 1;
    if (threads > count / grain) threads = count / grain;
    if (threads < 2 || atomic_exchange(&pool->busy, true)) {
        task(context, 0, count, 0);
        return;
    }
    assert(threads <= THREAD_LIMIT && !pool->vacancies);
    int32_t workers = (int32_t)threads - 1;
    if (pool->started < workers) start_threads(pool, workers);
    int64_t chunk = count / (threads * CHUNKS_PER_THREAD);
    pool->task = task;
    pool->context = context;
    pool->count = count;
    pool->mode = float_mode_get();
    pool->call = running_get();
    pool->chunk = chunk > grain ? chunk : grain;
    atomic_store_explicit(&pool->next, 0, memory_order_relaxed);
    atomic_store_explicit(&pool->finished, 0, memory_order_relaxed);
    invite(pool, workers);
    run_chunks(pool, 0);
    int32_t joined = workers - atomic_exchange(&pool->vacancies, 0);
    for (int64_t spins = 0; pool->finished != joined; spins++) spin_once(spins);
    atomic_store_explicit(&pool->busy, false, memory_order_release);
}
