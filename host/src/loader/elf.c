/* Checking shared objects. */
#include "loader/elf.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The linker's name for the header of the object that this code is in. */
extern const Elf64_Ehdr __ehdr_start __attribute__((visibility("hidden")));

struct object {
    int file;
    uint64_t size;
    Elf64_Ehdr header;
};

static oph_error *check_range(const struct object *object, uint64_t offset, uint64_t bytes) {
    if (offset <= object->size && bytes <= object->size - offset) return NULL;
    return error_new(OPH_BAD_FILE,
                     "the file is truncated: it has %" PRIu64 " bytes, but needs at least %" PRIu64
                     "; build or copy it again",
                     object->size, offset + bytes < offset ? UINT64_MAX : offset + bytes);
}

static oph_error *read_at(const struct object *object, uint64_t offset, void *data, size_t bytes) {
    TRY(check_range(object, offset, bytes));
    ssize_t got = pread(object->file, data, bytes, (off_t)offset);
    if (got < 0) return error_from_errno(errno, "cannot read it");
    return (size_t)got == bytes
               ? NULL
               : error_new(OPH_BAD_FILE, "the file was truncated while it was read");
}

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

static oph_error *check_header(struct object *object) {
    Elf64_Ehdr *header = &object->header;
    size_t start = object->size < SELFMAG ? object->size : SELFMAG;
    TRY(read_at(object, 0, header, start));
    if (!start || memcmp(header->e_ident, ELFMAG, start) != 0)
        return error_new(OPH_BAD_FILE,
                         "%s, not an ELF shared object; build a plugin with `cc -shared -fPIC`",
                         start ? "the file is of another kind" : "the file is empty");
    TRY(read_at(object, 0, header, sizeof *header));
    bool swapped = header->e_ident[EI_DATA] != ELFDATA2LSB;
    unsigned machine = swapped ? __builtin_bswap16(header->e_machine) : header->e_machine;
    if (swapped || header->e_ident[EI_CLASS] != ELFCLASS64 || machine != __ehdr_start.e_machine)
        return error_new(
            OPH_BAD_FILE,
            "it was built for another architecture, %s (%d-bit), but this host runs on %s",
            machine_name(TEXT(32), machine), header->e_ident[EI_CLASS] == ELFCLASS64 ? 64 : 32,
            machine_name(TEXT(32), __ehdr_start.e_machine));
    if (header->e_type != ET_DYN)
        return error_new(OPH_BAD_FILE,
                         "it is an ELF file but not a shared object; link it with -shared");
    return NULL;
}

static oph_error *read_section(const struct object *object, uint64_t index, Elf64_Shdr *section) {
    return read_at(object, object->header.e_shoff + index * sizeof *section, section,
                   sizeof *section);
}

static oph_error *warn_of_symbol(const struct object *object, const Elf64_Shdr *symbols,
                                 const Elf64_Sym *symbol, struct text *warning) {
    Elf64_Shdr names;
    TRY(read_section(object, symbols->sh_link, &names));
    char name[96] = "";
    uint64_t left = symbol->st_name < names.sh_size ? names.sh_size - symbol->st_name : 0;
    TRY(read_at(object, names.sh_offset + symbol->st_name, name,
                left < sizeof name ? left : sizeof name - 1));
    text_add(warning,
             "it exports STB_GNU_UNIQUE symbols such as %s, which keep it mapped and carry C++ "
             "statics into "
             "the next generation; build it with -fvisibility=hidden or -fno-gnu-unique",
             name);
    return NULL;
}

static oph_error *check_symbols(const struct object *object, const Elf64_Shdr *section,
                                struct text *warning) {
    enum { BATCH = 128 };
    Elf64_Sym symbols[BATCH];
    uint64_t total = section->sh_size / sizeof *symbols;
    for (uint64_t done = 0; done < total; done += BATCH) {
        size_t count = total - done < BATCH ? total - done : BATCH;
        TRY(read_at(object, section->sh_offset + done * sizeof *symbols, symbols,
                    count * sizeof *symbols));
        for (size_t i = 0; i < count; i++)
            if (ELF64_ST_BIND(symbols[i].st_info) == STB_GNU_UNIQUE &&
                symbols[i].st_shndx != SHN_UNDEF)
                return warn_of_symbol(object, section, &symbols[i], warning);
    }
    return NULL;
}

oph_error *elf_check(int file, struct text *warning) {
    struct stat status;
    if (fstat(file, &status) != 0) return error_from_errno(errno, "cannot read it");
    struct object object = {.file = file, .size = (uint64_t)status.st_size};
    TRY(check_header(&object));
    for (uint64_t i = 0; i < object.header.e_phnum; i++) {
        Elf64_Phdr segment;
        TRY(read_at(&object, object.header.e_phoff + i * sizeof segment, &segment, sizeof segment));
        if (segment.p_filesz) TRY(check_range(&object, segment.p_offset, segment.p_filesz));
    }
    for (uint64_t i = 0; i < object.header.e_shnum; i++) {
        Elf64_Shdr section;
        TRY(read_section(&object, i, &section));
        if (section.sh_type == SHT_DYNSYM) TRY(check_symbols(&object, &section, warning));
    }
    return NULL;
}
