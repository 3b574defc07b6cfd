/* A leak is a resource that outlives its holders, memory that nothing points to, or anything that
 * grows in each of several ever longer rounds of the same work. */
#include "audit.h"

#include <inttypes.h>
#include <stdio.h>

#include "child.h"
#include "monitor/callback.h"
#include "monitor/reach.h"
#include "monitor/system.h"

enum {
    PATIENCE_MILLISECONDS = 2500,
    SEARCHED_ROUNDS = 3,
    /* The longest round, and the shortest that is enough when time runs out. A pool of threads or
     * files is small, but a cache of memory may fill for a long time. */
    LAST_SYSTEM_ROUND = 32,
    LEAST_SYSTEM_ROUND = 4,
    LAST_MEMORY_ROUND = 2048,
    LEAST_MEMORY_ROUND = 128,
    MOST_THREADS_OR_DESCRIPTORS = 100,
};

/* ---- Resources ---- */

oph_ledger *read_ledger(const struct subject *subject) {
    oph_ledger *ledger = NULL;
    child_require(oph_ledger_create(subject->host, &ledger));
    return ledger;
}

void require_no_resources(const struct subject *subject) {
    oph_ledger *ledger = read_ledger(subject);
    const oph_ledger_info *info = oph_ledger_describe(ledger);
    for (int64_t i = 0; i < info->resource_count; i++) {
        /* A container holds what it was asked to hold, and that may hold others in turn. */
        if (!info->resources[i]->container_references) continue;
        oph_host_clear_container(subject->host, info->resources[i]->container);
        oph_ledger_release(ledger);
        require_no_resources(subject);
        return;
    }
    if (info->resource_count) {
        table_cite_retain();
        child_advise("a reference was not released, or resources hold each other in a cycle");
        child_fail("leaked resource: a %s outlives its sessions and handles; it is held by %s",
                   info->resources[0]->type, info->resources[0]->holders);
    }
    oph_ledger_release(ledger);
}

/* ---- What is counted ---- */

enum measure { DESCRIPTORS, THREADS, MAPPED_BYTES, ALLOCATED_BYTES, MALLOC_BYTES, MEASURE_COUNT };

struct usage {
    int64_t amounts[MEASURE_COUNT];
    int64_t blocks, running_threads;
};

size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));
int __lsan_do_recoverable_leak_check(void) __attribute__((weak));

static struct usage measure_usage(void) {
    const int64_t malloc_bytes = is_sanitized() ? (int64_t)__sanitizer_get_current_allocated_bytes()
                                                : heap_live_bytes(BLOCK_MALLOC);
    return (struct usage){{descriptors_open(), threads_held(), mapped_bytes(),
                           heap_live_bytes(BLOCK_ALLOCATE), malloc_bytes},
                          heap_live_blocks(),
                          threads_running()};
}

static bool cite_newest(struct block *block, void *kind) {
    if (block->kind != *(enum block_kind *)kind || !block->allocated) return true;
    child_cite("allocated", block->allocated);
    return false;
}

static _Noreturn void fail_for_growth(enum measure measure, int64_t growth, int64_t times) {
    const int64_t each = (growth + times - 1) / times;
    if (measure == DESCRIPTORS)
        child_fail("leaked descriptor: %" PRId64 " more stay open each time, such as one on %s",
                   each, descriptor_cite_newest());
    if (measure == THREADS) {
        thread_cite_newest();
        child_fail("leaked thread: %" PRId64 " more each time, that go on running or are never "
                   "joined",
                   each);
    }
    if (measure == MAPPED_BYTES) {
        mapping_cite_newest();
        child_fail("leaked mapping: what mmap gave grows by about %" PRId64 " bytes each time",
                   each);
    }
    enum block_kind kind = measure == ALLOCATED_BYTES ? BLOCK_ALLOCATE : BLOCK_MALLOC;
    heap_visit(cite_newest, &kind);
    char words[128];
    (void)snprintf(words, sizeof words,
                   "leaked memory: what %s gave grows by about %" PRId64
                   " bytes each time, without end",
                   kind == BLOCK_ALLOCATE ? "oph_allocate" : "malloc", each);
    /* AddressSanitizer knows where it was allocated, and prints that. */
    if (__lsan_do_recoverable_leak_check && __lsan_do_recoverable_leak_check())
        child_crash("%s", words);
    child_fail("%s", words);
}

/* A library of the system's may lose a block once, as it starts. */
static void require_none_lost(int64_t first_serial, int round) {
    static int64_t lost_before;
    const struct lost lost = find_lost_blocks(first_serial);
    const struct stack *stack = lost.first ? lost.first->allocated : NULL;
    const bool has_grown = lost.blocks > lost_before;
    lost_before = lost.blocks;
    if (!has_grown || (round < SEARCHED_ROUNDS - 1 && !(stack && stack->requester == OWNER_PLUGIN)))
        return;
    child_cite("allocated", stack);
    child_fail("leaked memory: nothing points to %" PRId64 " bytes, in %" PRId64
               " block%s, that %s "
               "gave",
               lost.bytes, lost.blocks, lost.blocks == 1 ? "" : "s",
               lost.first->kind == BLOCK_ALLOCATE ? "oph_allocate" : "malloc or new");
}

static bool is_enough(enum measure measure, int64_t times, int64_t growth, bool is_out_of_time) {
    if (measure <= THREADS && growth > MOST_THREADS_OR_DESCRIPTORS) return true;
    if (measure <= MAPPED_BYTES)
        return times >= (is_out_of_time ? LEAST_SYSTEM_ROUND : LAST_SYSTEM_ROUND);
    return times >= (is_out_of_time ? LEAST_MEMORY_ROUND : LAST_MEMORY_ROUND);
}

void audit(const struct subject *subject, void (*work)(void *context), void *context,
           int first_round) {
    /* What came before has had the chance to start lazily. */
    static int64_t first_serial = -1;
    if (first_serial < 0) first_serial = heap_next_serial();
    const double start = child_clock();
    unsigned growing = ~0U; /* a bit for each measure that has grown in every round */
    struct usage before = measure_usage();
    for (int64_t round = 0, times = first_round;; round++, times *= 2) {
        for (int64_t i = 0; i < times; i++) {
            work(context);
            require_no_resources(subject);
        }
        threads_await(before.running_threads);
        const struct usage after = measure_usage();
        if (after.blocks > before.blocks && round < SEARCHED_ROUNDS && !after.running_threads &&
            !is_sanitized())
            require_none_lost(first_serial, (int)round);
        const bool is_out_of_time = child_clock() - start > PATIENCE_MILLISECONDS;
        for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
            const int64_t growth = after.amounts[measure] - before.amounts[measure];
            if (growth <= 0) growing &= ~(1U << measure);
            if (growing & 1U << measure && round > 0 &&
                is_enough(measure, times, growth, is_out_of_time))
                fail_for_growth(measure, growth, times);
        }
        if (is_out_of_time || !(growing & ((1U << MEASURE_COUNT) - 1))) return;
        before = after;
    }
}
