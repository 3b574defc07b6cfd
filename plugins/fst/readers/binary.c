/* The states and arcs of OpenFst's binary files, which follow the header and the symbol tables.
 *
 * vector:  for each state, its final weight, an int64 count and that many arcs
 * const:   an array of states {final weight, first arc, arcs, input epsilons, output epsilons},
 *          then an array of arcs
 * compact: the offset of each state's records and of their end, then the records. A state is final
 *          if its first record has the label -1. String types have no offsets.
 * lookahead: a magic number, a whole const FST, and its add-on
 *
 * Each reader first finds how many arcs every state has, and then streams the arcs. */
#include <string.h>

#include "header.h"
#include "readers.h"

enum { FILE_ALIGNMENT = 16, ADD_ON_MAGIC = 446681434 };

typedef struct reader {
    source *file;
    fst_builder *builder;
    fst_header header;
} reader;

static uint64_t decode_index(const char *data, int bytes) {
    uint64_t index = 0;
    memcpy(&index, data, bytes);
    return index;
}

static int32_t decode_int32(const char *data) {
    return (int32_t)decode_index(data, sizeof(int32_t));
}

static oph_code skip_padding(const reader *input) {
    if (!input->header.is_aligned) return OPH_OK;
    uint64_t position = input->file->position;
    return source_skip(input->file, round_up(position, FILE_ALIGNMENT) - position, 1, "padding");
}

static oph_code fail_offsets(const reader *input, int64_t state) {
    return FAIL(input->file->call, OPH_BAD_FILE,
                "%s is damaged: the arcs of state %d do not follow those of the state before it",
                input->file->path, (int32_t)state);
}

/* Reads `count` records of `state` into `arcs`. */
static oph_code read_arcs(const reader *input, int32_t state, uint32_t count, fst_arc *arcs) {
    const arc_format format = input->header.arc;
    const int weight_bytes = input->header.weight_bytes;
    const uint32_t most = SOURCE_WINDOW_BYTES / 32;
    while (count) {
        uint32_t taken = count < most ? count : most;
        const char *record = NULL;
        TRY(source_take(input->file, (uint64_t)taken * format.bytes, "the arcs", &record));
        for (uint32_t i = 0; i < taken; i++, record += format.bytes) {
            *arcs++ = (fst_arc){
                decode_int32(record),
                decode_int32(record + format.output_label),
                format.weight < 0 ? 0 : decode_weight(record + format.weight, weight_bytes),
                format.next_state < 0 ? state + 1 : decode_int32(record + format.next_state),
            };
        }
        count -= taken;
    }
    return OPH_OK;
}

/* ---- vector ---- */

static oph_code skip_vector_state(const reader *input, float *out_final, uint32_t *out_count) {
    int weight_bytes = input->header.weight_bytes;
    const char *record = NULL;
    TRY(source_take(input->file, weight_bytes + sizeof(int64_t), "the states", &record));
    uint64_t count = decode_index(record + weight_bytes, sizeof(int64_t));
    *out_final = decode_weight(record, weight_bytes);
    *out_count = saturate(count);
    return source_skip(input->file, count, input->header.arc.bytes, "the arcs");
}

static oph_code count_vector(reader *input) {
    source *file = input->file;
    fst_header *header = &input->header;
    fst_builder *builder = input->builder;
    uint64_t body = file->position;
    if (header->state_count < 0) {
        float final_weight;
        uint32_t count;
        for (header->state_count = 0; file->position < file->size; header->state_count++) {
            TRY(skip_vector_state(input, &final_weight, &count));
        }
        file->position = body;
    }
    TRY(source_expect(file, header->state_count, header->weight_bytes + sizeof(int64_t),
                      "the states"));
    TRY(builder_start(builder, header->state_count, header->start));
    for (int64_t state = 0; state < header->state_count; state++) {
        TRY(skip_vector_state(input, &builder->machine->final_weights[state],
                              &builder->arc_counts[state]));
    }
    file->position = body;
    return OPH_OK;
}

/* ---- const ---- */

static oph_code count_const(reader *input) {
    const fst_header *header = &input->header;
    fst_builder *builder = input->builder;
    int index_bytes = header->index_bytes;
    uint64_t indices = round_up(header->weight_bytes, index_bytes);
    uint64_t record_bytes = round_up(indices + 4 * index_bytes, header->weight_bytes);
    TRY(skip_padding(input));
    TRY(source_expect(input->file, header->state_count, record_bytes, "the states"));
    TRY(builder_start(builder, header->state_count, header->start));
    uint64_t total = 0;
    for (int64_t state = 0; state < header->state_count; state++) {
        const char *record = NULL;
        TRY(source_take(input->file, record_bytes, "the states", &record));
        uint32_t count = saturate(decode_index(record + indices + index_bytes, index_bytes));
        if (count && decode_index(record + indices, index_bytes) != total) {
            return fail_offsets(input, state);
        }
        builder->machine->final_weights[state] = decode_weight(record, header->weight_bytes);
        builder->arc_counts[state] = count;
        total += count;
    }
    TRY(skip_padding(input));
    return source_expect(input->file, total, header->arc.bytes, "the arcs");
}

/* ---- compact ---- */

static oph_code count_compact(reader *input) {
    const fst_header *header = &input->header;
    TRY(skip_padding(input));
    TRY(source_expect(input->file, (uint64_t)header->state_count + 1, header->index_bytes,
                      "the states"));
    TRY(builder_start(input->builder, header->state_count, header->start));
    uint64_t total = 0;
    for (int64_t state = 0; state <= header->state_count; state++) {
        uint64_t offset = 0;
        TRY(source_read(input->file, &offset, header->index_bytes, "the states"));
        if (state ? offset < total : offset != 0) return fail_offsets(input, state);
        if (state) input->builder->arc_counts[state - 1] = saturate(offset - total);
        total = offset;
    }
    TRY(skip_padding(input));
    return source_expect(input->file, total, header->arc.bytes, "the arcs");
}

