/* The ARPA format of backoff language models. Anything may come before its first line.
 *
 *     \data\
 *     ngram 1=COUNT                 and so on for each length
 *     \1-grams:
 *     probability word [backoff]    COUNT lines; then \2-grams: with two words, and so on
 *     \end\
 *
 * Both numbers are logarithms to base 10. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "gram_index.h"
#include "readers.h"
#include "short_words.h"

enum { BATCH = 64 };

/* Lines of one section that wait to be looked up together, so that their cache misses overlap. */
typedef struct batch {
    int64_t count;
    gram grams[BATCH];
    int64_t line_numbers[BATCH];
    list names; /* a short_word for each word; a long word has only its label */
    list words; /* int32_t for each word */
} batch;

typedef struct arpa {
    oph_call *call;
    line_reader *lines;
    const symbol_table *given_labels; /* or NULL */
    symbol_table words;               /* one more than each word's index among the unigrams */
    short_words short_words;
    list counts;     /* int32_t for each length, from the header */
    list gram_lists; /* the model's `grams` */
    list indices;    /* a gram_index for each length */
    backoff_model model;
    batch waiting;
} arpa;

static oph_code fail_truncated(const arpa *input) {
    return FAIL(input->call, OPH_BAD_FILE,
                "%s is truncated: it ends before the \"\\end\\\" of its ARPA model",
                input->lines->file->path);
}

static oph_code next_line(const arpa *input) {
    TRY(lines_next(input->lines));
    return input->lines->field_count ? OPH_OK : fail_truncated(input);
}

/* Blames the current line, unless it is the last and so was probably cut short. */
OPH_PRINTF(2, 3) static void report(const arpa *input, const char *format, ...) {
    char reason[400];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    if (input->lines->has_read_all && input->lines->next == input->lines->complete &&
        !line_is(input->lines, "\\end\\")) {
        fail_truncated(input);
    } else {
        lines_report(input->lines, "%s", reason);
    }
}
#define FAIL_ARPA(input, ...) (report(input, __VA_ARGS__), OPH_BAD_FILE)

/* Some toolkits pad the line, as in "ngram  1=   5000". */
static oph_code parse_count(arpa *input) {
    char text[32], start[32];
    int64_t length = 0;
    for (int64_t i = 1; i < input->lines->field_count; i++) {
        oph_string field = input->lines->fields[i];
        for (int64_t k = 0; k < field.length && length < (int64_t)sizeof text; k++) {
            text[length++] = field.data[k];
        }
    }
    int skipped = snprintf(start, sizeof start, "%" PRId64 "=", ++input->model.order);
    bool has_start =
        length >= skipped && length < (int64_t)sizeof text && !memcmp(text, start, skipped);
    int32_t count =
        has_start ? field_whole_number((oph_string){text + skipped, length - skipped}) : -1;
    if (count >= 0) return list_append(input->call, &input->counts, &count, sizeof count);
    return FAIL_ARPA(input, "expected \"ngram %sCOUNT\", with a count from 0 to %d", start,
                     INT32_MAX);
}

static oph_code parse_header(arpa *input) {
    while (!line_is(input->lines, ARPA_FIRST_LINE)) TRY(next_line(input));
    for (;;) {
        TRY(next_line(input));
        if (!field_is(input->lines->fields[0], "ngram")) break;
        TRY(parse_count(input));
    }
    int64_t order = input->model.order;
    if (!order) return FAIL_ARPA(input, "expected \"ngram 1=COUNT\"");
    TRY(list_of_zeros(input->call, &input->gram_lists, order * sizeof(list)));
    input->model.grams = input->gram_lists.items;
    return list_of_zeros(input->call, &input->indices, order * sizeof(gram_index));
}

static oph_code parse_cost(const arpa *input, int64_t column, const char *what, float *out_cost) {
    *out_cost = (float)(0 - lines_real_number(input->lines, column) * M_LN10);
    if (*out_cost > -INFINITY) return OPH_OK;
    return FAIL_ARPA(input, "the %s \"%.*s\" is not a logarithm such as -1.5", what,
                     QUOTED(input->lines->fields[column]));
}

