/* A byte-pair tokenizer. Tokens 0 to 255 are bytes, and line k of its file, "LEFT RIGHT", makes
 * token 256 + k of two earlier ones. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* for getline */
#endif
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ophost/plugin.h>

enum {
    none,
    open_unchecked,
    open_after_bad_line,
    line_leak,
    signed_byte,
    assumes_terminator,
    empty_text,
    negative_token,
    freed_output,
    realloc_count
};
#ifndef BUG
#define BUG none
#endif

enum { BYTE_COUNT = 256, MAX_TOKENS = 65536, MAX_PIECE = 64 };

struct token {
    int32_t left, right, length;
    char piece[MAX_PIECE];
};

struct tokenizer {
    int32_t count, capacity;
    int32_t byte_tokens[BYTE_COUNT];
    struct token *tokens;
};

static void destroy_tokenizer(oph_call *call, void *instance) {
    struct tokenizer *tokenizer = instance;
    (void)call;
    free(tokenizer->tokens);
    free(tokenizer);
}

static oph_code add_token(oph_call *call, struct tokenizer *tokenizer, const struct token *token) {
    if (tokenizer->count == MAX_TOKENS)
        return oph_fail(call, OPH_LIMIT_EXCEEDED, "there are more than %d tokens", MAX_TOKENS);
    if (tokenizer->count == tokenizer->capacity) {
        const int32_t capacity = tokenizer->capacity ? 2 * tokenizer->capacity : 2 * BYTE_COUNT;
        const size_t item = BUG == realloc_count && tokenizer->tokens ? 1 : sizeof *token;
        struct token *tokens = realloc(tokenizer->tokens, capacity * item);
        if (!tokens) return oph_fail(call, OPH_OUT_OF_MEMORY, "no memory for the tokens");
        tokenizer->tokens = tokens;
        tokenizer->capacity = capacity;
    }
    tokenizer->tokens[tokenizer->count++] = *token;
    return OPH_OK;
}

static oph_code add_merge(oph_call *call, struct tokenizer *tokenizer, const char *line) {
    char *middle, *end;
    const long left = strtol(line, &middle, 10), right = strtol(middle, &end, 10);
    const int number = tokenizer->count - BYTE_COUNT + 1;
    if (end == middle || end[strspn(end, " \r\n")] || left < 0 || left >= tokenizer->count ||
        right < 0 || right >= tokenizer->count)
        return oph_fail(call, OPH_BAD_FILE, "line %d is not two earlier tokens", number);
    const struct token *first = &tokenizer->tokens[left], *second = &tokenizer->tokens[right];
    struct token merged = {(int32_t)left, (int32_t)right, first->length + second->length, {0}};
    if (merged.length > MAX_PIECE)
        return oph_fail(call, OPH_BAD_FILE, "line %d makes over %d bytes", number, MAX_PIECE);
    memcpy(merged.piece, first->piece, first->length);
    memcpy(merged.piece + first->length, second->piece, second->length);
    return add_token(call, tokenizer, &merged);
}

static oph_code read_merges(oph_call *call, struct tokenizer *tokenizer, const char *path) {
    FILE *file = fopen(path, "re");
    if (BUG != open_unchecked && !file)
        return oph_fail(call, OPH_NOT_FOUND, "cannot open \"%s\"", path);
    char *line = NULL;
    size_t capacity = 0;
    oph_code code = OPH_OK;
    while (!code && getline(&line, &capacity, file) > 0) code = add_merge(call, tokenizer, line);
    if (BUG != line_leak) free(line);
    if (BUG == open_after_bad_line && code) return code;
    if (!code && !feof(file)) code = oph_fail(call, OPH_IO_ERROR, "cannot read \"%s\"", path);
    fclose(file);
    return code;
}

static oph_code load(oph_call *call) {
    struct tokenizer *tokenizer = calloc(1, sizeof *tokenizer);
    if (!tokenizer) return oph_fail(call, OPH_OUT_OF_MEMORY, "no memory for a tokenizer");
    oph_code code = OPH_OK;
    for (int byte = 0; !code && byte < BYTE_COUNT; byte++) {
        tokenizer->byte_tokens[byte] = byte;
        code = add_token(call, tokenizer, &(struct token){-1, -1, 1, {(char)byte}});
    }
    if (!code) code = read_merges(call, tokenizer, oph_string_attribute(call, 0));
    if (!code) return oph_output_resource(call, 0, tokenizer);
    destroy_tokenizer(call, tokenizer);
    return code;
}

