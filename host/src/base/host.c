/* Allocation and logging through the embedder's callbacks. */
#include "base/host.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Sits just before each block, so that freeing needs only the pointer. */
struct block_header {
    oph_host *host;
    uint64_t bytes : 56; /* of the whole block */
    uint64_t offset : 8; /* from its start to the caller's memory */
};

/* Data has room for more. */
struct data_header {
    struct tally *tally; /* or NULL */
    struct block_header block;
};

/* Nothing real is this large, and refusing it here keeps sums of sizes from overflowing. */
#define LARGEST_ALLOCATION ((size_t)1 << 46)

static void *allocate(oph_host *host, size_t bytes, size_t alignment) {
    assert(alignment >= sizeof(struct block_header) && alignment <= UINT8_MAX);
    if (bytes > LARGEST_ALLOCATION) return NULL;
    char *block = host->options.allocate(host->options.user_data, bytes + alignment, alignment);
    if (!block) return NULL;
    owner_retain(&host->allocations);
    ((struct block_header *)(block + alignment))[-1] =
        (struct block_header){host, bytes + alignment, alignment};
    return block + alignment;
}

void *host_allocate_undefined(oph_host *host, size_t bytes) {
    return allocate(host, bytes, sizeof(struct block_header));
}

void *host_allocate(oph_host *host, size_t bytes) {
    void *memory = host_allocate_undefined(host, bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

void *host_allocate_counted(oph_host *host, size_t bytes, struct tally *tally) {
    struct data_header *data = allocate(host, bytes, DATA_ALIGNMENT);
    if (!data) return NULL;
    data[-1].tally = tally;
    if (tally) {
        owner_retain(&tally->owner);
        tally->bytes += bytes;
    }
    return data;
}

void *host_allocate_data(oph_host *host, size_t bytes) {
    return host_allocate_counted(host, bytes, NULL);
}

void host_free(void *memory) {
    if (!memory) return;
    struct block_header header = ((struct block_header *)memory)[-1];
    assert(header.offset == sizeof header || header.offset == DATA_ALIGNMENT);
    struct tally *tally =
        header.offset == DATA_ALIGNMENT ? ((struct data_header *)memory)[-1].tally : NULL;
    if (tally) {
        tally->bytes -= header.bytes - DATA_ALIGNMENT;
        owner_release(&tally->owner);
    }
    const oph_host_options *options = &header.host->options;
    options->free(options->user_data, (char *)memory - header.offset, header.bytes);
    owner_release(&header.host->allocations);
}

/* Huge pages spare each run most of the address look-ups for its weights, and the making of a large
 * session most of its page faults. Many systems give them only on request; one that refuses costs
 * nothing. */
static void ask_for_huge_pages(char *memory, uint64_t bytes) {
    enum { LEAST_BYTES = 4 << 20 };
    if (bytes < LEAST_BYTES) return;
    uint64_t to_next_page = -(uintptr_t)memory % (uint64_t)getpagesize();
    (void)madvise(memory + to_next_page, bytes - to_next_page, MADV_HUGEPAGE);
}

void *host_default_allocate(void *user_data, uint64_t bytes, uint64_t alignment) {
    (void)user_data;
    void *memory = NULL;
    if (alignment <= _Alignof(max_align_t))
        memory = malloc(bytes);
    else if (posix_memalign(&memory, alignment, bytes) != 0)
        return NULL;
    if (memory) ask_for_huge_pages(memory, bytes);
    return memory;
}

void host_default_free(void *user_data, void *memory, uint64_t bytes) {
    (void)user_data;
    (void)bytes;
    free(memory);
}

void host_log_list(const oph_host *host, int32_t level, const char *format, va_list arguments) {
    if (!host->options.log) return;
    char line[1024];
    (void)vsnprintf(line, sizeof line, format, arguments);
    for (char *c = line; (c = strpbrk(c, "\r\n"));) *c = ' ';
    host->options.log(host->options.user_data, level, line);
}

void host_log(const oph_host *host, int32_t level, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    host_log_list(host, level, format, arguments);
    va_end(arguments);
}