static oph_code parse_costs(const arpa *input, int64_t length, gram *entry) {
    int64_t fields = input->lines->field_count;
    if (fields != length + 1 && fields != length + 2) {
        return FAIL_ARPA(input,
                         "expected a probability, %" PRId64 " word%s and perhaps a backoff, but "
                         "found %" PRId64 " field%s",
                         length, length == 1 ? "" : "s", fields, fields == 1 ? "" : "s");
    }
    TRY(parse_cost(input, 0, "probability", &entry->cost));
    return fields == length + 2 ? parse_cost(input, length + 1, "backoff", &entry->backoff)
                                : OPH_OK;
}

static oph_code add_unigram(arpa *input, gram entry) {
    oph_string name = input->lines->fields[1];
    int32_t label = symbols_count(&input->words);
    entry.word = label - 1;
    TRY(symbols_add(input->call, &input->words, name, label));
    bool is_new = symbols_count(&input->words) > label;
    if (input->given_labels) label = symbols_label(input->given_labels, name);
    if (field_is(name, "<s>")) label = WORD_START;
    if (field_is(name, "</s>")) label = WORD_END;
    if (label == FST_EPSILON || field_is(name, EPSILON_NAME.data)) {
        return FAIL_ARPA(input, "the word \"%.*s\" has the label 0, which is kept for backoff arcs",
                         QUOTED(name));
    }
    if (!is_new) return OPH_OK;
    if (label < 0 && label != WORD_START && label != WORD_END) label = WORD_LEFT_OUT;
    TRY(list_append(input->call, &input->model.labels, &label, sizeof label));
    return list_append(input->call, &input->model.grams[0], &entry, sizeof entry);
}

static oph_code fail_unknown(const arpa *input, int64_t line_number, oph_string name) {
    input->lines->number = line_number;
    return FAIL_ARPA(input, "the word \"%.*s\" is not among the 1-grams", QUOTED(name));
}

/* Finds the words of the waiting lines. It drops an n-gram that no sentence can have, or that has
 * a word with no label. */
static oph_code find_words(arpa *input, int64_t length) {
    batch *waiting = &input->waiting;
    const int32_t *labels = input->model.labels.items;
    TRY(list_reserve(input->call, &waiting->words, waiting->count * length * sizeof(int32_t)));
    const short_word *name = waiting->names.items;
    int64_t kept = 0;
    for (int64_t line = 0; line < waiting->count; line++) {
        int32_t *words = (int32_t *)waiting->words.items + kept * length;
        bool is_wanted = true;
        for (int64_t i = 0; i < length; i++, name++) {
            words[i] =
                (name->label ? name
                             : short_words_find(&input->short_words, *name, &input->lines->poll))
                    ->label -
                1;
            if (words[i] < 0) {
                oph_string text = {(const char *)name,
                                   (int64_t)strnlen((const char *)name, SHORT_WORD_BYTES)};
                return fail_unknown(input, waiting->line_numbers[line], text);
            }
            int32_t label = labels[words[i]];
            is_wanted &= (label > 0) | ((label == WORD_START) & (i == 0)) |
                         ((label == WORD_END) & (i == length - 1));
        }
        waiting->grams[kept] = waiting->grams[line];
        kept += is_wanted;
    }
    waiting->count = kept;
    return OPH_OK;
}

static oph_code add_waiting(arpa *input, int64_t length) {
    batch *waiting = &input->waiting;
    if (!waiting->count) return OPH_OK;
    TRY(find_words(input, length));
    const int32_t *words = waiting->words.items;
    int64_t count = waiting->count;
    uint32_t contexts[BATCH];
    for (int64_t i = 0; i < count; i++) contexts[i] = words[i * length];
    for (int64_t level = 1; level < length - 1; level++) {
        TRY(gram_index_extend((gram_index *)input->indices.items + level, count, contexts,
                              words + level, length, &input->lines->poll));
    }
    for (int64_t i = 0; i < count; i++) {
        waiting->grams[i].context = contexts[i];
        waiting->grams[i].word = words[i * length + length - 1];
    }
    waiting->count = 0;
    waiting->names.bytes = 0;
    return list_append(input->call, &input->model.grams[length - 1], waiting->grams,
                       count * sizeof(gram));
}

