/* OpenFstRewrite: the cheapest output of a transducer for each text. */
#include <iconv.h>
#include <inttypes.h>
#include <string.h>

#include "../ops.h"
#include "batch.h"
#include "ops.h"

enum { LAST_CODE_POINT = 0x10ffff, BYTE_WORK = 16 * LOOKUP_WORK };

typedef struct labels {
    int32_t *items;
    int64_t count;
} labels;

/* One side of the FST, for one item. */
typedef struct side {
    oph_call *call;
    const symbol_table *symbols; /* or NULL */
    int64_t item;
} side;

/* ---- Token types, with OpenFst's names. A text has at most one label for each byte. ---- */

static oph_code read_bytes(side input, oph_string text, labels *out) {
    (void)input;
    for (; out->count < text.length; out->count++) {
        out->items[out->count] = (uint8_t)text.data[out->count];
    }
    return OPH_OK;
}

static oph_code write_bytes(side output, const hypothesis *best, oph_string *out_text) {
    char *text = oph_scratch(output.call, best->word_count);
    if (!text) return OPH_OUT_OF_MEMORY;
    for (int64_t i = 0; i < best->word_count; i++) {
        int32_t label = best->words[i].label;
        if (label < 0 || label > UINT8_MAX) {
            return FAIL(output.call, OPH_OUT_OF_RANGE,
                        "the result for texts[%" PRId64 "] has the label %d, which is no byte; set "
                        "\"token_type\" to what the FST was compiled with",
                        output.item, label);
        }
        text[i] = (char)label;
    }
    *out_text = (oph_string){text, best->word_count};
    return OPH_OK;
}

/* Gives the bytes that it wrote, or -1 if `from` is not valid in its encoding. */
static oph_code convert(oph_call *call, const char *to_encoding, const char *from_encoding,
                        oph_string from, void *to, size_t room, int64_t *out_bytes) {
    iconv_t converter = iconv_open(to_encoding, from_encoding);
    if ((intptr_t)converter == -1) return FAIL(call, OPH_OUT_OF_MEMORY, "iconv_open failed");
    char *input = (char *)from.data, *output = to;
    size_t left = from.length;
    bool is_valid = iconv(converter, &input, &left, &output, &room) != (size_t)-1;
    iconv_close(converter);
    *out_bytes = is_valid ? output - (char *)to : -1;
    return OPH_OK;
}

static oph_code read_utf8(side input, oph_string text, labels *out) {
    int64_t bytes;
    TRY(convert(input.call, "WCHAR_T", "UTF-8", text, out->items, text.length * sizeof(int32_t),
                &bytes));
    out->count = bytes / (int64_t)sizeof(int32_t);
    if (bytes >= 0) return OPH_OK;
    return FAIL(input.call, OPH_INVALID_ARGUMENT, "texts[%" PRId64 "] is not UTF-8", input.item);
}

static oph_code write_utf8(side output, const hypothesis *best, oph_string *out_text) {
    int64_t room = best->word_count * (int64_t)sizeof(int32_t), bytes = -1;
    int32_t *points = oph_scratch(output.call, room);
    char *text = oph_scratch(output.call, room);
    if (!points || !text) return OPH_OUT_OF_MEMORY;
    bool is_valid = true;
    for (int64_t i = 0; i < best->word_count; i++) {
        points[i] = best->words[i].label;
        is_valid &= (uint32_t)points[i] <= LAST_CODE_POINT;
    }
    oph_string from = {(const char *)points, room};
    if (is_valid) TRY(convert(output.call, "UTF-8", "WCHAR_T", from, text, room, &bytes));
    *out_text = (oph_string){text, bytes};
    if (bytes >= 0) return OPH_OK;
    return FAIL(output.call, OPH_OUT_OF_RANGE,
                "the result for texts[%" PRId64 "] has a label that is no Unicode character",
                output.item);
}

static bool is_space(char byte) {
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

/* An unknown symbol has no arc, and so the text has no path. */
static oph_code read_symbols(side input, oph_string text, labels *out) {
    for (int64_t first = 0, end = 0; first < text.length; first = ++end) {
        while (end < text.length && !is_space(text.data[end])) end++;
        if (end == first) continue;
        int32_t label = symbols_label(input.symbols, (oph_string){text.data + first, end - first});
        if (label != FST_EPSILON) out->items[out->count++] = label;
    }
    return OPH_OK;
}

static oph_code write_symbols(side output, const hypothesis *best, oph_string *out_text) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < best->word_count; i++) {
        int64_t length = symbols_name(output.symbols, best->words[i].label).length;
        bytes += length + 1;
        if (length) continue;
        return FAIL(output.call, OPH_NOT_FOUND,
                    "the result for texts[%" PRId64 "] has the label %d, which has no symbol",
                    output.item, best->words[i].label);
    }
    char *text = oph_scratch(output.call, bytes);
    if (!text) return OPH_OUT_OF_MEMORY;
    *out_text = (oph_string){text, bytes - 1};
    for (int64_t i = 0; i < best->word_count; i++) {
        oph_string name = symbols_name(output.symbols, best->words[i].label);
        memcpy(text, name.data, name.length);
        text += name.length;
        *text++ = ' ';
    }
    return OPH_OK;
}

