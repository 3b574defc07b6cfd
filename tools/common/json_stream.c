/* Reads JSON as a stream of tokens. */
#include "common/json_stream.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_parse.h>

#include "base/utf8.h"

typedef struct stream {
    yajl_handle parser;
    char *text, *end;
    char *next; /* follows the last token */
    json_handler *handler;
    void *user_data;
    problem *why;
    int64_t depth;
    bool has_closed; /* the outermost list or object */
    char *masked;    /* where `word` belongs, or NULL */
    char word[sizeof "-Infinity"];
} stream;

/* ---- NaN and infinity ---- */

/* yajl refuses these words, and cannot go on after an error. So when one comes next it is covered
 * with digits, until yajl has passed it as a number. */
static void mask_word(stream *self, char *start, const char *letters) {
    const char *end = letters;
    while (end < self->end && isalpha((uint8_t)*end)) end++;
    size_t length = (size_t)(end - letters);
    bool is_word = length == 3 ? !strncasecmp(letters, "nan", 3) || !strncasecmp(letters, "inf", 3)
                               : length == 8 && !strncasecmp(letters, "infinity", 8);
    if (!is_word || (end < self->end && (*end == '.' || isdigit((uint8_t)*end)))) return;
    *(char *)mempcpy(self->word, start, (size_t)(end - start)) = '\0';
    self->masked = memset(start, '1', (size_t)(end - start));
}

static inline void mask_next_word(stream *self) {
    char *start = self->next;
    while (start < self->end && (*start == ',' || *start == ':' || (uint8_t)*start <= ' ')) start++;
    const char *letters = start + (start < self->end && (*start == '-' || *start == '+'));
    if (letters < self->end && *letters >= 'A') mask_word(self, start, letters);
}

static void unmask_word(stream *self) {
    if (self->masked) memcpy(self->masked, self->word, strlen(self->word));
    self->masked = NULL;
}

/* ---- Strings ---- */

/* The code unit of the \uXXXX at `escape`, which yajl has checked, or 0 for anything else. */
static long escaped_unit(const char *escape) {
    if (escape[0] != '\\' || escape[1] != 'u') return 0;
    return strtol((char[]){escape[2], escape[3], escape[4], escape[5], 0}, NULL, 16);
}

/* yajl would make "?" or a wrong character of the first half of a pair that has no second. */
static bool has_lone_surrogate(const char *written, const char *end) {
    for (; (written = memchr(written, '\\', (size_t)(end - written))); written += 2)
        if (escaped_unit(written) >> 10 == 0xd800 >> 10 &&
            escaped_unit(written + 6) >> 10 != 0xdc00 >> 10)
            return true;
    return false;
}

/* With no escape, too. */
static bool is_plain_ascii(const char *written, const char *end) {
    bool is_plain = true;
    for (; written < end; written++) is_plain &= (uint8_t)*written < 0x80 && *written != '\\';
    return is_plain;
}

/* ---- yajl's callbacks ---- */

static char *position(const stream *self) {
    return self->text + yajl_get_bytes_consumed(self->parser);
}

static int deliver(stream *self, json_kind kind, const char *text, size_t length, char *next) {
    unmask_word(self);
    self->next = next;
    if (!self->handler(self->user_data, &(json_token){kind, text, length}, self->why)) return false;
    mask_next_word(self);
    return true;
}

static int deliver_written(stream *self, json_kind kind, size_t length) {
    char *next = position(self);
    return deliver(self, kind, next - length, length, next);
}

static int deliver_string(stream *self, json_kind kind, const uint8_t *bytes, size_t length) {
    char *next = position(self);
    const char *text = (const char *)bytes;
    if (!is_plain_ascii(self->next, next) && (utf8_count((oph_string){text, (int64_t)length}) < 0 ||
                                              has_lone_surrogate(self->next, next)))
        return problem_set(self->why, "a string is not valid Unicode");
    return deliver(self, kind, text, length, next);
}

static int on_null(void *self) {
    return deliver_written(self, JSON_NULL, strlen("null"));
}

static int on_bool(void *self, int value) {
    return deliver_written(self, JSON_BOOL, strlen(value ? "true" : "false"));
}

