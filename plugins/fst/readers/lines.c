/* Splits a text file into lines of fields. It takes UTF-8, UTF-16 with a byte order mark, and the
 * line ends of Unix, Windows and the classic Mac. */
#include "lines.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "uninstalled/encoding.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { DOS_END_OF_FILE = 0x1a };
/* The work of parsing one byte, for a poller. */
enum { BYTE_WORK = 16 };

static bool is_blank(char character) {
    return character == ' ' || character == '\t';
}

static bool ends_line(char character) {
    return character == '\n' || character == '\r';
}

static bool ends_field(char character) {
    return (unsigned char)character <= ' ' && (is_blank(character) || ends_line(character));
}

static oph_code read_utf16(line_reader *lines) {
    source *file = lines->file;
    list original = {0};
    oph_code code = source_stream_rest(file, &original);
    if (code == OPH_OK)
        code = list_reserve(file->call, &lines->text, 2 * original.bytes + FIELD_READABLE_BYTES);
    size_t bytes = original.bytes;
    if (code == OPH_OK && !utf16_to_utf8(original.items, &bytes, lines->text.items)) {
        code = FAIL(file->call, OPH_BAD_FILE, "%s starts as UTF-16, but is not valid UTF-16",
                    file->path);
    }
    oph_free(file->call, original.items);
    lines->text.bytes = bytes;
    lines->has_read_all = true;
    return code;
}

/* Drops the lines that have been read from `text`, and adds the next part of the file. */
static oph_code read_part(line_reader *lines) {
    list *text = &lines->text;
    text->bytes -= lines->next;
    if (text->bytes > LINE_MAX_BYTES) {
        return FAIL(lines->file->call, OPH_LIMIT_EXCEEDED,
                    "%s:%" PRId64 ": the line is longer than the limit of %d bytes",
                    lines->file->path, lines->number + 1, LINE_MAX_BYTES);
    }
    if (lines->next) memmove(text->items, (char *)text->items + lines->next, text->bytes);
    lines->next = 0;
    uint64_t bytes = 0;
    TRY(list_reserve(lines->file->call, text, SOURCE_WINDOW_BYTES + FIELD_READABLE_BYTES));
    TRY(source_stream(lines->file, (char *)text->items + text->bytes, &bytes));
    text->bytes += bytes;
    lines->has_read_all = bytes == 0;
    return OPH_OK;
}

/* Checks the text that was just read, and finds where its whole lines end. */
static oph_code find_complete(line_reader *lines) {
    char *text = lines->text.items;
    uint64_t end = lines->text.bytes;
    if (memchr(text, '\0', end)) {
        return FAIL(lines->file->call, OPH_BAD_FILE,
                    "%s is not %s: it is not text, and does not start as OpenFst's binary files do",
                    lines->file->path, lines->expected);
    }
    if (lines->has_read_all) {
        if (end && text[end - 1] == DOS_END_OF_FILE) end--;
        text[end++] = '\n';
    } else {
        if (text[end - 1] == '\r') end--; /* its line feed may be in the next part */
        while (end && !ends_line(text[end - 1])) end--;
    }
    lines->complete = end;
    return OPH_OK;
}

oph_code lines_open(source *file, const char *expected, line_reader *lines) {
    *lines = (line_reader){.file = file, .expected = expected, .poll.call = file->call};
    const char *advice = compression_advice(file->window.items, file->window.bytes);
    if (advice) return FAIL(file->call, OPH_UNSUPPORTED, "%s %s", file->path, advice);
    lines->locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!lines->locale) return FAIL(file->call, OPH_OUT_OF_MEMORY, "cannot create the C locale");
    if (starts_with_utf16_mark(file->window.items, file->window.bytes)) {
        TRY(read_utf16(lines));
        TRY(find_complete(lines));
    }
    TRY(lines_next(lines));
    if (lines->field_count) return OPH_OK;
    return FAIL(file->call, OPH_BAD_FILE, "%s is empty; expected %s", file->path, expected);
}

