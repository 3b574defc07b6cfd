/* AT&T's text format and its symbol files, read as fstcompile reads them.
 *
 * arc:    source destination input output [weight]     (an acceptor has no output)
 * final:  state [weight]
 * symbol: name label
 *
 * The first state that is named is the start. */
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>

#include "lines.h"
#include "readers.h"

/* With keep_state_numbering, every number up to the largest is a state. This many more states than
 * the file has bytes are allowed, so that a short file cannot claim gigabytes. */
enum { SPARE_STATES = 1 << 20 };
/* The work of parsing one line, for a poller. */
enum { LINE_WORK = 256 };

/* A line of the file. For a final weight, the arc's next state is FST_NO_STATE. */
typedef struct entry {
    int32_t state;
    fst_arc arc;
} entry;

typedef struct parser {
    oph_call *call;
    const load_options *options;
    const fst *machine;
    const symbol_table *state_symbols;
    locale_t locale; /* the embedder's may have a decimal comma */
    line_reader lines;
    map numbering;
    int64_t state_count;
    list entries;
} parser;

/* A whole number from 0 to INT32_MAX, or else -1. */
static int32_t parse_number(oph_string field) {
    int64_t number = 0;
    for (int64_t i = field.length > 1 && field.data[0] == '+'; i < field.length; i++) {
        if (field.data[i] < '0' || field.data[i] > '9') return -1;
        number = number * 10 + (field.data[i] - '0');
        if (number > INT32_MAX) return -1;
    }
    return (int32_t)number;
}

/* A label or a state: a name in `table` if there is one, which `attribute` gave, or a number. */
static oph_code parse_name(const parser *input, int column, const symbol_table *table,
                           const char *what, const char *attribute, int32_t *out_number) {
    oph_string field = input->lines.fields[column];
    *out_number = table->is_present ? symbols_label(table, field) : parse_number(field);
    if (*out_number >= 0) return OPH_OK;
    if (table->is_present) {
        return FAIL_LINE(&input->lines, "the %s \"%.*s\" is not in the symbol file \"%s\"", what,
                         QUOTED(field), attribute);
    }
    return FAIL_LINE(&input->lines,
                     "the %s \"%.*s\" is not a whole number from 0 to %d; if it is a symbol, give "
                     "its file as \"%s\"",
                     what, QUOTED(field), INT32_MAX, attribute);
}

static oph_code parse_state(parser *input, int column, int32_t *out_state) {
    int32_t number;
    TRY(parse_name(input, column, input->state_symbols, "state", "ssymbols", &number));
    if (input->options->keeps_state_numbering) {
        if ((uint64_t)number >= input->lines.file->size + SPARE_STATES) {
            return FAIL_LINE(&input->lines,
                             "state %d is too large for a file of this size; renumber the states "
                             "with keep_state_numbering=0",
                             number);
        }
        *out_state = number;
    } else if ((*out_state = map_find(&input->numbering, number)) < 0) {
        *out_state = (int32_t)input->state_count;
        TRY(map_add(input->call, &input->numbering, number, *out_state));
    }
    if (*out_state >= input->state_count) input->state_count = (int64_t)*out_state + 1;
    return OPH_OK;
}

/* A weight that is left out is zero. */
static oph_code parse_weight(const parser *input, int column, float *out_weight) {
    *out_weight = 0;
    if (column >= input->lines.field_count) return OPH_OK;
    oph_string field = input->lines.fields[column];
    char *end;
    *out_weight = (float)strtod_l(field.data, &end, input->locale);
    if (end == field.data + field.length && !isnan(*out_weight)) return OPH_OK;
    return FAIL_LINE(&input->lines, "the weight \"%.*s\" is not a number such as 0.5 or Infinity",
                     QUOTED(field));
}

static oph_code parse_arc(parser *input, fst_arc *arc) {
    TRY(parse_state(input, 1, &arc->next_state));
    TRY(parse_name(input, 2, &input->machine->input_symbols, "input label", "isymbols",
                   &arc->label));
    if (input->options->is_acceptor) {
        arc->output_label = arc->label;
        return parse_weight(input, 3, &arc->weight);
    }
    TRY(parse_name(input, 3, &input->machine->output_symbols, "output label", "osymbols",
                   &arc->output_label));
    return parse_weight(input, 4, &arc->weight);
}

