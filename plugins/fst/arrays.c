/* Arrays from the host's allocator. */
#include "arrays.h"

#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

void *array_create(oph_call *call, uint64_t count, uint64_t item_bytes) {
    uint64_t bytes = count * item_bytes;
    return oph_allocate(call, bytes ? bytes : 1);
}

void *random_access_create(oph_call *call, uint64_t bytes, allocation *out_allocation) {
    bool is_large = bytes >= HUGE_PAGE_BYTES / 2;
    if (is_large) bytes += -bytes % HUGE_PAGE_BYTES;
    out_allocation->bytes = bytes + (is_large ? HUGE_PAGE_BYTES : 0);
    char *memory = out_allocation->memory = oph_allocate(call, out_allocation->bytes);
    if (!memory || !is_large) return memory;
    memory += -(uintptr_t)memory % HUGE_PAGE_BYTES;
    (void)madvise(memory, bytes, MADV_HUGEPAGE); /* only advice, so a refusal does not matter */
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
