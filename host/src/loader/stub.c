/* Writing stubs. */
#include "loader/stub.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "loader/elf.h"

/* The whole file is one segment at address zero. Strings follow the entries. */
struct image {
    Elf64_Ehdr header;
    Elf64_Phdr segments[3];
    void (*constructor)(void); /* an address in this process, so it needs no relocation */
    Elf64_Sym no_symbol;
    uint32_t hash_table[4];
    Elf64_Dyn entries[9]; /* and one more for each file */
};

static void fill(struct image *image, const char *const *paths, int64_t count, size_t bytes) {
    size_t strings = sizeof *image + (size_t)count * sizeof(Elf64_Dyn);
    size_t entries = offsetof(struct image, entries);
    *image = (struct image){
        .header = __ehdr_start,
        .segments = {{PT_LOAD, PF_R | PF_W, 0, 0, 0, bytes, bytes, (uint64_t)getpagesize()},
                     {PT_DYNAMIC, PF_R | PF_W, entries, entries, entries, strings - entries,
                      strings - entries, sizeof(uint64_t)},
                     /* Without it, every thread's stack would be made executable. */
                     {PT_GNU_STACK, PF_R | PF_W, 0, 0, 0, 0, 0, 0}},
        .hash_table = {1, 1},
        .entries = {{DT_FLAGS_1, {DF_1_INITFIRST}},
                    {DT_INIT_ARRAY, {offsetof(struct image, constructor)}},
                    {DT_INIT_ARRAYSZ, {sizeof image->constructor}},
                    {DT_HASH, {offsetof(struct image, hash_table)}},
                    {DT_SYMTAB, {offsetof(struct image, no_symbol)}},
                    {DT_SYMENT, {sizeof(Elf64_Sym)}},
                    {DT_STRTAB, {strings}},
                    {DT_STRSZ, {bytes - strings}}},
    };
    Elf64_Ehdr *header = &image->header;
    header->e_type = ET_DYN;
    header->e_phoff = offsetof(struct image, segments);
    header->e_phnum = sizeof image->segments / sizeof *image->segments;
    header->e_entry = header->e_shoff = header->e_shnum = header->e_shstrndx = 0;

    char *first = (char *)image + strings, *next = first + 1;
    Elf64_Dyn *needed = (Elf64_Dyn *)first - count - 1; /* the last entry stays zero */
    for (int64_t i = 0; i < count; i++) {
        needed[i] = (Elf64_Dyn){DT_NEEDED, {(uint64_t)(next - first)}};
        next = stpcpy(next, paths[i]) + 1;
    }
}

static void close_file(void *file) {
    close(*(int *)file);
}

oph_error *stub_create(struct arena *arena, const char *const *paths, int64_t count,
                       void (*hook)(void), const char **out_path) {
    size_t bytes = sizeof(struct image) + 1;
    for (int64_t i = 0; i < count; i++) bytes += sizeof(Elf64_Dyn) + strlen(paths[i]) + 1;
    struct image *image = arena_allocate(arena, bytes, 1);
    int *file = ARENA_NEW(arena, int, 1);
    NEED(image && file);
    fill(image, paths, count, bytes);
    image->constructor = hook;

    if ((*file = memfd_create("ophost-stub", MFD_CLOEXEC)) >= 0)
        NEED(arena_defer(arena, close_file, file));
    /* The path has our process id in it, since to a debugger "self" would mean the debugger. */
    char folder[PATH_MAX];
    if (*file < 0 || write(*file, image, bytes) != (ssize_t)bytes ||
        !realpath("/proc/thread-self/fd", folder))
        return error_from_errno(errno, "cannot load it without memfd_create and /proc");
    NEED(*out_path = arena_format(arena, "%s/%d", folder, *file));
    return NULL;
}
