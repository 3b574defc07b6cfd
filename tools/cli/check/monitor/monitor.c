/* Starts the monitor, and holds what its parts share. */
#include "monitor.h"

#include <malloc.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "child.h"
#include "faults.h"
#include "heap.h"
#include "system.h"

enum { MOST_RESERVATIONS = 12, KEPT_BYTES = 16 << 20 };

_Thread_local struct thread_state this_thread;

void monitor_start(void) {
    stack_capture(&(struct stack){0}); /* the first one loads the unwinder */
    /* Large tensors come and go, and each would otherwise get new pages. */
    mallopt(M_MMAP_THRESHOLD, KEPT_BYTES / 4);
    mallopt(M_TRIM_THRESHOLD, KEPT_BYTES);
    heap_start();
    faults_start();
    system_start();
}

size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

bool is_sanitized(void) {
    return __sanitizer_get_current_allocated_bytes != NULL;
}

static struct { uintptr_t start, end; } reservations[MOST_RESERVATIONS];
static int reservation_count;

void *monitor_reserve(size_t bytes, int protection) {
    void *memory =
        mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED || reservation_count == MOST_RESERVATIONS) return NULL;
    reservations[reservation_count].start = (uintptr_t)memory;
    reservations[reservation_count++].end = (uintptr_t)memory + bytes;
    return memory;
}

bool monitor_owns(uintptr_t address, uintptr_t *out_end) {
    *out_end = UINTPTR_MAX;
    for (int i = 0; i < reservation_count; i++) {
        if (address >= reservations[i].start && address < reservations[i].end) {
            *out_end = reservations[i].end;
            return true;
        }
        if (address < reservations[i].start && reservations[i].start < *out_end)
            *out_end = reservations[i].start;
    }
    return false;
}

void spin_acquire(spin_lock *lock) {
    while (atomic_exchange_explicit(lock, true, memory_order_acquire)) sched_yield();
}

void spin_release(spin_lock *lock) {
    atomic_store_explicit(lock, false, memory_order_release);
}

/* ---- Failures on demand ---- */

static _Thread_local int64_t countdown;
static struct injected injected;

void failure_arm(int64_t position) {
    countdown = position;
}

bool failure_disarm(void) {
    const bool has_happened = countdown == 0;
    countdown = 0;
    return has_happened;
}

bool failure_is_due(const char *what, bool is_direct) {
    if (!this_thread.may_fail || !countdown || --countdown) return false;
    injected = (struct injected){what, is_direct, {0}};
    stack_capture(&injected.stack);
    return true;
}

const struct injected *failure_last(void) {
    return &injected;
}

void failure_forget(void) {
    injected.what = NULL;
}
