/* Tells a file's kind from its contents, and hands it to its reader. */
#include <math.h>
#include <string.h>

#include "header.h"
#include "readers.h"
#include "uninstalled/encoding.h"

/* Files that are often mistaken for an FST, by their first bytes. */
static const struct other_kind {
    const char *start;
    const char *advice;
} other_kinds[] = {
    {"\x74\xfb\xb2\x7e", "is a symbol table, not an FST; give it as \"isymbols\" or \"osymbols\""},
    {"mmap lm ", "is in KenLM's binary format; load the ARPA file that it was made from"},
    {"Trie Language Model",
     "is in Sphinx's binary format; load the ARPA file that it was made from"},
};

/* A file that ends inside a magic number counts as having it, so that it is called truncated. */
static bool has_magic(const source *file, uint32_t magic) {
    uint64_t bytes = file->window.bytes < sizeof magic ? file->window.bytes : sizeof magic;
    return bytes && memcmp(file->window.items, &magic, bytes) == 0;
}

static bool is_archive(const source *file) {
    return has_magic(file, FAR_TABLE_MAGIC) || has_magic(file, FAR_LIST_MAGIC);
}

static oph_code read_symbols(source *file, symbol_table *table) {
    if (has_magic(file, FST_MAGIC)) {
        return FAIL(file->call, OPH_BAD_FILE, "%s is an FST; expected a symbol table", file->path);
    }
    if (file->window.bytes > 1 && has_magic(file, SYMBOLS_MAGIC)) { /* its first byte is "t" */
        TRY(source_make_seekable(file));
        return header_read_symbols(file, table);
    }
    line_reader lines;
    oph_code code = lines_open(file, "a symbol table", &lines);
    if (code == OPH_OK) code = text_read_symbols(&lines, table);
    lines_close(&lines);
    return code;
}

static oph_code load_symbols(oph_call *call, const char *path, symbol_table *table) {
    if (!*path) return OPH_OK;
    source file;
    oph_code code = source_open(call, path, &file);
    if (code == OPH_OK) code = read_symbols(&file, table);
    source_close(&file);
    return code;
}

/* AT&T's format starts with two numbers, unless "ssymbols" names the states. */
static bool is_lexicon(const line_reader *lines, const load_options *options) {
    if (options->is_lexicon) return true;
    if (*options->state_symbols || options->is_acceptor || lines->field_count < 2) return false;
    return field_whole_number(lines->fields[0]) < 0 ||
           (*options->input_symbols && isnan(lines_real_number(lines, 1)));
}

static oph_code read_lines(line_reader *lines, const load_options *options, fst_builder *builder) {
    if (lines_start_with(lines, ARPA_FIRST_LINE)) return arpa_read(lines, builder);
    if (is_lexicon(lines, options)) return lexicon_read(lines, builder);
    symbol_table state_symbols = {0};
    oph_code code = load_symbols(builder->call, options->state_symbols, &state_symbols);
    if (code == OPH_OK) code = text_read(lines, options, &state_symbols, builder);
    symbols_clear(builder->call, &state_symbols);
    return code;
}

static oph_code read_fst(source *file, const load_options *options, fst_builder *builder) {
    for (size_t i = 0; i < sizeof other_kinds / sizeof other_kinds[0]; i++) {
        if (!starts_with_magic(file->window.items, file->window.bytes, other_kinds[i].start))
            continue;
        return FAIL(file->call, OPH_UNSUPPORTED, "%s %s", file->path, other_kinds[i].advice);
    }
    TRY(load_symbols(file->call, options->input_symbols, &builder->machine->input_symbols));
    TRY(load_symbols(file->call, options->output_symbols, &builder->machine->output_symbols));
    if (is_archive(file)) {
        TRY(source_make_seekable(file));
        TRY(far_find(file, options->key));
        return binary_read(file, builder);
    }
    if (*options->key && file->window.bytes) {
        return FAIL(file->call, OPH_INVALID_ARGUMENT,
                    "%s is not an archive of FSTs, so leave \"key\" out", file->path);
    }
    if (has_magic(file, FST_MAGIC)) {
        TRY(source_make_seekable(file));
        return binary_read(file, builder);
    }
    line_reader lines;
    oph_code code = lines_open(file, "an FST", &lines);
    if (code == OPH_OK) code = read_lines(&lines, options, builder);
    lines_close(&lines);
    return code;
}

oph_code fst_load(oph_call *call, const load_options *options, fst **out_machine) {
    *out_machine = NULL;
    if (!*options->path) {
        return FAIL(call, OPH_INVALID_ARGUMENT, "\"filename\" is empty; it must name an FST file");
    }
    fst_builder builder;
    TRY(builder_create(call, options->path, &builder));
    source file;
    oph_code code = source_open(call, options->path, &file);
    if (code == OPH_OK) code = read_fst(&file, options, &builder);
    source_close(&file);
    if (code == OPH_OK) {
        *out_machine = builder.machine;
        builder.machine = NULL;
    }
    builder_destroy(&builder);
    return code;
}
