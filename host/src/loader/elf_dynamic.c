/* Reading the dynamic section of a shared object, and the tables that it points to. */
#include "loader/elf.h"

struct reader {
    struct arena *arena;
    struct elf *elf;
    const Elf64_Dyn *entries;
    uint64_t entry_count;
    uint64_t string_bytes;
};

/* Zero if the tag is absent. */
static uint64_t value_of(const struct reader *reader, int64_t tag) {
    for (uint64_t i = 0; i < reader->entry_count; i++)
        if (reader->entries[i].d_tag == tag) return reader->entries[i].d_un.d_val;
    return 0;
}

/* As elf_copy, from an address in the mapped object. */
static oph_error *copy_at(const struct reader *reader, uint64_t address, uint64_t count,
                          size_t item_size, void *out_items) {
    const Elf64_Phdr *segment = elf_find_segment(reader->elf, PT_LOAD, address);
    if (!address || !segment) return elf_incomplete("dynamic section");
    return elf_copy(reader->arena, reader->elf, address - segment->p_vaddr + segment->p_offset,
                    count, item_size, out_items);
}

/* ---- The entries ---- */

static oph_error *read_entries(struct reader *reader) {
    const struct elf *elf = reader->elf;
    uint64_t capacity = 0;
    for (const Elf64_Phdr *s = elf->segments; s < elf->segments + elf->header.e_phnum; s++) {
        if (s->p_type != PT_DYNAMIC) continue;
        capacity = s->p_filesz / sizeof(Elf64_Dyn);
        TRY(copy_at(reader, s->p_vaddr, capacity, sizeof(Elf64_Dyn), &reader->entries));
    }
    while (reader->entry_count < capacity && reader->entries[reader->entry_count].d_tag)
        reader->entry_count++;
    for (uint64_t i = reader->entry_count; i < capacity; i++)
        if (reader->entries[i].d_tag) return elf_incomplete("dynamic section");
    return NULL;
}

/* A zero entry ends the dynamic section, so damage can cut it short unseen. This checks that each
 * table that has a section header still has its entries. */
static oph_error *check_entries(const struct reader *reader) {
    static const struct {
        uint32_t section_type;
        int64_t tags[3]; /* all that the dynamic linker needs to use it */
    } tables[] = {
        {SHT_RELA, {DT_RELA, DT_RELASZ, DT_RELAENT}},
        {SHT_RELA, {DT_JMPREL, DT_PLTRELSZ, DT_PLTREL}},
        {SHT_RELR, {DT_RELR, DT_RELRSZ, DT_RELRENT}},
        {SHT_INIT_ARRAY, {DT_INIT_ARRAY, DT_INIT_ARRAYSZ, DT_INIT_ARRAYSZ}},
        {SHT_FINI_ARRAY, {DT_FINI_ARRAY, DT_FINI_ARRAYSZ, DT_FINI_ARRAYSZ}},
    };
    const struct elf *elf = reader->elf;
    for (int i = 0; i < elf->header.e_shnum; i++) {
        const Elf64_Shdr *section = &elf->sections[i];
        bool is_table = false, is_named = false;
        for (size_t j = 0; j < sizeof tables / sizeof *tables; j++) {
            if (section->sh_type != tables[j].section_type) continue;
            const int64_t *tags = tables[j].tags;
            is_table = section->sh_flags & SHF_ALLOC && section->sh_size;
            is_named |= section->sh_addr - value_of(reader, tags[0]) < value_of(reader, tags[1]) &&
                        value_of(reader, tags[2]);
        }
        if (is_table && !is_named) return elf_incomplete("dynamic section");
    }
    /* Signs of a damaged dynamic section that need no section headers. */
    bool has_versions = value_of(reader, DT_VERNEED) || value_of(reader, DT_VERDEF);
    bool is_relocated = value_of(reader, DT_RELAENT) || value_of(reader, DT_RELRENT);
    if ((has_versions && !value_of(reader, DT_VERSYM)) ||
        (value_of(reader, DT_INIT_ARRAYSZ) && !is_relocated))
        return elf_incomplete("dynamic section");
    return NULL;
}

static oph_error *read_names(struct reader *reader) {
    struct elf *elf = reader->elf;
    reader->string_bytes = value_of(reader, DT_STRSZ);
    TRY(copy_at(reader, value_of(reader, DT_STRTAB), reader->string_bytes, 1, &elf->strings));
    for (const Elf64_Dyn *e = reader->entries; e < reader->entries + reader->entry_count; e++) {
        if (e->d_tag != DT_NEEDED && e->d_tag != DT_RPATH && e->d_tag != DT_RUNPATH) continue;
        if (e->d_un.d_val >= reader->string_bytes) return elf_incomplete("symbols");
        const char *name = elf->strings + e->d_un.d_val;
        if (e->d_tag == DT_NEEDED && !*name) return elf_incomplete("symbols");
        if (e->d_tag == DT_NEEDED) NEED(LIST_APPEND(reader->arena, &elf->needed, name));
        if (e->d_tag == DT_RPATH) elf->rpath = name;
        if (e->d_tag == DT_RUNPATH) elf->runpath = name;
    }
    if (elf->runpath) elf->rpath = NULL;
    return NULL;
}