/* A number that ends the text comes late, from a buffer of yajl's own. */
static int on_number(void *context, const char *digits, size_t length) {
    stream *self = context;
    char *next = position(self);
    if (digits + length != next) next = self->end;
    return deliver(self, JSON_NUMBER, next - length, length, next);
}

static int on_string(void *self, const uint8_t *bytes, size_t length) {
    return deliver_string(self, JSON_STRING, bytes, length);
}

static int on_name(void *self, const uint8_t *bytes, size_t length) {
    return deliver_string(self, JSON_NAME, bytes, length);
}

static int on_list(void *self) {
    ((stream *)self)->depth++;
    return deliver_written(self, JSON_LIST, 1);
}

static int on_object(void *self) {
    ((stream *)self)->depth++;
    return deliver_written(self, JSON_OBJECT, 1);
}

static int on_end(void *context) {
    stream *self = context;
    self->has_closed = --self->depth == 0;
    return deliver_written(self, JSON_END, 1);
}

static const yajl_callbacks callbacks = {
    .yajl_null = on_null,
    .yajl_boolean = on_bool,
    .yajl_number = on_number,
    .yajl_string = on_string,
    .yajl_start_map = on_object,
    .yajl_map_key = on_name,
    .yajl_end_map = on_end,
    .yajl_start_array = on_list,
    .yajl_end_array = on_end,
};

/* ---- The stream ---- */

static bool explain(const stream *self) {
    uint8_t *message = yajl_get_error(self->parser, false, NULL, 0);
    const char *text = message ? (const char *)message : "out of memory";
    problem_set(self->why, "%.*s", (int)strcspn(text, "\n"), text);
    yajl_free_error(self->parser, message);
    return false;
}

static bool parse(stream *self, size_t *out_offset) {
    size_t length = (size_t)(self->end - self->text);
    yajl_status status = yajl_parse(self->parser, (const uint8_t *)self->text, length);
    *out_offset = yajl_get_bytes_consumed(self->parser);
    /* Completing costs yajl a buffer. */
    if (status == yajl_status_ok && !self->has_closed) status = yajl_complete_parse(self->parser);
    if (status != yajl_status_ok) return status == yajl_status_error && explain(self);
    /* yajl passes over an unfinished token after the value. */
    for (const char *rest = self->next; rest < self->end; rest++)
        if (!isspace((uint8_t)*rest)) return problem_set(self->why, "text follows the value");
    return true;
}

bool json_stream(char *text, size_t length, json_handler *handler, void *user_data,
                 size_t *out_offset, problem *why) {
    stream self = {.text = text,
                   .end = text + length,
                   .next = text,
                   .handler = handler,
                   .user_data = user_data,
                   .why = why};
    if (!(self.parser = yajl_alloc(&callbacks, NULL, &self)))
        return problem_set(why, "out of memory");
    (void)yajl_config(self.parser, yajl_dont_validate_strings, true); /* its check is too lax */
    mask_next_word(&self);
    bool parsed = parse(&self, out_offset ? out_offset : &(size_t){0});
    unmask_word(&self);
    yajl_free(self.parser);
    return parsed;
}

/* ---- Lists of numbers that are known to be well formed ---- */

static bool is_in_number(char c) {
    return (c >= '0' && c <= '9') || c == '-' || c == '+' || c == '.' || c == 'e' || c == 'E';
}

static bool has_only_numbers(const char *text, const char *end) {
    for (; text < end; text++)
        if (!is_in_number(*text) && *text != ',' && *text != '[' && *text != ']' &&
            (uint8_t)*text > ' ')
            return false;
    return true;
}

bool json_stream_again(char *text, size_t length, json_handler *handler, void *user_data,
                       problem *why) {
    const char *end = text + length;
    if (!has_only_numbers(text, end))
        return json_stream(text, length, handler, user_data, NULL, why);
    for (json_token token; text < end; text += token.length) {
        token = (json_token){*text == '[' ? JSON_LIST : JSON_END, text, 1};
        if (is_in_number(*text)) {
            token.kind = JSON_NUMBER;
            while (is_in_number(text[token.length])) token.length++;
        } else if (*text != '[' && *text != ']') {
            continue;
        }
        if (!handler(user_data, &token, why)) return false;
    }
    return true;
}
