/* Marks blocks as a conservative collector does. The roots are all writable memory but the
 * monitor's own and this thread's stack, on which no plugin's frame is left. */
#include "reach.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "monitor.h"

enum { CHUNK_BYTES = 1 << 16, LEAST_SPARSE = 4 << 20 };

struct search {
    int64_t first_serial;
    struct block *pending; /* reached, and not yet read */
    int memory;            /* /proc/self/mem, which gives an error where a read would crash */
    struct lost lost;
};

static bool may_be_lost(const struct search *search, const struct block *block) {
    return block_is_plugins(block) && block->serial >= search->first_serial && !block->is_helpers;
}

static void reach(struct search *search, struct block *block) {
    block->is_reached = true;
    block->next = search->pending;
    search->pending = block;
}

static void mark_from(struct search *search, const uint8_t *words, size_t bytes) {
    for (size_t i = 0; i + sizeof(void *) <= bytes; i += sizeof(void *)) {
        const uint8_t *pointer = NULL;
        memcpy(&pointer, words + i, sizeof pointer);
        struct block *block = heap_find(pointer);
        if (block && block_is_plugins(block) && !block->is_freed && !block->is_reached &&
            pointer >= block->start && pointer <= block->start + block->bytes)
            reach(search, block);
    }
}

static void mark_pending(struct search *search) {
    for (const struct block *block; (block = search->pending);) {
        search->pending = block->next;
        mark_from(search, block->start, block->bytes);
    }
}

/* Most of a thread's stack, or of a library's buffer, has never been used. */
static bool is_unused(uintptr_t start, size_t bytes) {
    unsigned char resident[CHUNK_BYTES / 4096] = {0};
    if (mincore((void *)start, bytes, resident) != 0) return false; /* NOLINT(*-int-to-ptr) */
    return !memchr(resident, 1, sizeof resident);
}

static void mark_from_range(struct search *search, uintptr_t start, uintptr_t end) {
    const bool is_sparse = end - start >= LEAST_SPARSE;
    uint8_t chunk[CHUNK_BYTES];
    for (uintptr_t next = 0; start < end; start = next) {
        if (monitor_owns(start, &next)) continue;
        if (next > end) next = end;
        if (next > start + CHUNK_BYTES) next = start + CHUNK_BYTES;
        if (is_sparse && is_unused(start, next - start)) continue;
        const ssize_t got = pread(search->memory, chunk, next - start, (off_t)start);
        if (got > 0) mark_from(search, chunk, (size_t)got);
    }
}

static void mark_from_roots(struct search *search, FILE *maps) {
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;) {
        char *rest = NULL;
        const uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        if (strncmp(rest, " rw", 3) == 0 && !strstr(rest, "[stack]"))
            mark_from_range(search, start, end);
    }
    free(line);
}

static bool reset(struct block *block, void *context) {
    block->is_reached = false;
    if (!may_be_lost(context, block) && block_is_plugins(block)) reach(context, block);
    return true;
}

static bool count_lost(struct block *block, void *context) {
    struct search *search = context;
    if (!may_be_lost(search, block) || block->is_reached) return true;
    search->lost.first = block;
    search->lost.blocks++;
    search->lost.bytes += (int64_t)block->bytes;
    return true;
}

static bool mark_from_lost(struct block *block, void *context) {
    struct search *search = context;
    if (may_be_lost(search, block) && !block->is_reached) {
        search->lost.first = block;
        mark_from(search, block->start, block->bytes);
        mark_pending(search);
    }
    return true;
}

struct lost find_lost_blocks(int64_t first_serial) {
    struct search search = {first_serial, .memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC)};
    FILE *maps = fopen("/proc/self/maps", "re");
    if (maps && search.memory >= 0) {
        heap_visit(reset, &search);
        mark_from_roots(&search, maps);
        mark_pending(&search);
        heap_visit(count_lost, &search);
        heap_visit(mark_from_lost, &search);
    }
    if (maps) (void)fclose(maps);
    if (search.memory >= 0) close(search.memory);
    return search.lost;
}
