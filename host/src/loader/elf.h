/* Reading a shared object before dlopen does, which a half-written file would crash. */
#ifndef OPHOST_LOADER_ELF_H
#define OPHOST_LOADER_ELF_H

#include <elf.h>

#include "base/arena.h"

/* The linker's name for the header of the object that this code is in. */
extern const Elf64_Ehdr __ehdr_start __attribute__((visibility("hidden")));

struct elf {
    int file;
    uint64_t size;
    uint64_t digest; /* of all its bytes */
    Elf64_Ehdr header;
    const Elf64_Phdr *segments;
    const Elf64_Shdr *sections;

    /* What the dynamic linker reads. Each index and each name's offset is within its table. */
    LIST(const char *) needed;
    const char *rpath; /* NULL if there is none, or if `runpath` overrides it */
    const char *runpath;
    const char *strings;
    const Elf64_Sym *symbols;
    const Elf64_Half *versions; /* one for each symbol, or NULL */
    uint64_t symbol_count;
    LIST(Elf64_Rela) references; /* the relocations that name a symbol */
};

/* Checks that the open file is a whole shared object for this machine, and reads it. */
MUST_USE oph_error *elf_read(struct arena *arena, int file, uint64_t size, struct elf *out_elf);

/* Whether it is an ELF file for another machine, which a search for a library passes over. */
bool elf_is_foreign(int file);

static inline const char *elf_symbol_name(const struct elf *elf, const Elf64_Sym *symbol) {
    return elf->strings + symbol->st_name;
}

/* The first segment of that type that holds the address, or NULL. */
const Elf64_Phdr *elf_find_segment(const struct elf *elf, uint32_t type, uint64_t address);

/* ---- For elf_dynamic.c ---- */

/* Copies `count` items from the file, with a zero byte after them. */
MUST_USE oph_error *elf_copy(struct arena *arena, const struct elf *elf, uint64_t offset,
                             uint64_t count, size_t item_size, void *out_items);

#define elf_incomplete(part)                                                                       \
    error_new(OPH_BAD_FILE,                                                                        \
              "the file is half written or damaged, in its %s; build or copy it again", part)

MUST_USE oph_error *elf_read_dynamic(struct arena *arena, struct elf *elf);

#endif
