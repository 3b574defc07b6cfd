/* Scanning ONNX's text syntax. Nothing here depends on the locale. */
#include "formats/scanner.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/utf8.h"
#include "uninstalled/encoding.h"

/* ---- Files as editors save them ---- */

/* The first line says how lines end. In a file of plain newlines, a carriage return inside a string
 * is part of its value. */
static size_t convert_line_ends(char *text, size_t length) {
    const char *first = text + strcspn(text, "\r\n");
    if (*first != '\r') return length;
    bool is_pair = first[1] == '\n';
    size_t kept = 0;
    for (size_t at = 0; at < length; at++) {
        if (text[at] == '\r' && !is_pair) text[at] = '\n';
        if (text[at] != '\r' || text[at + 1] != '\n') text[kept++] = text[at];
    }
    text[kept] = '\0';
    return kept;
}

oph_error *scanner_open(struct input *input, struct scanner *out_scanner) {
    *out_scanner = (struct scanner){.line = 1};
    size_t length = input->size;
    char *text = arena_allocate(&input->arena, length + 1, 1);
    NEED(text);
    TRY(input_read(input, 0, text, length));
    if (starts_with_utf16_mark(text, length)) {
        const char *wide = text;
        NEED(text = arena_allocate(&input->arena, length + 1, 2));
        if (!utf16_to_utf8(wide, &length, text))
            return error_new(OPH_BAD_FILE, "the file starts as UTF-16, but is not valid UTF-16");
    }
    if (strncmp(text, "\xef\xbb\xbf", 3) == 0) {
        text += 3;
        length -= 3;
    }
    length = convert_line_ends(text, length);
    *out_scanner = (struct scanner){text, text + length, text, text, text, 1};
    return NULL;
}

/* ---- Locations ---- */

oph_error *scanner_locate(const struct scanner *scanner, oph_error *error) {
    int64_t line = 1;
    int64_t column = 1;
    for (const char *c = scanner->start; c != scanner->token; c++) {
        line += *c == '\n';
        column = *c == '\n' ? 1 : column + ((*c & 0xc0) != 0x80);
    }
    return error_prefix(error, "%" PRId64 ":%" PRId64 ": ", line, column);
}

int64_t scanner_line(struct scanner *scanner) {
    (void)scan_peek(scanner);
    for (; scanner->counted < scanner->at; scanner->counted++)
        scanner->line += *scanner->counted == '\n';
    return scanner->line;
}

/* ---- Punctuation and names ---- */

char scan_peek(struct scanner *scanner) {
    assert(scanner->at <= scanner->end && !*scanner->end);
    const char *at = scanner->at;
    for (;; at++) {
        if (*at == '#')
            while (at < scanner->end && *at != '\n') at++;
        if (*at != ' ' && (*at < '\t' || *at > '\r')) break;
    }
    scanner->at = scanner->token = at;
    return *at;
}

bool scan_at_end(struct scanner *scanner) {
    return !scan_peek(scanner) && scanner->at == scanner->end;
}

bool scan_accept(struct scanner *scanner, const char *punctuation) {
    if (scan_peek(scanner) != punctuation[0]) return false;
    size_t length = strlen(punctuation);
    if (strncmp(scanner->at, punctuation, length) != 0) return false;
    scanner->at += length;
    return true;
}

oph_error *scan_expect(struct scanner *scanner, const char *punctuation) {
    if (scan_accept(scanner, punctuation)) return NULL;
    return scan_unexpected(scanner, text_add(TEXT(8), "'%s'", punctuation));
}

oph_error *scan_unexpected(struct scanner *scanner, const char *expected) {
    enum { LONGEST = 40 };
    if (scan_at_end(scanner))
        return error_new(OPH_BAD_FILE, "expected %s, but the text ends", expected);
    const char *at = scanner->at;
    uint32_t character = 0;
    int length = utf8_decode(at, scanner->end - at, &character);
    if (!length || character < ' ')
        return error_new(OPH_BAD_FILE,
                         "expected %s, but found the byte 0x%02x; is this a binary file?", expected,
                         (uint8_t)*at);
    if (character > '~')
        return error_new(OPH_BAD_FILE, "expected %s, but found '%.*s' (U+%04" PRIX32 ")", expected,
                         length, at, character);
    if (is_letter(*at) || is_digit(*at) || *at == '-')
        while (length < LONGEST &&
               (is_letter(at[length]) || is_digit(at[length]) || at[length] == '.'))
            length++;
    return error_new(OPH_BAD_FILE, "expected %s, but found '%.*s'", expected, length, at);
}

static int64_t word_length(const char *text) {
    int64_t length = 0;
    while (is_letter(text[length]) || (length && is_digit(text[length]))) length++;
    return length;
}

oph_string scan_peek_word(struct scanner *scanner) {
    (void)scan_peek(scanner);
    return (oph_string){scanner->at, word_length(scanner->at)};
}

oph_string scan_word(struct scanner *scanner) {
    oph_string word = scan_peek_word(scanner);
    scanner->at += word.length;
    return word;
}

bool scan_skip_string(struct scanner *scanner) {
    if (scan_peek(scanner) != '"') return false;
    const char *at = scanner->at + 1;
    while (at < scanner->end && *at != '"') at += *at == '\\' ? 2 : 1;
    if (at >= scanner->end) return false;
    scanner->at = at + 1;
    return true;
}