static oph_code count_string(reader *input) {
    const fst_header *header = &input->header;
    TRY(skip_padding(input));
    TRY(source_expect(input->file, header->state_count, header->arc.bytes, "the arcs"));
    TRY(builder_start(input->builder, header->state_count, header->start));
    for (int64_t state = 0; state < header->state_count; state++) {
        input->builder->arc_counts[state] = 1;
    }
    return OPH_OK;
}

/* ---- lookahead ---- */

static oph_code read_flag(source *file, bool *out_flag) {
    uint8_t flag = 0;
    TRY(source_read(file, &flag, sizeof flag, "the lookahead data"));
    *out_flag = flag;
    return OPH_OK;
}

/* An int64 count, that many pairs of int32, and `trailing` further bytes. */
static oph_code skip_pairs(source *file, uint64_t trailing) {
    uint64_t count = 0;
    TRY(source_read(file, &count, sizeof count, "the lookahead data"));
    TRY(source_skip(file, count, 2 * sizeof(int32_t), "the lookahead data"));
    return source_skip(file, trailing, 1, "the lookahead data");
}

/* Two flags, the old labels' new numbers if the second is set, an int32 label, and for each state
 * the intervals of labels that it can reach and their int32 size. */
static oph_code skip_reachable_labels(source *file) {
    bool is_input, has_old_labels;
    TRY(read_flag(file, &is_input));
    TRY(read_flag(file, &has_old_labels));
    if (has_old_labels) TRY(skip_pairs(file, 0));
    uint64_t count = 0;
    TRY(source_skip(file, 1, sizeof(int32_t), "the lookahead data"));
    TRY(source_read(file, &count, sizeof count, "the lookahead data"));
    for (; count; count--) TRY(skip_pairs(file, sizeof(int32_t)));
    return OPH_OK;
}

/* A flag, and if it is set, for each side a flag and perhaps its labels. */
static oph_code skip_add_on(source *file) {
    bool is_present;
    TRY(read_flag(file, &is_present));
    for (int side = 0; side < 2 && is_present; side++) {
        bool has_labels;
        TRY(read_flag(file, &has_labels));
        if (has_labels) TRY(skip_reachable_labels(file));
    }
    return OPH_OK;
}

/* ---- All types ---- */

static oph_code read_state(const reader *input, int32_t state) {
    fst_builder *builder = input->builder;
    fst_storage storage = input->header.storage;
    uint32_t count = builder->arc_counts[state];
    if (storage == STORAGE_VECTOR) {
        TRY(source_skip(input->file, 1, input->header.weight_bytes + sizeof(int64_t),
                        "the states"));
    }
    TRY(read_arcs(input, state, count, builder->arcs));
    bool is_compact = storage == STORAGE_COMPACT || storage == STORAGE_STRING;
    if (is_compact && count && builder->arcs[0].label == FST_NO_LABEL) {
        builder->machine->final_weights[state] = builder->arcs[0].weight;
        memmove(builder->arcs, builder->arcs + 1, --count * sizeof(fst_arc));
    }
    return builder_add_state(builder, state, count);
}

static oph_code read_embedded_symbols(source *file, symbol_table *table) {
    if (!table->is_present) return header_read_symbols(file, table);
    symbol_table replaced = {0};
    oph_code code = header_read_symbols(file, &replaced);
    symbols_clear(file->call, &replaced);
    return code;
}

static oph_code read_opening(reader *input) {
    fst *machine = input->builder->machine;
    const fst_header *header = &input->header;
    TRY(header_read(input->file, &input->header));
    if (header->has_input_symbols) TRY(read_embedded_symbols(input->file, &machine->input_symbols));
    if (!header->has_output_symbols) return OPH_OK;
    return read_embedded_symbols(input->file, &machine->output_symbols);
}

static oph_code read_body(reader *input) {
    static oph_code (*const count_arcs[])(reader *) = {
        [STORAGE_VECTOR] = count_vector,
        [STORAGE_CONST] = count_const,
        [STORAGE_COMPACT] = count_compact,
        [STORAGE_STRING] = count_string,
    };
    fst_builder *builder = input->builder;
    if (input->header.storage == STORAGE_NGRAM)
        return ngram_read(input->file, &input->header, builder);
    TRY(count_arcs[input->header.storage](input));
    TRY(builder_lay_out(builder, LAYOUT_FAST));
    for (int32_t state = 0; state < builder->machine->table.state_count; state++) {
        TRY(read_state(input, state));
    }
    return OPH_OK;
}

oph_code binary_read(source *file, fst_builder *builder) {
    reader input = {.file = file, .builder = builder};
    TRY(read_opening(&input));
    if (input.header.storage != STORAGE_LOOKAHEAD) return read_body(&input);
    uint32_t magic = 0;
    TRY(source_read(file, &magic, sizeof magic, "the header"));
    if (magic == ADD_ON_MAGIC) TRY(read_opening(&input));
    if (input.header.storage == STORAGE_LOOKAHEAD) {
        return FAIL(file->call, OPH_BAD_FILE,
                    "%s is damaged: its type is a lookahead one, but no plain FST is inside it",
                    file->path);
    }
    TRY(read_body(&input));
    return skip_add_on(file);
}
