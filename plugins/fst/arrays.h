/* Arrays from the host's allocator. */
#ifndef FST_ARRAYS_H
#define FST_ARRAYS_H

#include <stdbool.h>
#include <string.h>

#include <ophost/plugin.h>

/* Returns a failed code to the caller. */
#define TRY(expression)                                                                            \
    do {                                                                                           \
        oph_code tried = (expression);                                                             \
        if (tried != OPH_OK) return tried;                                                         \
    } while (0)

/* Records a failure and gives its code, in a form that static analysis can follow. */
#define FAIL(call, code, ...) (oph_fail(call, code, __VA_ARGS__), (code))

/* An array with undefined contents, to be given to oph_free; or NULL. */
void *array_create(oph_call *call, uint64_t count, uint64_t item_bytes);

typedef struct allocation {
    void *memory; /* for oph_free */
    uint64_t bytes;
} allocation;

/* Memory inside `out_allocation`, aligned to 64 bytes; or NULL. At sizes that the last cache can
 * hold it asks for huge pages, or else nearly every read at random would miss the TLB. If it
 * `is_frugal`, it does so only where rounding up to them adds little. */
void *random_access_create(oph_call *call, uint64_t bytes, bool is_frugal,
                           allocation *out_allocation);

/* A growing array. All zeros is an empty one. */
typedef struct list {
    void *items;
    uint64_t bytes;
    uint64_t capacity;
} list;

oph_code list_grow(oph_call *call, list *target, uint64_t bytes);

/* Makes room for `bytes` more. */
static inline oph_code list_reserve(oph_call *call, list *target, uint64_t bytes) {
    bool has_room = target->items && bytes <= target->capacity - target->bytes;
    return has_room ? OPH_OK : list_grow(call, target, bytes);
}

static inline oph_code list_append(oph_call *call, list *target, const void *data, uint64_t bytes) {
    TRY(list_reserve(call, target, bytes));
    memcpy((char *)target->items + target->bytes, data, bytes);
    target->bytes += bytes;
    return OPH_OK;
}

/* For one that will be filled to its capacity, and read at random. */
void list_ask_for_huge_pages(const list *target);

/* Fills an empty list, for reading at random. */
oph_code list_of_zeros(oph_call *call, list *target, uint64_t bytes);

/* Frees and empties a list, and gives its pages back to the system, which an allocator may not. */
void list_discard(oph_call *call, list *target);

/* Gives back the pages of the first `bytes`, which must not be read again. `*discarded` counts
 * those already given back, and starts at zero. */
void list_discard_start(const list *target, uint64_t bytes, uint64_t *discarded);

#endif
