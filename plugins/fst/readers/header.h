/* The start of OpenFst's binary files: the header, the types that it names, and symbol tables. */
#ifndef FST_HEADER_H
#define FST_HEADER_H

#include "source.h"
#include "symbols.h"

enum { FST_MAGIC = 0x7eb2fdd6, SYMBOLS_MAGIC = 0x7eb2fb74 };

typedef enum fst_storage {
    STORAGE_VECTOR,
    STORAGE_CONST,
    STORAGE_COMPACT,
    STORAGE_STRING /* a compact type with exactly one record for each state */
} fst_storage;

/* Where each field lies in the record of an arc. The input label is always first. */
typedef struct arc_format {
    int bytes;
    int output_label;
    int weight;     /* -1: always zero */
    int next_state; /* -1: always the following state */
} arc_format;

typedef struct fst_header {
    fst_storage storage;
    arc_format arc;
    int weight_bytes;
    int index_bytes; /* of the offsets and counts in const and compact files */
    bool is_aligned; /* each array starts at a multiple of 16 bytes */
    bool has_input_symbols;
    bool has_output_symbols;
    int64_t start;
    int64_t state_count; /* -1 in a vector file whose writer could not count them */
} fst_header;

/* Both start at the magic number. */
oph_code header_read(source *file, fst_header *out_header);
oph_code header_read_symbols(source *file, symbol_table *table);

#endif
