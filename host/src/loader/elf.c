/* Reading the headers of a shared object, and looking for the marks of a half-written file. */
#include "loader/elf.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/text.h"

static oph_error *check_range(const struct elf *elf, uint64_t offset, uint64_t bytes) {
    if (offset <= elf->size && bytes <= elf->size - offset) return NULL;
    return error_new(OPH_BAD_FILE,
                     "the file is truncated: it has %" PRIu64 " bytes, but needs at least %" PRIu64
                     "; build or copy it again",
                     elf->size, offset + bytes < offset ? UINT64_MAX : offset + bytes);
}

static oph_error *read_at(const struct elf *elf, uint64_t offset, void *data, size_t bytes) {
    TRY(check_range(elf, offset, bytes));
    ssize_t got = pread(elf->file, data, bytes, (off_t)offset);
    if (got < 0) return error_from_errno(errno, "cannot read it");
    return (size_t)got == bytes
               ? NULL
               : error_new(OPH_BAD_FILE, "the file was truncated while it was read");
}

oph_error *elf_copy(struct arena *arena, const struct elf *elf, uint64_t offset, uint64_t count,
                    size_t item_size, void *out_items) {
    uint64_t bytes = 0;
    if (__builtin_mul_overflow(count, item_size, &bytes)) bytes = UINT64_MAX;
    TRY(check_range(elf, offset, bytes));
    void *items = arena_allocate(arena, bytes + 1, 1);
    NEED(items);
    memcpy(out_items, &items, sizeof items);
    return read_at(elf, offset, items, bytes);
}

const Elf64_Phdr *elf_find_segment(const struct elf *elf, uint32_t type, uint64_t address) {
    for (const Elf64_Phdr *s = elf->segments; s < elf->segments + elf->header.e_phnum; s++)
        if (s->p_type == type && address - s->p_vaddr < s->p_memsz) return s;
    return NULL;
}

/* ---- Headers ---- */

static const char *machine_name(struct text *text, unsigned machine) {
    static const struct {
        unsigned number;
        const char *name;
    } machines[] = {{EM_X86_64, "x86-64"}, {EM_AARCH64, "AArch64"}, {EM_386, "i386"},
                    {EM_ARM, "ARM"},       {EM_RISCV, "RISC-V"},    {EM_PPC64, "PowerPC64"},
                    {EM_S390, "s390"}};
    for (size_t i = 0; i < sizeof machines / sizeof *machines; i++)
        if (machines[i].number == machine) return machines[i].name;
    return text_add(text, "ELF machine %u", machine);
}

static bool is_foreign(const Elf64_Ehdr *header) {
    return header->e_ident[EI_DATA] != ELFDATA2LSB || header->e_ident[EI_CLASS] != ELFCLASS64 ||
           header->e_machine != __ehdr_start.e_machine;
}

bool elf_is_foreign(int file) {
    Elf64_Ehdr header;
    return pread(file, &header, sizeof header, 0) == sizeof header &&
           memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_machine && is_foreign(&header);
}

static oph_error *read_header(struct elf *elf) {
    Elf64_Ehdr *header = &elf->header;
    size_t start = elf->size < SELFMAG ? elf->size : SELFMAG;
    TRY(read_at(elf, 0, header, start));
    if (!start || memcmp(header->e_ident, ELFMAG, start) != 0)
        return error_new(OPH_BAD_FILE,
                         "%s, not an ELF shared object; build a plugin with `cc -shared -fPIC`",
                         start ? "the file is of another kind" : "the file is empty");
    TRY(read_at(elf, 0, header, sizeof *header));
    if (!header->e_machine) return elf_incomplete("header");
    bool swapped = header->e_ident[EI_DATA] != ELFDATA2LSB;
    if (is_foreign(header))
        return error_new(
            OPH_BAD_FILE,
            "it was built for another architecture, %s (%d-bit), but this host runs on %s",
            machine_name(TEXT(32),
                         swapped ? __builtin_bswap16(header->e_machine) : header->e_machine),
            header->e_ident[EI_CLASS] == ELFCLASS64 ? 64 : 32,
            machine_name(TEXT(32), __ehdr_start.e_machine));
    if (header->e_type != ET_DYN)
        return error_new(OPH_BAD_FILE,
                         "it is an ELF file but not a shared object; link it with -shared");
    return NULL;
}

