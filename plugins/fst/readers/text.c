/* AT&T's text format and its symbol files, read as fstcompile reads them.
 *
 * arc:    source destination input output [weight]     (an acceptor has no output)
 * final:  state [weight]
 * symbol: name label, or in a list of tokens just the name, whose label is then its line's number
 *
 * The first state that is named is the start. */
#include <inttypes.h>
#include <math.h>

#include "arc_list.h"
#include "readers.h"

/* With keep_state_numbering, every number up to the largest is a state. This many more states than
 * the file has bytes are allowed, so that a short file cannot claim gigabytes. */
enum { SPARE_STATES = 1 << 20 };

typedef struct parser {
    oph_call *call;
    const load_options *options;
    const fst *machine;
    const symbol_table *state_symbols;
    line_reader *lines;
    map numbering;
    int64_t state_count;
    list entries;
} parser;

/* A label or a state: a name in `table` if there is one, which `attribute` gave, or a number. */
static oph_code parse_name(const parser *input, int column, const symbol_table *table,
                           const char *what, const char *attribute, int32_t *out_number) {
    oph_string field = input->lines->fields[column];
    *out_number = table->is_present ? symbols_label(table, field) : field_whole_number(field);
    if (*out_number >= 0) return OPH_OK;
    if (table->is_present) {
        return FAIL_LINE(input->lines, "the %s \"%.*s\" is not in the symbol file \"%s\"", what,
                         QUOTED(field), attribute);
    }
    return FAIL_LINE(input->lines,
                     "the %s \"%.*s\" is not a whole number from 0 to %d; if it is a symbol, give "
                     "its file as \"%s\"",
                     what, QUOTED(field), INT32_MAX, attribute);
}

static oph_code parse_state(parser *input, int column, int32_t *out_state) {
    int32_t number;
    TRY(parse_name(input, column, input->state_symbols, "state", "ssymbols", &number));
    if (input->options->keeps_state_numbering) {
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
    if (column >= input->lines->field_count) return OPH_OK;
    *out_weight = (float)lines_real_number(input->lines, column);
    if (!isnan(*out_weight)) return OPH_OK;
    return FAIL_LINE(input->lines, "the weight \"%.*s\" is not a number such as 0.5 or Infinity",
                     QUOTED(input->lines->fields[column]));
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
    int64_t fields = input->lines->field_count;
    bool is_acceptor = input->options->is_acceptor;
    int shortest_arc = is_acceptor ? 3 : 4;
    if (fields > 2 && fields != shortest_arc && fields != shortest_arc + 1) {
        const char *advice = fields == 3   ? "; if this is an acceptor, set acceptor=1"
                             : fields == 5 ? "; if this is a transducer, set acceptor=0"
                                           : "";
        return FAIL_LINE(input->lines,
                         "expected \"source destination %s [weight]\" or \"state [weight]\", but "
                         "found %" PRId64 " fields%s%s",
                         is_acceptor ? "label" : "input output", fields, advice,
                         input->machine->input_symbols.is_present
                             ? "; if this is a lexicon, set lexicon=1"
                             : "");
    }
    listed_arc line = {.arc.next_state = FST_NO_STATE};
    TRY(parse_state(input, 0, &line.state));
    TRY(fields > 2 ? parse_arc(input, &line.arc) : parse_weight(input, 1, &line.arc.weight));
    return list_append(input->call, &input->entries, &line, sizeof line);
}

static oph_code parse_file(parser *input, fst_builder *builder) {
    while (input->lines->field_count) {
        TRY(parse_line(input));
        TRY(lines_next(input->lines));
    }
    if ((uint64_t)input->state_count > input->lines->file->position + SPARE_STATES) {
        return FAIL(input->call, OPH_BAD_FILE,
                    "%s: state %" PRId64 " is too large for a file of this size; renumber the "
                    "states with keep_state_numbering=0",
                    builder->path, input->state_count - 1);
    }
    return arc_list_build(&input->entries, input->state_count, builder);
}

oph_code text_read(line_reader *lines, const load_options *options,
                   const symbol_table *state_symbols, fst_builder *builder) {
    parser input = {builder->call, options, builder->machine, state_symbols, .lines = lines};
    oph_code code = parse_file(&input, builder);
    oph_free(input.call, input.numbering.slots);
    oph_free(input.call, input.entries.items);
    return code;
}

static oph_code parse_symbol(const line_reader *lines, bool has_labels, symbol_table *table) {
    if (lines->field_count != 1 + has_labels) {
        return FAIL_LINE(lines, "expected %s, but found %" PRId64 " field%s",
                         has_labels ? "\"symbol label\"" : "one symbol, as on the first line",
                         lines->field_count, lines->field_count == 1 ? "" : "s");
    }
    int64_t label = has_labels ? field_whole_number(lines->fields[1]) : lines->number;
    if (label < 0 || label > INT32_MAX) {
        return FAIL_LINE(lines, "the label \"%.*s\" is not a whole number from 0 to %d",
                         QUOTED(lines->fields[has_labels]), INT32_MAX);
    }
    return symbols_add(lines->file->call, table, lines->fields[0], (int32_t)label);
}

oph_code text_read_symbols(line_reader *lines, symbol_table *table) {
    for (bool has_labels = lines->field_count > 1; lines->field_count;) {
        TRY(parse_symbol(lines, has_labels, table));
        TRY(lines_next(lines));
    }
    return OPH_OK;
}
