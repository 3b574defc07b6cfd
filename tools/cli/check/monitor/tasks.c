/* oph_parallel_for, in a way that the contract allows and a careless task does not expect: a
 * worker gets several parts that are not neighbours, and one worker gets none. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "callback.h"
#include "child.h"
#include "tracer.h"

enum { MOST_WORKERS = 4, IDLE_WORKER = 1, MOST_WRITES = 256, MOST_WRITES_PER_REGION = 24 };

struct worker {
    oph_task task;
    void *context;
    int64_t count, part;
    int64_t number, position, busy_count; /* its position is among the workers that get parts */
    bool is_watched;
    struct trace trace;
    struct access writes[MOST_WRITES];
};

static _Thread_local bool is_worker;
static _Thread_local int loops_to_watch;

void tasks_watch(int loop_count) {
    loops_to_watch = loop_count;
}

void require_outside_task(const char *function) {
    if (is_worker)
        child_fail_here("data race: a task of oph_parallel_for calls %s, which only the "
                        "callback's own thread may",
                        function);
}

static void *work(void *context) {
    struct worker *worker = context;
    is_worker = this_thread.is_helper = true;
    struct callback callback;
    callback_enter(&callback, NULL, NULL, "running (a task of oph_parallel_for)", 0);
    if (worker->is_watched) trace_record(&worker->trace);
    for (int64_t i = worker->position; i * worker->part < worker->count; i += worker->busy_count) {
        const int64_t begin = i * worker->part, left = worker->count - begin;
        worker->task(worker->context, begin, begin + (left < worker->part ? left : worker->part),
                     worker->number);
    }
    callback_leave(&callback);
    return NULL;
}

static void run_workers(struct worker *workers, int64_t count, bool in_turn) {
    pthread_t threads[MOST_WORKERS];
    for (int64_t i = 0; i < count; i++) {
        if (pthread_create(&threads[i], NULL, work, &workers[i]) != 0)
            child_give_up("a thread could not be started");
        if (in_turn) pthread_join(threads[i], NULL);
    }
    for (int64_t i = 0; !in_turn && i < count; i++) pthread_join(threads[i], NULL);
}

/* ---- Watching ---- */

static bool is_unguarded_change(const struct access *write) {
    return (write->kind == ACCESS_STORE || write->kind == ACCESS_UPDATE) && write->has_changed &&
           !write->after_exchange && !lock_set_guards(&write->locks);
}

static void require_disjoint(const struct trace *first, const struct trace *second) {
    for (const struct access *a = first->accesses; a < first->accesses + first->count; a++) {
        for (const struct access *b = second->accesses; b < second->accesses + second->count; b++) {
            if (a->address != b->address || !is_unguarded_change(a) || !is_unguarded_change(b))
                continue;
            child_cite("one writes", &(struct stack){1, .frames = {(const char *)a->instruction}});
            child_fail_here("data race: two threads of oph_parallel_for change the same bytes of "
                            "%s, with no lock",
                            a->block ? block_kind_text(a->block->kind) : "a variable");
        }
    }
}

/* The callback's variables are watched too, so this runs a page below them. */
__attribute__((noinline)) static void watch_below(struct worker *workers, int64_t count,
                                                  uint8_t *frames_low, uint8_t *frames_high) {
    trace_start(frames_low, frames_high, true);
    run_workers(workers, count, true);
    trace_stop();
    for (int64_t i = 1; i < count; i++) require_disjoint(&workers[i - 1].trace, &workers[i].trace);
}

__attribute__((noinline)) static void watch(struct worker *workers, int64_t count) {
    uint8_t *gap = __builtin_alloca(2 * (size_t)getpagesize());
    __asm__ volatile("" : : "r"(gap) : "memory");
    watch_below(workers, count, __builtin_frame_address(0), (uint8_t *)callback_current());
    __asm__ volatile("" : : "r"(gap) : "memory");
}

void run_tasks(oph_call *call, int64_t count, int64_t grain, oph_task task, void *context) {
    if (count <= 0) return;
    if (grain < 1) grain = 1;
    int64_t threads = call->thread_count < count / grain ? call->thread_count : count / grain;
    if (threads > MOST_WORKERS) threads = MOST_WORKERS;
    if (threads < 2 || is_worker) {
        task(context, 0, count, 0);
        return;
    }
    this_thread.in_plugin = false;
    struct worker *workers = calloc(MOST_WORKERS, sizeof *workers);
    if (!workers) child_give_up("out of memory");
    const int64_t busy_count = threads == MOST_WORKERS ? threads - 1 : threads;
    const int64_t share = count / (2 * threads + 1);
    const bool is_watched = loops_to_watch > 0 && trace_is_possible() && !trace_is_on();
    for (int64_t i = 0; i < busy_count; i++) {
        const int64_t number = i + (busy_count < threads && i >= IDLE_WORKER);
        workers[i] = (struct worker){task,   context, count,      share > grain ? share : grain,
                                     number, i,       busy_count, .is_watched = is_watched};
        workers[i].trace = (struct trace){workers[i].writes, .capacity = MOST_WRITES,
                                          .most_per_region = MOST_WRITES_PER_REGION};
    }
    loops_to_watch -= is_watched;
    if (is_watched)
        watch(workers, busy_count);
    else
        run_workers(workers, busy_count, false);
    free(workers);
    this_thread.in_plugin = true;
}
