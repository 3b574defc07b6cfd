/* Tells a file's kind from its contents, and hands it to its reader. */
#include <string.h>

#include "header.h"
#include "readers.h"

/* Files that are often mistaken for an FST, by their first four bytes. */
static const struct other_kind {
    uint32_t magic;
    const char *advice;
} other_kinds[] = {
    {0x7eb2f35c, "is an archive of FSTs; unpack it with farextract"},
    {0x0056515c, "is an archive of FSTs; unpack it with farextract"},
    {SYMBOLS_MAGIC, "is a symbol table, not an FST; give it as \"isymbols\" or \"osymbols\""},
};

/* The first four bytes. A file that ends inside FST_MAGIC counts as having it. */
static oph_code peek_magic(source *file, uint32_t *out_magic) {
    *out_magic = file->size ? FST_MAGIC : 0;
    uint64_t bytes = file->size < sizeof *out_magic ? file->size : sizeof *out_magic;
    TRY(source_read(file, out_magic, bytes, "the header"));
    file->position = 0;
    return OPH_OK;
}

static oph_code read_symbols(source *file, symbol_table *table) {
    uint32_t magic;
    TRY(peek_magic(file, &magic));
    if (magic == FST_MAGIC) {
        return FAIL(file->call, OPH_BAD_FILE, "%s is an FST; expected a symbol table", file->path);
    }
    return (magic == SYMBOLS_MAGIC ? header_read_symbols : text_read_symbols)(file, table);
}

static oph_code load_symbols(oph_call *call, const char *path, symbol_table *table) {
    if (!*path) return OPH_OK;
    source file;
    oph_code code = source_open(call, path, &file);
    if (code == OPH_OK) code = read_symbols(&file, table);
    source_close(&file);
    return code;
}

static oph_code read_fst(source *file, const load_options *options, symbol_table *state_symbols,
                         fst_builder *builder) {
    uint32_t magic;
    TRY(peek_magic(file, &magic));
    for (size_t i = 0; i < sizeof other_kinds / sizeof other_kinds[0]; i++) {
        if (magic != other_kinds[i].magic) continue;
        return FAIL(file->call, OPH_UNSUPPORTED, "%s %s", file->path, other_kinds[i].advice);
    }
    TRY(load_symbols(file->call, options->input_symbols, &builder->machine->input_symbols));
    TRY(load_symbols(file->call, options->output_symbols, &builder->machine->output_symbols));
    if (magic == FST_MAGIC) return binary_read(file, builder);
    TRY(load_symbols(file->call, options->state_symbols, state_symbols));
    return text_read(file, options, state_symbols, builder);
}

oph_code fst_load(oph_call *call, const load_options *options, fst **out_machine) {
    *out_machine = NULL;
    if (!*options->path) {
        return FAIL(call, OPH_INVALID_ARGUMENT, "\"filename\" is empty; it must name an FST file");
    }
    fst *machine = oph_allocate(call, sizeof(fst));
    if (!machine) return OPH_OUT_OF_MEMORY;
    memset(machine, 0, sizeof(fst));
    fst_builder builder = {.call = call, .path = options->path, .machine = machine};
    symbol_table state_symbols = {0};
    source file;
    oph_code code = source_open(call, options->path, &file);
    if (code == OPH_OK) code = read_fst(&file, options, &state_symbols, &builder);
    source_close(&file);
    symbols_clear(call, &state_symbols);
    builder_clear(&builder);
    if (code == OPH_OK) {
        *out_machine = machine;
    } else {
        fst_destroy(call, machine);
    }
    return code;
}