/* Counts brackets rather than recursing, so that depth does not matter. */
bool scan_skip_to(struct scanner *scanner, const char *stops) {
    for (int64_t depth = 0;;) {
        if (scan_skip_string(scanner)) continue;
        char next = scan_peek(scanner);
        if (!next || next == '"') return false;
        if (!depth && strchr(stops, next)) return true;
        depth += (strchr("([{", next) != NULL) - (strchr(")]}", next) != NULL);
        if (depth < 0) return false;
        scanner->at++;
    }
}

/* A backslash only protects the character after it: "\n" is the letter n. */
oph_error *scan_string(struct scanner *scanner, struct arena *arena, oph_string *out_string) {
    if (scan_peek(scanner) != '"') return scan_unexpected(scanner, "a string in double quotes");
    if (!scan_skip_string(scanner)) return error_new(OPH_BAD_FILE, "this string is never closed");
    char *data = arena_allocate(arena, (size_t)(scanner->at - scanner->token), 1);
    NEED(data);
    int64_t length = 0;
    for (const char *c = scanner->token + 1; c < scanner->at - 1; c++) {
        c += *c == '\\';
        data[length++] = *c;
    }
    *out_string = (oph_string){data, length};
    return NULL;
}

bool scan_sees_name(struct scanner *scanner) {
    char next = scan_peek(scanner);
    return next == '"' || is_letter(next);
}

oph_error *scan_name(struct scanner *scanner, struct arena *arena, const char **out_name) {
    if (!scan_sees_name(scanner)) return scan_unexpected(scanner, "a name");
    oph_string name = scan_word(scanner);
    if (name.length) {
        NEED(*out_name = arena_copy(arena, name.data, (size_t)name.length));
        return NULL;
    }
    TRY(scan_string(scanner, arena, &name));
    *out_name = name.data;
    if (strlen(name.data) == (size_t)name.length) return NULL;
    return error_new(OPH_BAD_FILE, "a name holds a zero byte");
}

/* ---- Numbers ---- */

static bool is_special_number(const char *word, int64_t length) {
    char lowered[sizeof "infinity"] = {0};
    if (length >= (int64_t)sizeof lowered) return false;
    for (int64_t i = 0; i < length; i++) lowered[i] = (char)(word[i] | 0x20);
    return strcmp(lowered, "inf") == 0 || strcmp(lowered, "infinity") == 0 ||
           strcmp(lowered, "nan") == 0;
}

static const char *skip_digits(const char *at) {
    while (is_digit(*at)) at++;
    return at;
}

static enum number_kind measure_number(struct scanner *scanner, const char **out_end) {
    bool is_negative = scan_peek(scanner) == '-';
    const char *at = scanner->at + is_negative;
    if (!is_digit(*at)) {
        *out_end = at + word_length(at);
        return is_special_number(at, *out_end - at) ? REAL_NUMBER : NOT_A_NUMBER;
    }
    const char *whole_end = at = skip_digits(at);
    if (*at == '.') at = skip_digits(at + 1);
    if (*at == 'e' || *at == 'E') {
        const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');
        if (is_digit(*exponent)) at = skip_digits(exponent);
    }
    *out_end = at;
    if (is_letter(*at)) return NOT_A_NUMBER;
    return at == whole_end ? WHOLE_NUMBER : REAL_NUMBER;
}

enum number_kind scan_peek_number(struct scanner *scanner) {
    const char *end = NULL;
    return measure_number(scanner, &end);
}

static oph_error *out_of_range(const struct scanner *scanner, const char *type) {
    enum { LONGEST = 40 };
    int64_t length = scanner->at - scanner->token;
    return error_new(OPH_BAD_FILE, "%.*s is out of range for %s",
                     length < LONGEST ? (int)length : LONGEST, scanner->token, type);
}

oph_error *scan_integer(struct scanner *scanner, bool is_signed, int64_t *out_integer) {
    const char *end = NULL;
    if (measure_number(scanner, &end) != WHOLE_NUMBER)
        return scan_unexpected(scanner, "an integer");
    bool is_negative = *scanner->at == '-';
    uint64_t magnitude = 0;
    bool overflows = false;
    for (scanner->at += is_negative; scanner->at < end; scanner->at++) {
        overflows |= __builtin_mul_overflow(magnitude, 10, &magnitude);
        overflows |= __builtin_add_overflow(magnitude, *scanner->at - '0', &magnitude);
    }
    if (overflows || (is_signed ? magnitude > (uint64_t)INT64_MAX + is_negative : is_negative))
        return out_of_range(scanner, is_signed ? "int64" : "an unsigned type");
    *out_integer = (int64_t)(is_negative ? -magnitude : magnitude);
    return NULL;
}

static oph_error *take_real(struct scanner *scanner) {
    const char *end = NULL;
    if (measure_number(scanner, &end) == NOT_A_NUMBER) return scan_unexpected(scanner, "a number");
    scanner->at = end;
    return NULL;
}

/* Whether the number just taken was written in digits, and so is not meant to be infinite. */
static bool took_digits(const struct scanner *scanner) {
    return is_digit(scanner->token[*scanner->token == '-']);
}

oph_error *scan_float(struct scanner *scanner, float *out_float) {
    TRY(take_real(scanner));
    *out_float = text_to_float(scanner->token, NULL);
    return isinf(*out_float) && took_digits(scanner) ? out_of_range(scanner, "float") : NULL;
}

oph_error *scan_double(struct scanner *scanner, double *out_double) {
    TRY(take_real(scanner));
    *out_double = text_to_double(scanner->token, NULL);
    return isinf(*out_double) && took_digits(scanner) ? out_of_range(scanner, "double") : NULL;
}