void lines_close(line_reader *lines) {
    if (!lines->file) return;
    if (lines->locale) freelocale(lines->locale);
    oph_free(lines->file->call, lines->text.items);
    oph_free(lines->file->call, lines->field_storage.items);
}

static oph_code split_line(line_reader *lines) {
    const char *begin = (const char *)lines->text.items + lines->next, *at = begin;
    const char *end = (const char *)lines->text.items + lines->complete;
    list *fields = &lines->field_storage;
    /* Files that were joined have a mark at the start of each part. */
    if (end - at > 3 && memcmp(at, BYTE_ORDER_MARK, 3) == 0) at += 3;
    for (fields->bytes = 0;;) {
        while (is_blank(*at)) at++;
        if (ends_line(*at)) break;
        const char *field = at;
        while (!ends_field(*at)) at++;
        TRY(list_append(lines->file->call, fields, &(oph_string){field, at - field},
                        sizeof(oph_string)));
    }
    if (*at++ == '\r' && at < end && *at == '\n') at++;
    lines->fields = fields->items;
    lines->field_count = (int64_t)(fields->bytes / sizeof(oph_string));
    lines->number++;
    lines->next += at - begin;
    return poll_after(&lines->poll, BYTE_WORK * (at - begin));
}

oph_code lines_next(line_reader *lines) {
    for (lines->field_count = 0; !lines->field_count;) {
        if (lines->next < lines->complete) {
            TRY(split_line(lines));
        } else if (lines->has_read_all) {
            break;
        } else {
            TRY(read_part(lines));
            TRY(find_complete(lines));
        }
    }
    return OPH_OK;
}

bool field_is(oph_string field, const char *text) {
    return (size_t)field.length == strlen(text) && memcmp(field.data, text, field.length) == 0;
}

bool line_is(const line_reader *lines, const char *text) {
    return lines->field_count == 1 && field_is(lines->fields[0], text);
}

bool lines_start_with(const line_reader *lines, const char *text) {
    const char *at = (const char *)lines->text.items + lines->next;
    const char *first = at, *end = (const char *)lines->text.items + lines->complete;
    size_t length = strlen(text);
    for (; (at = memmem(at, end - at, text, length)); at += length) {
        const char *before = at, *after = at + length;
        while (before > first && is_blank(before[-1])) before--;
        while (is_blank(*after)) after++;
        if ((before == first || ends_line(before[-1])) && ends_line(*after)) return true;
    }
    return line_is(lines, text);
}

static bool is_digit(char character) {
    return character >= '0' && character <= '9';
}

int32_t field_whole_number(oph_string field) {
    int64_t number = 0;
    for (int64_t i = field.length > 1 && field.data[0] == '+'; i < field.length; i++) {
        if (!is_digit(field.data[i])) return -1;
        number = number * 10 + (field.data[i] - '0');
        if (number > INT32_MAX) return -1;
    }
    return field.length ? (int32_t)number : -1;
}

double lines_real_number(const line_reader *lines, int64_t column) {
    /* A double holds any 15 digits and these powers exactly, so one division rounds as strtod does,
     * in a tenth of the time. */
    static const double powers[] = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
    oph_string field = lines->fields[column];
    const char *first = field.data + (field.data[0] == '-'), *end = field.data + field.length;
    const char *at = first;
    uint64_t digits = 0;
    while (is_digit(*at)) digits = digits * 10 + (*at++ - '0');
    bool has_whole_part = at > first;
    const char *fraction = at += *at == '.';
    while (is_digit(*at)) digits = digits * 10 + (*at++ - '0');
    if (at == end && has_whole_part && end - first <= 15) {
        double size = (double)digits / powers[end - fraction];
        return first == field.data ? size : -size;
    }
    if (field.data[0] == '\v' || field.data[0] == '\f') return NAN; /* strtod would read on */
    char *stop;
    double number = strtod_l(field.data, &stop, lines->locale);
    return stop == end ? number : NAN;
}

void lines_report(const line_reader *lines, const char *format, ...) {
    char reason[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    oph_fail(lines->file->call, OPH_BAD_FILE, "%s:%" PRId64 ": %s", lines->file->path,
             lines->number, reason);
}
