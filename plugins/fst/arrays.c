/* Arrays from the host's allocator. */
#include "arrays.h"

#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

/* Beyond the last cache, waiting for memory hides most misses of the TLB. And in a virtual machine
 * that returns free pages to its host, faulting in so many huge ones can double the load time. */
enum { MOST_IN_HUGE_PAGES = 32 << 20 };

void *array_create(oph_call *call, uint64_t count, uint64_t item_bytes) {
    uint64_t bytes = count * item_bytes;
    return oph_allocate(call, bytes ? bytes : 1);
}

void *random_access_create(oph_call *call, uint64_t bytes, bool is_frugal,
                           allocation *out_allocation) {
    uint64_t least = is_frugal ? MOST_IN_HUGE_PAGES / 2 : HUGE_PAGE_BYTES / 2;
    bool wants_huge_pages = bytes >= least && bytes <= MOST_IN_HUGE_PAGES;
    if (wants_huge_pages) bytes += -bytes % HUGE_PAGE_BYTES;
    out_allocation->bytes = bytes + (wants_huge_pages ? HUGE_PAGE_BYTES : 0);
    char *memory = out_allocation->memory = oph_allocate(call, out_allocation->bytes);
    if (!memory || !wants_huge_pages) return memory;
    memory += -(uintptr_t)memory % HUGE_PAGE_BYTES;
    (void)madvise(memory, bytes, MADV_HUGEPAGE); /* only advice, so a refusal does not matter */
    return memory;
}

oph_code list_grow(oph_call *call, list *target, uint64_t bytes) {
    list larger = {NULL, target->bytes, target->capacity + target->capacity / 2 + bytes + 256};
    larger.items = array_create(call, larger.capacity, 1);
    if (!larger.items) return OPH_OUT_OF_MEMORY;
    if (target->items) memcpy(larger.items, target->items, target->bytes);
    oph_free(call, target->items);
    *target = larger;
    return OPH_OK;
}

void list_ask_for_huge_pages(const list *target) {
    uint64_t first = -(uintptr_t)target->items % HUGE_PAGE_BYTES;
    if (target->capacity < 2 * HUGE_PAGE_BYTES) return;
    uint64_t bytes = (target->capacity - first) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    (void)madvise((char *)target->items + first, bytes, MADV_HUGEPAGE);
}

oph_code list_of_zeros(oph_call *call, list *target, uint64_t bytes) {
    TRY(list_reserve(call, target, bytes));
    list_ask_for_huge_pages(target);
    memset(target->items, 0, bytes);
    target->bytes = bytes;
    return OPH_OK;
}

void list_discard(oph_call *call, list *target) {
    list_discard_start(target, target->bytes, &(uint64_t){0});
    oph_free(call, target->items);
    *target = (list){0};
}

void list_discard_start(const list *target, uint64_t bytes, uint64_t *discarded) {
    uint64_t page = sysconf(_SC_PAGESIZE);
    uint64_t first = *discarded + -((uintptr_t)target->items + *discarded) % page;
    if (bytes < first + page) return;
    *discarded = bytes - (bytes - first) % page;
    (void)madvise((char *)target->items + first, *discarded - first, MADV_DONTNEED);
}