/* Linkers put the section headers last, so a tail of zeros shows there. */
static oph_error *read_tables(struct arena *arena, struct elf *elf) {
    const Elf64_Ehdr *header = &elf->header;
    TRY(elf_copy(arena, elf, header->e_phoff, header->e_phnum, sizeof(Elf64_Phdr), &elf->segments));
    for (int i = 0; i < header->e_phnum; i++)
        if (elf->segments[i].p_filesz)
            TRY(check_range(elf, elf->segments[i].p_offset, elf->segments[i].p_filesz));
    if (!header->e_shnum) return NULL;
    TRY(elf_copy(arena, elf, header->e_shoff, header->e_shnum, sizeof(Elf64_Shdr), &elf->sections));
    for (int i = 1; i < header->e_shnum; i++)
        if (!elf->sections[i].sh_type && !elf->sections[i].sh_name)
            return elf_incomplete("section headers");
    return NULL;
}

/* ---- Contents ---- */

/* A download or a crash leaves whole blocks of zeros. Data may have such blocks of its own, but
 * code and the linker's tables have not. LEAST_OVERLAP allows for the zeros that end a section,
 * where padding follows. */
enum { BLOCK_BYTES = 256, BLOCK_WORDS = BLOCK_BYTES / 8, LEAST_OVERLAP = 32 };

static const char *name_if_dense(const Elf64_Shdr *section) {
    switch (section->sh_type) {
    case SHT_PROGBITS: return section->sh_flags & SHF_EXECINSTR ? "code" : NULL;
    case SHT_DYNSYM:
    case SHT_GNU_verdef:
    case SHT_GNU_verneed: return "symbols";
    case SHT_RELR: return "relocations";
    default: return NULL;
    }
}

static oph_error *check_zero_block(const struct elf *elf, uint64_t start) {
    for (int i = 0; i < elf->header.e_shnum; i++) {
        const Elf64_Shdr *section = &elf->sections[i];
        uint64_t end = section->sh_offset + section->sh_size;
        uint64_t from = start > section->sh_offset ? start : section->sh_offset;
        uint64_t to = start + BLOCK_BYTES < end ? start + BLOCK_BYTES : end;
        const char *part = from < to ? name_if_dense(section) : NULL;
        if (!part) continue;
        /* Code does not start with zeros, however little of it the block has. */
        bool starts_code = section->sh_flags & SHF_EXECINSTR && from == section->sh_offset;
        if (starts_code || to - from >= LEAST_OVERLAP) return elf_incomplete(part);
    }
    return NULL;
}

/* The digest has four lanes, so that the multiplications do not wait for each other. */
static oph_error *scan(struct elf *elf) {
    uint64_t words[64 * BLOCK_WORDS], lanes[4] = {0};
    for (uint64_t offset = 0; offset < elf->size; offset += sizeof words) {
        size_t bytes = elf->size - offset < sizeof words ? elf->size - offset : sizeof words;
        memset((char *)words + bytes, 0, -bytes % BLOCK_BYTES);
        TRY(read_at(elf, offset, words, bytes));
        for (size_t block = 0; block * BLOCK_BYTES < bytes; block++) {
            const uint64_t *word = &words[block * BLOCK_WORDS];
            uint64_t bits = 0;
            for (int i = 0; i < BLOCK_WORDS; i += 4, word += 4) {
                for (int j = 0; j < 4; j++) lanes[j] = hash_add(lanes[j], word[j]);
                bits |= word[0] | word[1] | word[2] | word[3];
            }
            if (!bits) TRY(check_zero_block(elf, offset + block * BLOCK_BYTES));
        }
    }
    elf->digest = hash_add_bytes(elf->size, lanes, sizeof lanes);
    return NULL;
}

oph_error *elf_read(struct arena *arena, int file, uint64_t size, struct elf *out_elf) {
    *out_elf = (struct elf){.file = file, .size = size};
    TRY(read_header(out_elf));
    TRY(read_tables(arena, out_elf));
    TRY(scan(out_elf));
    return elf_read_dynamic(arena, out_elf);
}
