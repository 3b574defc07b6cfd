/* The allocator of bodies, replies and all that the host holds. */
#include "blocks.h"

#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    KEPT_HEAP_BYTES = 512 << 10, /* in each arena of malloc */
    HUGE_PAGE_BYTES = 4 << 20, /* from here on, huge pages spare most faults and address look-ups */
    CACHE_BYTES = 64 << 20,    /* docs/serving.md has this in its formula */
    CACHE_BLOCKS = 256,
};

typedef struct mapping {
    void *start;
    size_t bytes;
} mapping;

static struct {
    pthread_mutex_t lock;
    mapping blocks[CACHE_BLOCKS]; /* oldest first */
    int count;
    size_t bytes;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* AddressSanitizer checks only what comes from malloc. */
#if defined(__SANITIZE_ADDRESS__)
#define ONLY_MALLOC 1
#elif defined(__has_feature)
#define ONLY_MALLOC __has_feature(address_sanitizer)
#else
#define ONLY_MALLOC 0
#endif

static bool is_large(size_t bytes) {
    return !ONLY_MALLOC && bytes >= LARGE_BLOCK_BYTES;
}

/* Setting a threshold also keeps glibc from raising it. */
void blocks_prepare(void) {
    (void)mallopt(M_MMAP_THRESHOLD, 2 * LARGE_BLOCK_BYTES);
    (void)mallopt(M_TRIM_THRESHOLD, KEPT_HEAP_BYTES);
}

void blocks_trim(size_t small_bytes) {
    if (small_bytes > KEPT_HEAP_BYTES) (void)malloc_trim(0);
}

/* ---- The cache ---- */

static mapping remove_cached(int index) {
    mapping block = cache.blocks[index];
    cache.bytes -= block.bytes;
    memmove(&cache.blocks[index], &cache.blocks[index + 1],
            (size_t)(--cache.count - index) * sizeof block);
    return block;
}

/* The block that is nearest in size, if it is within an eighth; otherwise none. */
static mapping take_cached(size_t bytes) {
    int best = -1;
    size_t least = bytes / 8;
    pthread_mutex_lock(&cache.lock);
    for (int i = cache.count - 1; i >= 0 && least; i--) {
        size_t size = cache.blocks[i].bytes, distance = size > bytes ? size - bytes : bytes - size;
        if (distance >= least) continue;
        least = distance;
        best = i;
    }
    mapping block = best < 0 ? (mapping){0} : remove_cached(best);
    pthread_mutex_unlock(&cache.lock);
    return block;
}

/* Keeps the block and returns none, or else returns the oldest, which must go first. */
static mapping try_caching(mapping block) {
    mapping oldest = {0};
    pthread_mutex_lock(&cache.lock);
    if (cache.count == CACHE_BLOCKS || cache.bytes + block.bytes > CACHE_BYTES) {
        oldest = remove_cached(0);
    } else {
        cache.blocks[cache.count++] = block;
        cache.bytes += block.bytes;
    }
    pthread_mutex_unlock(&cache.lock);
    return oldest;
}

/* ---- Blocks ---- */

/* Resizes a mapping, or makes a new one of none. A failure leaves it as it was. */
static void *map(mapping old, size_t bytes) {
    if (old.bytes == bytes) return old.start;
    void *start = old.start
                      ? mremap(old.start, old.bytes, bytes, MREMAP_MAYMOVE)
                      : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (start == MAP_FAILED) return NULL;
    if (bytes >= HUGE_PAGE_BYTES) (void)madvise(start, bytes, MADV_HUGEPAGE);
    return start;
}

static void *reuse(size_t bytes) {
    mapping cached = take_cached(bytes);
    void *block = cached.start ? map(cached, bytes) : NULL;
    if (cached.start && !block) munmap(cached.start, cached.bytes);
    return block;
}

void *block_allocate(size_t bytes, size_t alignment) {
    void *block = NULL;
    if (is_large(bytes)) return (block = reuse(bytes)) ? block : map((mapping){0}, bytes);
    if (alignment <= _Alignof(max_align_t)) return malloc(bytes);
    return posix_memalign(&block, alignment, bytes) == 0 ? block : NULL;
}

/* Copying to pages that are there is quicker than touching new ones. */
void *block_grow(void *block, size_t bytes, size_t new_bytes) {
    if (!is_large(new_bytes)) return realloc(block, new_bytes);
    void *grown = is_large(bytes) ? reuse(new_bytes) : block_allocate(new_bytes, 0);
    if (!grown) return is_large(bytes) ? map((mapping){block, bytes}, new_bytes) : NULL;
    if (bytes) memcpy(grown, block, bytes);
    block_free(block, bytes);
    return grown;
}

void block_free(void *block, size_t bytes) {
    if (!is_large(bytes))
        free(block);
    else if (bytes > CACHE_BYTES)
        munmap(block, bytes);
    else
        for (mapping oldest; (oldest = try_caching((mapping){block, bytes})).start;)
            munmap(oldest.start, oldest.bytes);
}