/* Replaces each pair that makes `token`, and returns how many ids are left. */
static size_t merge(const struct tokenizer *tokenizer, int32_t token, int32_t *ids, size_t count) {
    const struct token *pair = &tokenizer->tokens[token];
    size_t kept = 0, i = 0;
    while (BUG == empty_text ? i < count - 1 : i + 1 < count) {
        const int matches = ids[i] == pair->left && ids[i + 1] == pair->right;
        ids[kept++] = matches ? token : ids[i];
        i += matches ? 2 : 1;
    }
    if (i < count) ids[kept++] = ids[i];
    return kept;
}

static oph_code encode(oph_call *call) {
    const struct tokenizer *tokenizer = oph_input_resource(call, 0);
    const oph_string text = *oph_strings(oph_input(call, 1));
    size_t count = BUG == assumes_terminator ? strlen(text.data) : (size_t)text.length;
    int32_t *ids = oph_scratch(call, (count + 1) * sizeof *ids);
    if (!ids) return OPH_OUT_OF_MEMORY;
    for (size_t i = 0; i < count; i++) {
        const int byte = BUG == signed_byte ? (signed char)text.data[i] : (uint8_t)text.data[i];
        ids[i] = tokenizer->byte_tokens[byte];
    }
    for (int32_t token = BYTE_COUNT; token < tokenizer->count; token++) {
        const oph_code stop = oph_cancelled(call);
        if (stop) return stop;
        count = merge(tokenizer, token, ids, count);
    }
    const oph_tensor *output = oph_allocate_output(call, 0, 1, &(int64_t){(int64_t)count});
    if (!output) return OPH_FAILED;
    if (count) memcpy(output->data, ids, count * sizeof *ids);
    return OPH_OK;
}

static oph_code decode(oph_call *call) {
    const struct tokenizer *tokenizer = oph_input_resource(call, 0);
    const int32_t *ids = oph_i32(oph_input(call, 1));
    const int64_t count = oph_count(oph_input(call, 1));
    int64_t length = 0;
    for (int64_t i = 0; i < count; i++) {
        if ((BUG != negative_token && ids[i] < 0) || ids[i] >= tokenizer->count)
            return oph_fail(call, OPH_OUT_OF_RANGE, "there is no token %" PRId32, ids[i]);
        length += tokenizer->tokens[ids[i]].length;
    }
    char *text =
        BUG == freed_output ? oph_allocate(call, length + 1) : oph_scratch(call, length + 1);
    if (!text) return OPH_OUT_OF_MEMORY;
    for (int64_t i = 0, at = 0; i < count; i++) {
        const struct token *token = &tokenizer->tokens[ids[i]];
        memcpy(text + at, token->piece, token->length);
        at += token->length;
    }
    *oph_strings(oph_output(call, 0)) = (oph_string){text, length};
    if (BUG == freed_output) oph_free(call, text);
    return OPH_OK;
}

static const oph_resource_type tokenizer_type = {
    .size = sizeof(oph_resource_type),
    .name = "bpe.Tokenizer",
    .flags = OPH_RESOURCE_THREAD_SAFE,
    .destroy = destroy_tokenizer,
};

static const oph_op load_op = {
    .size = sizeof(oph_op),
    .signature = "Load<filename: path, container: string = \"\", shared_name: string = \"\">()"
                 " -> (tokenizer: resource<bpe.Tokenizer>)",
    .doc = "Reads a list of merges.",
    .compute = load,
    .samples = "[{\"files\": {\"filename\": \"116 104\\n256 101\\n97 116\\n32 257\\n\"}}]",
};

static const oph_op encode_op = {
    .size = sizeof(oph_op),
    .signature = "Encode(tokenizer: resource<bpe.Tokenizer>, text: string[]) -> (ids: int32[?])",
    .doc = "Splits a text into tokens.",
    .compute = encode,
    .samples = "[{\"inputs\": {\"text\": \"the cat on the mat\"}}]",
};

static const oph_op decode_op = {
    .size = sizeof(oph_op),
    .signature = "Decode(tokenizer: resource<bpe.Tokenizer>, ids: int32[N]) -> (text: string[])",
    .doc = "Joins tokens into a text.",
    .compute = decode,
    .samples = "[{\"inputs\": {\"ids\": [257, 32, 99, 258]}}]",
};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_op *const ops[] = {&load_op, &encode_op, &decode_op, NULL};
    static const oph_resource_type *const resource_types[] = {&tokenizer_type, NULL};
    static const oph_plugin plugin = {
        .size = sizeof(oph_plugin),
        .domain = "bpe",
        .ops = ops,
        .resource_types = resource_types,
        .flags = OPH_PLUGIN_UNLOADABLE,
    };
    (void)api;
    return &plugin;
}
