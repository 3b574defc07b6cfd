/* Replaces malloc and its kin, which C++'s new and delete call too. A plugin's requests go to the
 * guarded heap, and all others to the C library. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "heap.h"
#include "interpose.h"

enum { MALLOC_ALIGNMENT = 16, MOST_WIPED = 1 << 16 };

/* dlsym may itself allocate and free, so these are found together, before any is used. */
static struct {
    void *(*malloc)(size_t bytes);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *memory, size_t bytes);
    void *(*memalign)(size_t alignment, size_t bytes);
    size_t (*usable_size)(void *memory);
    void (*free)(void *memory);
} next;

/* False for a call from dlsym, which can do without. */
static bool find_next(void) {
    static bool is_finding;
    if (next.free || is_finding) return next.free != NULL;
    is_finding = true;
    next.malloc = NEXT(malloc);
    next.calloc = NEXT(calloc);
    next.realloc = NEXT(realloc);
    next.memalign = NEXT(memalign);
    next.usable_size = NEXT(malloc_usable_size);
    next.free = NEXT(free);
    return true;
}

struct request {
    size_t bytes, alignment;
    const void *caller;
    bool is_zeroed;
};

static bool is_from_runtime(const void *caller) {
    const struct object *object = object_at(caller);
    return object && object->owner == OWNER_RUNTIME && strstr(object->path, "/libc.so");
}

/* Returns false for a request that is not for the guarded heap. */
static bool allocate_guarded(struct request request, void **out_memory) {
    if (is_sanitized() || !is_for_plugin(request.caller)) return false;
    /* A callback that allocates a great deal is spared the backtraces, and is not made to fail. */
    struct stack stack = {.requester = OWNER_SYSTEM};
    if (this_thread.page_allowance > 0 || request.bytes >= (size_t)getpagesize())
        stack_capture(&stack);
    if (stack.requester == OWNER_HOST) return false;
    const bool is_direct = is_from_plugin(request.caller);
    /* glibc aborts if it gets no calloc for the destructor of a thread_local. */
    const bool can_fail = stack.requester == OWNER_PLUGIN && (is_direct || !request.is_zeroed);
    *out_memory = NULL;
    if (!heap_allows(request.bytes) ||
        (can_fail && failure_is_due("malloc was made to fail", is_direct))) {
        errno = ENOMEM;
        return true;
    }
    const size_t alignment =
        request.alignment > MALLOC_ALIGNMENT ? request.alignment : MALLOC_ALIGNMENT;
    struct block *block = heap_allocate(BLOCK_MALLOC, request.bytes, alignment, &stack);
    if (!block) return false;
    block->is_runtimes = is_from_runtime(request.caller);
    if (request.is_zeroed) heap_clear(block);
    *out_memory = block->start;
    return true;
}

static void *allocate(struct request request) {
    void *memory = NULL;
    if (!find_next() || allocate_guarded(request, &memory)) return memory;
    if (request.is_zeroed) return next.calloc(1, request.bytes);
    return request.alignment ? next.memalign(request.alignment, request.bytes)
                             : next.malloc(request.bytes);
}

static void release(void *memory) {
    if (!memory || !find_next()) return;
    struct block *block = heap_find(memory);
    if (!block) {
        /* A pointer that is left in freed memory would hide a leak. */
        const size_t bytes = is_sanitized() ? 0 : next.usable_size(memory);
        if (bytes <= MOST_WIPED) explicit_bzero(memory, bytes);
        next.free(memory);
        return;
    }
    const int reason = errno;
    heap_free(block, memory, BLOCK_MALLOC);
    errno = reason;
}

/* A guarded block always moves, so that a pointer to the old one is found out. */
static void *reallocate(void *memory, size_t bytes, const void *caller) {
    const struct request request = {bytes, .caller = caller};
    if (!memory) return allocate(request);
    const struct block *block = heap_find(memory);
    if (!block) return next.realloc(memory, bytes);
    void *moved = bytes && !block->is_freed ? allocate(request) : NULL;
    if (!moved && bytes && !block->is_freed) return NULL;
    if (moved) memcpy(moved, memory, bytes < block->bytes ? bytes : block->bytes);
    release(memory);
    return moved;
}

static size_t product(size_t count, size_t size) {
    size_t bytes = 0;
    return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

static void *allocate_aligned(size_t alignment, size_t bytes, const void *caller) {
    if (alignment & (alignment - 1)) return next.memalign(alignment, bytes);
    return allocate((struct request){bytes, alignment, .caller = caller});
}

void *malloc(size_t bytes) {
    return allocate((struct request){bytes, .caller = CALLER});
}

void *calloc(size_t count, size_t size) {
    return allocate((struct request){product(count, size), .caller = CALLER, .is_zeroed = true});
}

void *realloc(void *memory, size_t bytes) {
    return reallocate(memory, bytes, CALLER);
}

void *reallocarray(void *memory, size_t count, size_t size) {
    return reallocate(memory, product(count, size), CALLER);
}

void *memalign(size_t alignment, size_t bytes) {
    return allocate_aligned(alignment, bytes, CALLER);
}

void *aligned_alloc(size_t alignment, size_t bytes) {
    return allocate_aligned(alignment, bytes, CALLER);
}

int posix_memalign(void **out_memory, size_t alignment, size_t bytes) {
    if (alignment < sizeof(void *) || alignment & (alignment - 1)) return EINVAL;
    void *memory = allocate_aligned(alignment, bytes, CALLER);
    if (memory) *out_memory = memory;
    return memory ? 0 : ENOMEM;
}

size_t malloc_usable_size(void *memory) {
    const struct block *block = heap_find(memory);
    return block ? block->bytes : find_next() ? next.usable_size(memory) : 0;
}

void free(void *memory) {
    release(memory);
}