static oph_code parse_line(parser *input) {
    int64_t fields = input->lines.field_count;
    bool is_acceptor = input->options->is_acceptor;
    int shortest_arc = is_acceptor ? 3 : 4;
    if (fields > 2 && fields != shortest_arc && fields != shortest_arc + 1) {
        const char *advice = fields == 3   ? "; if this is an acceptor, set acceptor=1"
                             : fields == 5 ? "; if this is a transducer, set acceptor=0"
                                           : "";
        return FAIL_LINE(&input->lines,
                         "expected \"source destination %s [weight]\" or \"state [weight]\", but "
                         "found %" PRId64 " fields%s",
                         is_acceptor ? "label" : "input output", fields, advice);
    }
    entry line = {.arc.next_state = FST_NO_STATE};
    TRY(parse_state(input, 0, &line.state));
    TRY(fields > 2 ? parse_arc(input, &line.arc) : parse_weight(input, 1, &line.arc.weight));
    return list_append(input->call, &input->entries, &line, sizeof line);
}

/* Lines come in any order. `links` gets, for each line, the one before it with an arc of the same
 * state, and then for each state its last such line. */
static oph_code build(const parser *input, uint64_t *links, fst_builder *builder) {
    const entry *entries = input->entries.items;
    uint64_t entry_count = input->entries.bytes / sizeof(entry);
    uint64_t *last = links + entry_count;
    TRY(builder_start(builder, input->state_count, entries[0].state));
    for (uint64_t i = 0; i < entry_count; i++) {
        int32_t state = entries[i].state;
        if (entries[i].arc.next_state == FST_NO_STATE) {
            builder->machine->final_weights[state] = entries[i].arc.weight;
        } else {
            links[i] = builder->arc_counts[state]++ ? last[state] : 0;
            last[state] = i;
        }
    }
    TRY(builder_lay_out(builder));
    for (int32_t state = 0; state < input->state_count; state++) {
        for (uint32_t left = builder->arc_counts[state]; left; left--) {
            builder->arcs[left - 1] = entries[last[state]].arc;
            last[state] = links[last[state]];
        }
        TRY(builder_add_state(builder, state, builder->arc_counts[state]));
    }
    return OPH_OK;
}

static oph_code parse_file(source *file, parser *input, fst_builder *builder) {
    TRY(lines_open(file, "an FST", &input->lines));
    poller poll = {.call = input->call};
    while (lines_next(&input->lines)) {
        TRY(poll_after(&poll, LINE_WORK));
        TRY(parse_line(input));
    }
    if (!input->entries.bytes) {
        return FAIL(input->call, OPH_BAD_FILE, "%s is empty; expected an FST", file->path);
    }
    uint64_t link_count = input->entries.bytes / sizeof(entry) + input->state_count;
    uint64_t *links = array_create(input->call, link_count, sizeof(uint64_t));
    oph_code code = links ? build(input, links, builder) : OPH_OUT_OF_MEMORY;
    oph_free(input->call, links);
    return code;
}

oph_code text_read(source *file, const load_options *options, const symbol_table *state_symbols,
                   fst_builder *builder) {
    parser input = {file->call, options, builder->machine, state_symbols,
                    .locale = newlocale(LC_ALL_MASK, "C", (locale_t)0)};
    if (!input.locale) return FAIL(file->call, OPH_OUT_OF_MEMORY, "cannot create the C locale");
    oph_code code = parse_file(file, &input, builder);
    freelocale(input.locale);
    oph_free(file->call, input.lines.text);
    oph_free(file->call, input.numbering.slots);
    oph_free(file->call, input.entries.items);
    return code;
}

static oph_code parse_symbols(source *file, line_reader *lines, symbol_table *table) {
    TRY(lines_open(file, "a symbol table", lines));
    poller poll = {.call = file->call};
    while (lines_next(lines)) {
        TRY(poll_after(&poll, LINE_WORK));
        if (lines->field_count != 2) {
            return FAIL_LINE(lines, "expected \"symbol label\", but found %" PRId64 " field%s",
                             lines->field_count, lines->field_count == 1 ? "" : "s");
        }
        int32_t label = parse_number(lines->fields[1]);
        if (label < 0) {
            return FAIL_LINE(lines, "the label \"%.*s\" is not a whole number from 0 to %d",
                             QUOTED(lines->fields[1]), INT32_MAX);
        }
        TRY(symbols_add(file->call, table, lines->fields[0], label));
        table->is_present = true;
    }
    if (table->is_present) return OPH_OK;
    return FAIL(file->call, OPH_BAD_FILE, "%s is empty; expected a symbol table", file->path);
}

oph_code text_read_symbols(source *file, symbol_table *table) {
    line_reader lines = {0};
    oph_code code = parse_symbols(file, &lines, table);
    oph_free(file->call, lines.text);
    return code;
}