/* ---- Relocations ---- */

/* GNU ld leaves entries of zeros where it reserved too many. In a table that it has sorted, with
 * `relative_count` relative entries first, they come straight after those. */
static oph_error *read_relocations(const struct reader *reader, int64_t address_tag,
                                   int64_t size_tag, uint64_t relative_count) {
    struct elf *elf = reader->elf;
    uint64_t count = value_of(reader, size_tag) / sizeof(Elf64_Rela);
    const Elf64_Rela *entries = NULL;
    if (count)
        TRY(copy_at(reader, value_of(reader, address_tag), count, sizeof *entries, &entries));
    bool is_sorted = relative_count || address_tag == DT_JMPREL;
    for (uint64_t i = 0, spare = relative_count ? relative_count : count; i < count; i++) {
        const Elf64_Rela *entry = &entries[i];
        if (!entry->r_info && !entry->r_offset && (i == spare || !is_sorted)) {
            spare++;
            continue;
        }
        if (!entry->r_offset || !elf_find_segment(elf, PT_LOAD, entry->r_offset) ||
            (!entry->r_info && is_sorted))
            return elf_incomplete("relocations");
        uint64_t symbol = ELF64_R_SYM(entry->r_info);
        if (symbol >= elf->symbol_count) elf->symbol_count = symbol + 1;
        if (symbol) NEED(LIST_APPEND(reader->arena, &elf->references, *entry));
    }
    return NULL;
}

/* ---- Symbols ---- */

/* Only a hash table tells how many symbols there are. GNU's has a header, a Bloom filter, the first
 * symbol of each bucket, and a word for each hashed symbol, which is odd at the end of a bucket. */
static oph_error *count_symbols(const struct reader *reader, uint64_t *out_count) {
    const uint32_t *header = NULL, *buckets = NULL;
    uint64_t table = value_of(reader, DT_GNU_HASH);
    TRY(copy_at(reader, table ? table : value_of(reader, DT_HASH), 4, sizeof *header, &header));
    uint64_t bucket_count = header[0], first_hashed = header[1], filter_words = header[2];
    if (!bucket_count || (table && !filter_words)) return elf_incomplete("symbols");
    *out_count = header[1];
    if (!table) return NULL;
    table += 4 * sizeof *header + filter_words * sizeof(uint64_t);
    TRY(copy_at(reader, table, bucket_count, sizeof *buckets, &buckets));
    uint64_t last = 0;
    for (uint64_t i = 0; i < bucket_count; i++)
        if (buckets[i] > last) last = buckets[i];
    for (const uint32_t *word = NULL; last && !(word && *word & 1); *out_count = ++last) {
        uint64_t address = table + (bucket_count + last - first_hashed) * sizeof *word;
        TRY(copy_at(reader, address, 1, sizeof *word, &word));
        if (!*word) return elf_incomplete("symbols");
    }
    return NULL;
}

static oph_error *read_symbols(const struct reader *reader) {
    struct elf *elf = reader->elf;
    uint64_t count = elf->symbol_count, versions = value_of(reader, DT_VERSYM);
    TRY(copy_at(reader, value_of(reader, DT_SYMTAB), count, sizeof(Elf64_Sym), &elf->symbols));
    if (versions) TRY(copy_at(reader, versions, count, sizeof(Elf64_Half), &elf->versions));
    for (uint64_t i = 0; i < count; i++) {
        const Elf64_Sym *symbol = &elf->symbols[i];
        if (symbol->st_name >= reader->string_bytes ||
            (i && ELF64_ST_TYPE(symbol->st_info) != STT_SECTION && !*elf_symbol_name(elf, symbol)))
            return elf_incomplete("symbols");
    }
    return NULL;
}

oph_error *elf_read_dynamic(struct arena *arena, struct elf *elf) {
    struct reader reader = {.arena = arena, .elf = elf};
    TRY(read_entries(&reader));
    TRY(check_entries(&reader));
    TRY(read_names(&reader));
    TRY(count_symbols(&reader, &elf->symbol_count));
    TRY(read_relocations(&reader, DT_RELA, DT_RELASZ, value_of(&reader, DT_RELACOUNT)));
    TRY(read_relocations(&reader, DT_JMPREL, DT_PLTRELSZ, 0));
    return read_symbols(&reader);
}
