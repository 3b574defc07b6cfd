/* Arrays from the host's allocator. */
#include "arrays.h"

#include <string.h>
#include <sys/mman.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

void *array_create(oph_call *call, uint64_t count, uint64_t item_bytes) {
    uint64_t bytes = count * item_bytes;
    char *memory = oph_allocate(call, bytes ? bytes : 1);
    /* With small pages, nearly every lookup in a large table would also miss the TLB. This is only
     * advice, so a refusal does not matter. */
    uint64_t lead = -(uintptr_t)memory % HUGE_PAGE_BYTES;
    if (memory && bytes >= lead + HUGE_PAGE_BYTES) {
        (void)madvise(memory + lead, (bytes - lead) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES,
                      MADV_HUGEPAGE);
    }
    return memory;
}

oph_code list_append(oph_call *call, list *target, const void *data, uint64_t bytes) {
    if (!target->items || bytes > target->capacity - target->bytes) {
        uint64_t capacity = target->capacity + target->capacity / 2 + bytes + 256;
        void *items = array_create(call, capacity, 1);
        if (!items) return OPH_OUT_OF_MEMORY;
        if (target->items) memcpy(items, target->items, target->bytes);
        oph_free(call, target->items);
        target->items = items;
        target->capacity = capacity;
    }
    memcpy((char *)target->items + target->bytes, data, bytes);
    target->bytes += bytes;
    return OPH_OK;
}
