/* Splits a text file into lines of fields. It takes UTF-8, UTF-16 with a byte order mark, and the
 * line ends of Unix, Windows and the classic Mac. */
#include "lines.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "uninstalled/encoding.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { DOS_END_OF_FILE = 0x1a };

static oph_code convert_utf16(line_reader *lines, size_t *bytes) {
    const source *file = lines->file;
    char *converted = array_create(file->call, *bytes + 1, 2);
    if (!converted) return OPH_OUT_OF_MEMORY;
    bool is_valid = utf16_to_utf8(lines->text, bytes, converted);
    oph_free(file->call, lines->text);
    lines->text = converted;
    if (is_valid) return OPH_OK;
    return FAIL(file->call, OPH_BAD_FILE, "%s starts as UTF-16, but is not valid UTF-16",
                file->path);
}

oph_code lines_open(source *file, const char *expected, line_reader *lines) {
    size_t bytes = file->size;
    *lines = (line_reader){.file = file, .text = array_create(file->call, bytes + 1, 1)};
    if (!lines->text) return OPH_OUT_OF_MEMORY;
    TRY(source_read(file, lines->text, bytes, "the text"));
    const char *advice = compression_advice(lines->text, bytes);
    if (advice) return FAIL(file->call, OPH_UNSUPPORTED, "%s %s", file->path, advice);
    if (starts_with_utf16_mark(lines->text, bytes)) TRY(convert_utf16(lines, &bytes));
    if (bytes && lines->text[bytes - 1] == DOS_END_OF_FILE) bytes--;
    if (memchr(lines->text, '\0', bytes)) {
        return FAIL(file->call, OPH_BAD_FILE,
                    "%s is not %s: it is not text, and does not start as OpenFst's binary files do",
                    file->path, expected);
    }
    lines->text[bytes] = '\0';
    lines->next = lines->text;
    return OPH_OK;
}

static bool is_blank(char character) {
    return character == ' ' || character == '\t';
}

static bool ends_line(char character) {
    return character == '\n' || character == '\r' || character == '\0';
}

bool lines_next(line_reader *lines) {
    const char *at = lines->next;
    lines->field_count = 0;
    while (*at && !lines->field_count) {
        lines->number++;
        /* Files that were joined have a mark at the start of each part. */
        if (strncmp(at, BYTE_ORDER_MARK, 3) == 0) at += 3;
        for (;;) {
            while (is_blank(*at)) at++;
            if (ends_line(*at)) break;
            const char *field = at;
            while (!is_blank(*at) && !ends_line(*at)) at++;
            if (lines->field_count < LINE_MAX_FIELDS) {
                lines->fields[lines->field_count] = (oph_string){field, at - field};
            }
            lines->field_count++;
        }
        if (*at == '\r') at++;
        if (*at == '\n') at++;
    }
    lines->next = at;
    return lines->field_count > 0;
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
