/* Replaces the functions that open and close descriptors and mappings. */
#undef _FILE_OFFSET_BITS /* which would rename open to open64 */
#undef _FORTIFY_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "child.h"
#include "heap.h"
#include "interpose.h"
#include "system.h"

/* ---- Descriptors. Those that are opened in other ways are counted, but have no backtrace. ---- */

static int open_file(const char *path, int flags, va_list arguments, const void *caller) {
    const bool has_mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
    const int descriptor = NEXT(open)(path, flags, has_mode ? va_arg(arguments, mode_t) : 0);
    if (is_for_plugin(caller)) descriptor_opened(descriptor);
    return descriptor;
}

#define DEFINE_OPEN(name)                                                                          \
    int name(const char *path, int flags, ...) {                                                   \
        va_list arguments;                                                                         \
        va_start(arguments, flags);                                                                \
        const int descriptor = open_file(path, flags, arguments, CALLER);                          \
        va_end(arguments);                                                                         \
        return descriptor;                                                                         \
    }
DEFINE_OPEN(open)
DEFINE_OPEN(open64)

static FILE *note_stream(FILE *stream, const void *caller) {
    if (stream && is_for_plugin(caller)) descriptor_opened(fileno(stream));
    return stream;
}

FILE *fopen(const char *path, const char *mode) {
    return note_stream(NEXT(fopen)(path, mode), CALLER);
}

FILE *fopen64(const char *path, const char *mode) {
    return note_stream(NEXT(fopen)(path, mode), CALLER);
}

/* A callback that ends by closing may jump there, and the caller then seems to be its wrapper. */
static bool is_closed_by_plugin(const void *caller) {
    return is_from_plugin(caller) || (this_thread.in_plugin && owner_of(caller) == OWNER_CHECKER);
}

int fclose(FILE *stream) {
    const struct block *block = heap_find(stream);
    if (block && block->is_freed) {
        child_cite("closed", block->freed);
        child_fail_here("closed twice: fclose was called again for a FILE (a double close)");
    }
    if (is_closed_by_plugin(CALLER)) descriptor_closing(fileno(stream));
    return NEXT(fclose)(stream);
}

int close(int descriptor) {
    if (is_closed_by_plugin(CALLER)) descriptor_closing(descriptor);
    return NEXT(close)(descriptor);
}

/* ---- Mappings ---- */

static void *map(void *address, size_t bytes, int protection, int flags, int file, off_t offset,
                 const void *caller) {
    const bool is_noted = is_from_plugin(caller) && !(flags & MAP_FIXED);
    if (is_noted && failure_is_due("mmap was made to fail", true)) {
        errno = ENOMEM;
        return MAP_FAILED;
    }
    void *start = NEXT(mmap)(address, bytes, protection, flags, file, offset);
    if (is_noted && start != MAP_FAILED) mapping_added(start, bytes);
    return start;
}

void *mmap(void *address, size_t bytes, int protection, int flags, int file, off_t offset) {
    return map(address, bytes, protection, flags, file, offset, CALLER);
}

void *mmap64(void *address, size_t bytes, int protection, int flags, int file, off64_t offset) {
    return map(address, bytes, protection, flags, file, offset, CALLER);
}

/* The range stays reserved, so that nothing else comes to lie there. */
static int reserve(void *start, size_t bytes, int placement) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | placement;
    return NEXT(mmap)(start, bytes, PROT_NONE, flags, -1, 0) == MAP_FAILED ? -1 : 0;
}

int munmap(void *start, size_t bytes) {
    if (this_thread.in_plugin && mapping_removed(start, bytes))
        return reserve(start, bytes, MAP_FIXED);
    return NEXT(munmap)(start, bytes);
}

void *mremap(void *start, size_t bytes, size_t new_bytes, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    void *wanted = flags & MREMAP_FIXED ? va_arg(arguments, void *) : NULL;
    va_end(arguments);
    void *moved = NEXT(mremap)(start, bytes, new_bytes, flags, wanted);
    if (moved == MAP_FAILED || !is_for_plugin(CALLER) || !mapping_removed(start, bytes))
        return moved;
    if (moved != start) reserve(start, bytes, MAP_FIXED_NOREPLACE);
    mapping_added(moved, new_bytes);
    return moved;
}
