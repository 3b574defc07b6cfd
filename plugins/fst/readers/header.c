/* The start of OpenFst's binary files. Numbers are little-endian, and a string is an int32 length
 * and that many bytes.
 *
 * header:  int32 magic, string type, string arc type, int32 version, int32 flags,
 *          uint64 properties, int64 start, int64 states, int64 arcs
 * symbols: int32 magic, string name, int64 next free key, int64 count, count * (string, int64 key)
 */
#include "header.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum { HAS_INPUT_SYMBOLS = 1, HAS_OUTPUT_SYMBOLS = 2, IS_ALIGNED = 4 };
enum { NAME_BYTES = 128 };

/* Of a type with two versions, the older is always aligned. */
static const struct version_range {
    int32_t oldest, newest;
} versions[] = {
    [STORAGE_VECTOR] = {2, 2}, [STORAGE_CONST] = {1, 2}, [STORAGE_COMPACT] = {1, 2},
    [STORAGE_STRING] = {1, 2}, [STORAGE_NGRAM] = {4, 4}, [STORAGE_LOOKAHEAD] = {1, 1},
};

/* A type's name is its family, the bits of its indices unless they are 32, and its suffix. Only a
 * vector file is written field by field; the others hold C++ structs, padding and all. */
static const struct fst_type {
    const char *family;
    const char *suffix;
    fst_storage storage;
    arc_format float_arc;
    arc_format double_arc;
} fst_types[] = {
    {"vector", "", STORAGE_VECTOR, {16, 4, 8, 12}, {20, 4, 8, 16}},
    {"const", "", STORAGE_CONST, {16, 4, 8, 12}, {24, 4, 8, 16}},
    {"compact", "_acceptor", STORAGE_COMPACT, {12, 0, 4, 8}, {24, 0, 8, 16}},
    {"compact", "_unweighted", STORAGE_COMPACT, {12, 4, -1, 8}, {12, 4, -1, 8}},
    {"compact", "_unweighted_acceptor", STORAGE_COMPACT, {8, 0, -1, 4}, {8, 0, -1, 4}},
    {"compact", "_string", STORAGE_STRING, {4, 0, -1, -1}, {4, 0, -1, -1}},
    {"compact", "_weighted_string", STORAGE_STRING, {8, 0, 4, -1}, {16, 0, 8, -1}},
    {"ngram", "", STORAGE_NGRAM, {0}, {0}},
    {"arc", "_lookahead", STORAGE_LOOKAHEAD, {0}, {0}},
    {"ilabel", "_lookahead", STORAGE_LOOKAHEAD, {0}, {0}},
    {"olabel", "_lookahead", STORAGE_LOOKAHEAD, {0}, {0}},
};

typedef struct named_size {
    const char *name;
    int bytes;
} named_size;

static const named_size index_sizes[] = {{"", 4}, {"8", 1}, {"16", 2}, {"64", 8}};
static const named_size arc_types[] = {{"standard", 4}, {"log", 4}, {"log64", 8}};

/* Reads the name of a type, in a form that is safe to print. */
static oph_code read_name(source *file, char name[NAME_BYTES]) {
    uint32_t length = 0;
    TRY(source_read(file, &length, sizeof length, "the header"));
    if (length >= NAME_BYTES) {
        return FAIL(file->call, OPH_BAD_FILE,
                    "%s is damaged: its header has a type name of %" PRIu32 " bytes", file->path,
                    length);
    }
    TRY(source_read(file, name, length, "the header"));
    for (uint32_t i = 0; i < length; i++) {
        if (name[i] < ' ' || name[i] > '~') name[i] = '?';
    }
    name[length] = '\0';
    return OPH_OK;
}

static oph_code set_arc_type(const source *file, const char *name, fst_header *header) {
    for (size_t i = 0; i < COUNT_OF(arc_types); i++) {
        if (strcmp(name, arc_types[i].name) != 0) continue;
        header->weight_bytes = arc_types[i].bytes;
        return OPH_OK;
    }
    return FAIL(file->call, OPH_UNSUPPORTED,
                "%s has \"%s\" arcs, but only standard, log and log64 arcs are read; have the "
                "program that made it write AT&T text, with one number for each weight",
                file->path, name);
}

