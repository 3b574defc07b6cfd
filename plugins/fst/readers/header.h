/* The start of OpenFst's binary files: the header, the types that it names, and symbol tables. */
#ifndef FST_HEADER_H
#define FST_HEADER_H

#include "builder.h"
#include "source.h"

enum { FST_MAGIC = 0x7eb2fdd6, SYMBOLS_MAGIC = 0x7eb2fb74 };

typedef enum fst_storage {
    STORAGE_VECTOR,
    STORAGE_CONST,
    STORAGE_COMPACT,
    STORAGE_STRING, /* a compact type with exactly one record for each state */
    STORAGE_NGRAM,
    STORAGE_LOOKAHEAD /* another FST, and then data that only composition needs */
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

static inline uint64_t round_up(uint64_t number, uint64_t step) {
    return (number + step - 1) / step * step;
}

static inline float decode_weight(const char *data, int bytes) {
    float narrow;
    double wide;
    if (bytes == sizeof narrow) {
        memcpy(&narrow, data, sizeof narrow);
        return narrow;
    }
    memcpy(&wide, data, sizeof wide);
    return (float)wide;
}

/* A count that does not fit is above the builder's limit either way. */
static inline uint32_t saturate(uint64_t count) {
    return count < UINT32_MAX ? (uint32_t)count : UINT32_MAX;
}

/* Reads what follows the header and the symbol tables of an ngram file. */
oph_code ngram_read(source *file, const fst_header *header, fst_builder *builder);

#endif
