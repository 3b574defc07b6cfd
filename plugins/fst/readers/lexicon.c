/* A lexicon in text, whose lines are "WORD t o k e n s", as a prefix tree.
 *
 * State 0 is the start and the only final state. The arc of a word's last token outputs the word
 * and returns to state 0. A state has a higher number than its parent. */
#include <stdlib.h>

#include "arc_list.h"
#include "readers.h"

typedef struct spelling {
    uint64_t first_token;
    int32_t length;
    int32_t word;
} spelling;

typedef struct lexicon {
    line_reader *lines;
    fst *machine;
    list spellings;
    list tokens; /* int32_t */
    list arcs;
    list path; /* int32_t: the state before each token of the last spelling */
    int32_t state_count;
} lexicon;

/* Sphinx's dictionaries write a word's second spelling as "word(2)". */
static oph_string without_variant(oph_string word) {
    int64_t open = word.length - 2;
    while (open > 0 && word.data[open] >= '0' && word.data[open] <= '9') open--;
    bool has_variant = open > 0 && open < word.length - 2 && word.data[open] == '(' &&
                       word.data[word.length - 1] == ')';
    return (oph_string){word.data, has_variant ? open : word.length};
}

static oph_code parse_word(const lexicon *input, int32_t *out_label) {
    symbol_table *words = &input->machine->output_symbols;
    oph_string word = input->lines->fields[0];
    *out_label = symbols_label(words, word);
    if (*out_label < 0) *out_label = symbols_label(words, word = without_variant(word));
    if (*out_label >= 0) return OPH_OK;
    if (!words->has_own_labels) {
        return FAIL_LINE(input->lines, "the word \"%.*s\" is not in the symbol file \"osymbols\"",
                         QUOTED(word));
    }
    *out_label = symbols_count(words);
    return symbols_add(input->lines->file->call, words, word, *out_label);
}

static oph_code parse_line(lexicon *input) {
    const line_reader *lines = input->lines;
    oph_call *call = lines->file->call;
    if (lines->field_count < 2) {
        return FAIL_LINE(lines, "expected \"word token...\", but \"%.*s\" has no tokens",
                         QUOTED(lines->fields[0]));
    }
    spelling entry = {input->tokens.bytes / sizeof(int32_t), (int32_t)lines->field_count - 1, 0};
    for (int64_t i = 1; i < lines->field_count; i++) {
        int32_t label = symbols_label(&input->machine->input_symbols, lines->fields[i]);
        if (label <= 0) {
            return FAIL_LINE(lines, "the token \"%.*s\" of the lexicon's word \"%.*s\" %s",
                             QUOTED(lines->fields[i]), QUOTED(lines->fields[0]),
                             label ? "is not in the symbol file \"isymbols\""
                                   : "has the label 0, which is epsilon; number the tokens from 1");
        }
        TRY(list_append(call, &input->tokens, &label, sizeof label));
    }
    if (input->tokens.bytes / sizeof(int32_t) >= FST_MAX_STATES) {
        return FAIL(call, OPH_LIMIT_EXCEEDED, "%s has more than the limit of %d tokens",
                    lines->file->path, FST_MAX_STATES);
    }
    TRY(parse_word(input, &entry.word));
    return list_append(call, &input->spellings, &entry, sizeof entry);
}

static int32_t common_length(const spelling *first, const spelling *second, const int32_t *tokens) {
    int32_t length = 0;
    while (length < first->length && length < second->length &&
           tokens[first->first_token + length] == tokens[second->first_token + length]) {
        length++;
    }
    return length;
}

/* By tokens, and then by word. */
static int compare_spellings(const void *left, const void *right, void *all_tokens) {
    const spelling *first = left, *second = right;
    const int32_t *tokens = all_tokens;
    int32_t at = common_length(first, second, tokens);
    if (at < first->length && at < second->length) {
        return tokens[first->first_token + at] < tokens[second->first_token + at] ? -1 : 1;
    }
    if (first->length != second->length) return first->length - second->length;
    return first->word - second->word;
}

/* `previous` is the spelling that sorts just before, or NULL. */
static oph_code add_spelling(lexicon *input, const spelling *previous, const spelling *entry) {
    oph_call *call = input->lines->file->call;
    const int32_t *tokens = input->tokens.items;
    int32_t shared = previous ? common_length(previous, entry, tokens) : 0;
    if (previous && shared == entry->length && previous->word == entry->word) return OPH_OK;
    if (previous && shared == previous->length) shared--; /* its last token leads to state 0 */
    int32_t state = ((const int32_t *)input->path.items)[shared];
    input->path.bytes = shared * sizeof state;
    for (int32_t i = shared; i < entry->length; i++) {
        bool is_last = i == entry->length - 1;
        listed_arc line = {state,
                           {tokens[entry->first_token + i], is_last ? entry->word : 0, 0,
                            is_last ? 0 : input->state_count++}};
        TRY(list_append(call, &input->path, &state, sizeof state));
        TRY(list_append(call, &input->arcs, &line, sizeof line));
        state = line.arc.next_state;
    }
    return poll_after(&input->lines->poll, LOOKUP_WORK * (int64_t)entry->length);
}

static oph_code read_lexicon(lexicon *input, fst_builder *builder) {
    oph_call *call = builder->call;
    if (!input->machine->output_symbols.is_present) {
        input->machine->output_symbols.has_own_labels = true;
        TRY(symbols_add(call, &input->machine->output_symbols, EPSILON_NAME, FST_EPSILON));
    }
    do {
        TRY(parse_line(input));
        TRY(lines_next(input->lines));
    } while (input->lines->field_count);
    spelling *entries = input->spellings.items;
    uint64_t count = input->spellings.bytes / sizeof *entries;
    qsort_r(entries, count, sizeof *entries, compare_spellings, input->tokens.items);

    listed_arc final_weight = {.arc.next_state = FST_NO_STATE};
    TRY(list_append(call, &input->arcs, &final_weight, sizeof final_weight));
    TRY(list_append(call, &input->path, &final_weight.state, sizeof final_weight.state));
    for (uint64_t i = 0; i < count; i++) {
        TRY(add_spelling(input, i ? &entries[i - 1] : NULL, &entries[i]));
    }
    return arc_list_build(&input->arcs, input->state_count, builder);
}

oph_code lexicon_read(line_reader *lines, fst_builder *builder) {
    fst *machine = builder->machine;
    if (!machine->input_symbols.is_present) {
        return FAIL_LINE(lines,
                         "it starts with \"%.*s\"; if this is a lexicon, give its tokens as "
                         "\"isymbols\", and if that names a state, give its file as \"ssymbols\"",
                         QUOTED(lines->fields[0]));
    }
    lexicon input = {lines, machine, .state_count = 1};
    oph_code code = read_lexicon(&input, builder);
    oph_free(builder->call, input.spellings.items);
    oph_free(builder->call, input.tokens.items);
    oph_free(builder->call, input.arcs.items);
    oph_free(builder->call, input.path.items);
    return code;
}