static oph_code add_longer(arpa *input, int64_t length, gram entry) {
    batch *waiting = &input->waiting;
    for (int64_t i = 1; i <= length; i++) {
        oph_string field = input->lines->fields[i];
        short_word name = {0};
        if (field.length <= SHORT_WORD_BYTES) {
            name = short_word_of(field);
            __builtin_prefetch(short_words_home(&input->short_words, name));
        } else if ((name.label = symbols_label(&input->words, field)) < 0) {
            return fail_unknown(input, input->lines->number, field);
        }
        TRY(list_append(input->call, &waiting->names, &name, sizeof name));
    }
    waiting->line_numbers[waiting->count] = input->lines->number;
    waiting->grams[waiting->count++] = entry;
    return waiting->count < BATCH ? OPH_OK : add_waiting(input, length);
}

static oph_code parse_section(arpa *input, int64_t length) {
    const line_reader *lines = input->lines;
    char title[32];
    (void)snprintf(title, sizeof title, "\\%" PRId64 "-grams:", length);
    if (!line_is(lines, title)) return FAIL_ARPA(input, "expected \"%s\"", title);
    int64_t promised = ((const int32_t *)input->counts.items)[length - 1], count = 0;
    /* Even gzipped, a real n-gram takes more than a byte. The header alone must not claim memory.
     */
    uint64_t likely =
        (uint64_t)promised < lines->file->size ? (uint64_t)promised : lines->file->size;
    TRY(list_reserve(input->call, &input->model.grams[length - 1], likely * sizeof(gram)));
    list_ask_for_huge_pages(&input->model.grams[length - 1]);
    for (;; count++) {
        TRY(next_line(input));
        if (lines->fields[0].data[0] == '\\') break;
        gram entry = {0};
        TRY(parse_costs(input, length, &entry));
        TRY(length == 1 ? add_unigram(input, entry) : add_longer(input, length, entry));
    }
    if (count == promised) return add_waiting(input, length);
    return FAIL_ARPA(input,
                     "the header has \"ngram %" PRId64 "=%" PRId64
                     "\", but that section has %" PRId64
                     "; unless lines were lost, correct the header",
                     length, promised, count);
}

/* Prepares to find the n-grams of one length, as parts of longer ones. */
static oph_code index_section(arpa *input, int64_t length) {
    poller *poll = &input->lines->poll;
    if (length == 1) return short_words_create(&input->words, poll, &input->short_words);
    gram_index *index = (gram_index *)input->indices.items + length - 1;
    index->grams = &input->model.grams[length - 1];
    return gram_index_build(index, poll);
}

static oph_code parse_file(arpa *input) {
    TRY(symbols_add(input->call, &input->words, EPSILON_NAME, FST_EPSILON));
    TRY(parse_header(input));
    for (int64_t length = 1; length <= input->model.order; length++) {
        TRY(parse_section(input, length));
        if (length < input->model.order) TRY(index_section(input, length));
    }
    if (!line_is(input->lines, "\\end\\")) return FAIL_ARPA(input, "expected \"\\end\\\"");
    TRY(lines_next(input->lines));
    if (input->lines->field_count)
        return FAIL_LINE(input->lines, "expected nothing after \"\\end\\\"");
    const int32_t *labels = input->model.labels.items;
    for (uint64_t i = 0; i < input->model.labels.bytes / sizeof *labels; i++) {
        if (labels[i] > 0) return OPH_OK;
    }
    return FAIL(input->call, OPH_BAD_FILE, "%s has no words%s", input->lines->file->path,
                input->given_labels ? " that are in the symbol file" : "");
}

oph_code arpa_read(line_reader *lines, fst_builder *builder) {
    oph_call *call = builder->call;
    fst *machine = builder->machine;
    arpa input = {call, lines, .given_labels = fst_symbols(machine, true)};
    oph_code code = parse_file(&input);
    for (uint64_t i = 0; i < input.indices.bytes / sizeof(gram_index); i++) {
        list_discard(call, &((gram_index *)input.indices.items)[i].slots);
    }
    list_discard(call, &input.short_words.slots);
    if (input.given_labels) {
        symbols_clear(call, &input.words);
    } else {
        machine->input_symbols = input.words;
        machine->input_symbols.has_own_labels = true;
    }
    if (code == OPH_OK) code = backoff_build(&input.model, builder);
    for (uint64_t i = 0; i < input.gram_lists.bytes / sizeof(list); i++) {
        list_discard(call, &input.model.grams[i]);
    }
    oph_free(call, input.counts.items);
    oph_free(call, input.gram_lists.items);
    oph_free(call, input.indices.items);
    oph_free(call, input.model.labels.items);
    oph_free(call, input.waiting.names.items);
    oph_free(call, input.waiting.words.items);
    return code;
}