/* Neither function is called for an empty text. */
static const struct token_type {
    const char *name;
    bool needs_symbols;
    oph_code (*read)(side input, oph_string text, labels *out);
    oph_code (*write)(side output, const hypothesis *best, oph_string *out_text);
} token_types[] = {
    {"byte", false, read_bytes, write_bytes},
    {"utf8", false, read_utf8, write_utf8},
    {"symbol", true, read_symbols, write_symbols},
};

static const struct token_type *find_token_type(oph_call *call) {
    const char *name = oph_string_attribute(call, 0);
    for (size_t i = 0; i < sizeof token_types / sizeof *token_types; i++) {
        if (strcmp(name, token_types[i].name) == 0) return &token_types[i];
    }
    oph_fail(call, OPH_INVALID_ARGUMENT,
             "\"token_type\" is \"%s\"; it must be \"byte\", \"utf8\" or \"symbol\"", name);
    return NULL;
}

static oph_code check_token_type(oph_call *call) {
    return find_token_type(call) ? OPH_OK : OPH_INVALID_ARGUMENT;
}

/* ---- The op ---- */

static oph_code read_text(search *self, const void *context, int64_t item) {
    labels text = ((const labels *)context)[item];
    return search_read_text(self, text.items, text.count);
}

static oph_code search_texts(side input, const struct token_type *type, fst *machine,
                             results *found) {
    oph_call *call = input.call;
    search_setup setup = {.nbest = 1, .ctc_blank = NO_BLANK};
    TRY(search_graph_of(call, machine, &setup.graph));
    TRY(next_labels_of(call, machine, setup.graph, &setup.next_labels));
    const oph_string *texts = oph_strings(oph_input(call, 1));
    labels *inputs = oph_scratch(call, found->count * sizeof(labels));
    if (!inputs) return OPH_OUT_OF_MEMORY;
    int64_t bytes = 0;
    poller poll = {.call = call};
    for (int64_t i = 0; i < found->count; input.item = ++i) {
        inputs[i] = (labels){oph_scratch(call, texts[i].length * sizeof(int32_t)), 0};
        if (!inputs[i].items) return OPH_OUT_OF_MEMORY;
        if (texts[i].length) TRY(type->read(input, texts[i], &inputs[i]));
        TRY(poll_after(&poll, LOOKUP_WORK + texts[i].length));
        bytes += texts[i].length;
    }
    int64_t work = (1 + bytes / (found->count + 1)) * BYTE_WORK;
    return search_batch(call, &setup, read_text, inputs, work, found);
}

static oph_code rewrite(oph_call *call, results *found) {
    fst *machine = oph_input_resource(call, 0);
    const struct token_type *type = find_token_type(call);
    if (!type) return OPH_INVALID_ARGUMENT;
    side input = {call, fst_symbols(machine, true), 0};
    side output = {call, fst_symbols(machine, false), 0};
    if (type->needs_symbols && !(input.symbols && output.symbols)) {
        return FAIL(call, OPH_NOT_FOUND,
                    "the FST has no %s symbol table; give OpenFstLoad a symbol file as \"%s\"",
                    input.symbols ? "output" : "input", input.symbols ? "osymbols" : "isymbols");
    }
    TRY(results_create(call, oph_input(call, 1)->shape[0], 1, found));
    TRY(search_texts(input, type, machine, found));
    oph_string *texts = oph_strings(oph_output(call, 0));
    poller poll = {.call = call};
    for (int64_t i = 0; i < found->count; output.item = ++i) {
        const hypothesis *best = &found->best[i];
        oph_f32(oph_output(call, 1))[i] = found->has_ended[i] ? best->cost : INFINITY;
        texts[i] = (oph_string){"", 0};
        if (found->has_ended[i] && best->word_count) TRY(type->write(output, best, &texts[i]));
        TRY(poll_after(&poll, LOOKUP_WORK + best->word_count));
    }
    return OPH_OK;
}

static oph_code compute_rewrite(oph_call *call) {
    results found = {0};
    oph_code code = rewrite(call, &found);
    results_clear(call, &found);
    return code;
}

// clang-format off
static const char samples[] = JSON([
    {"inputs": {"handle": {"files": {"filename": "0 0 97 98 1\n0 1 99 0\n1 0 0 100 -0.5\n0\n"}},
                "texts": ["ac", ""]},
     "expected": {"results": ["bd", ""], "costs": [0.5, 0]}},
    {"attributes": {"token_type": "symbol"}, "inputs": {"texts": ["a b", "b"]}},
    {"attributes": {"token_type": "utf8"},
     "inputs": {"handle": {"files": {"filename": "0 0 97 233\n0\n"}}, "texts": ["aa"]}}]);
// clang-format on

const oph_op rewrite_op = {
    .size = sizeof(oph_op),
    .signature = "OpenFstRewrite<token_type: string = \"byte\">(handle: resource<fst.Fst>, "
                 "texts: string[N]) -> (results: string[N], costs: float32[N])",
    .doc = "Gives the cheapest output for each text, or \"\" and infinity if it has no path. "
           "Labels on both sides are a \"byte\", a \"utf8\" character or a \"symbol\" between "
           "spaces. A text that leads to a negative cycle is an error.",
    .compute = compute_rewrite,
    .infer = check_token_type,
    .samples = samples,
};