static oph_code set_type(const source *file, const char *name, fst_header *header) {
    for (const struct fst_type *type = fst_types; type < fst_types + COUNT_OF(fst_types); type++) {
        bool has_indices = type->storage >= STORAGE_CONST && type->storage <= STORAGE_STRING;
        size_t sizes = has_indices ? COUNT_OF(index_sizes) : 1;
        for (size_t i = 0; i < sizes; i++) {
            char known[NAME_BYTES];
            (void)snprintf(known, sizeof known, "%s%s%s", type->family, index_sizes[i].name,
                           type->suffix);
            if (strcmp(name, known) != 0) continue;
            header->storage = type->storage;
            header->arc = header->weight_bytes == 4 ? type->float_arc : type->double_arc;
            header->index_bytes = index_sizes[i].bytes;
            return OPH_OK;
        }
    }
    return FAIL(file->call, OPH_UNSUPPORTED,
                "%s is an FST of type \"%s\", but only vector, const, compact, ngram and lookahead "
                "types are read; run: fstconvert --fst_type=const IN.fst OUT.fst",
                file->path, name);
}

oph_code header_read(source *file, fst_header *out_header) {
    char type[NAME_BYTES], arc_type[NAME_BYTES];
    struct {
        int32_t version, flags;
        uint64_t properties;
        int64_t start, state_count, arc_count; /* a vector file's count of arcs is left at zero */
    } fields = {0};
    uint32_t magic = 0;
    TRY(source_read(file, &magic, sizeof magic, "the header"));
    if (magic != FST_MAGIC) {
        return FAIL(file->call, OPH_BAD_FILE, "%s is damaged: an FST inside it has no header",
                    file->path);
    }
    TRY(read_name(file, type));
    TRY(read_name(file, arc_type));
    TRY(source_read(file, &fields, sizeof fields, "the header"));
    TRY(set_arc_type(file, arc_type, out_header));
    TRY(set_type(file, type, out_header));
    struct version_range known = versions[out_header->storage];
    if (fields.version < known.oldest || fields.version > known.newest) {
        return FAIL(file->call, OPH_UNSUPPORTED,
                    "%s has version %d of the %s format, which is not read; write it as text with "
                    "the \"fstprint --numeric\" of the OpenFst that made it",
                    file->path, fields.version, type);
    }
    if (fields.state_count < (out_header->storage == STORAGE_VECTOR ? -1 : 0)) {
        return FAIL(file->call, OPH_BAD_FILE, "%s is damaged: its header says %" PRId64 " states",
                    file->path, fields.state_count);
    }
    out_header->is_aligned = fields.version < known.newest || fields.flags & IS_ALIGNED;
    out_header->has_input_symbols = fields.flags & HAS_INPUT_SYMBOLS;
    out_header->has_output_symbols = fields.flags & HAS_OUTPUT_SYMBOLS;
    out_header->start = fields.start;
    out_header->state_count = fields.state_count;
    return OPH_OK;
}

static oph_code read_symbol(source *file, symbol_table *table) {
    uint32_t length = 0;
    int64_t key = 0;
    const char *record = NULL;
    TRY(source_read(file, &length, sizeof length, "a symbol table"));
    TRY(source_expect(file, length + sizeof key, 1, "a symbol table"));
    if (length + sizeof key > SOURCE_WINDOW_BYTES) {
        return FAIL(file->call, OPH_LIMIT_EXCEEDED,
                    "%s has a symbol of %" PRIu32 " bytes; the limit is %zu", file->path, length,
                    SOURCE_WINDOW_BYTES - sizeof key);
    }
    TRY(source_take(file, length + sizeof key, "a symbol table", &record));
    memcpy(&key, record + length, sizeof key);
    if (key != (int32_t)key || key == -1) return OPH_OK; /* no arc can have it as a label */
    return symbols_add(file->call, table, (oph_string){record, length}, (int32_t)key);
}

oph_code header_read_symbols(source *file, symbol_table *table) {
    struct {
        uint32_t magic, name_bytes;
    } opening = {0};
    uint64_t count = 0;
    TRY(source_read(file, &opening, sizeof opening, "a symbol table"));
    if (opening.magic != SYMBOLS_MAGIC) {
        return FAIL(file->call, OPH_BAD_FILE,
                    "%s is damaged: its header promises a symbol table, but none follows",
                    file->path);
    }
    TRY(source_skip(file, opening.name_bytes + sizeof(int64_t), 1, "a symbol table"));
    TRY(source_read(file, &count, sizeof count, "a symbol table"));
    table->is_present = true;
    for (uint64_t i = 0; i < count; i++) TRY(read_symbol(file, table));
    return OPH_OK;
}
