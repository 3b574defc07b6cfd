/* Splits a text file into lines of fields. It takes UTF-8, UTF-16 with a byte order mark, and the
 * line ends of Unix, Windows and the classic Mac. */
#include "lines.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { DOS_END_OF_FILE = 0x1a };

static char *put_utf8(char *out, uint32_t point) {
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int trailing = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(leads[trailing] | point >> 6 * trailing);
    while (trailing--) *out++ = (char)(0x80 | (point >> 6 * trailing & 0x3f));
    return out;
}

static uint32_t utf16_unit(const char *text, uint64_t index) {
    int is_big_endian = text[0] == '\xfe';
    return (uint8_t)text[2 * index + is_big_endian] | (uint8_t)text[2 * index + !is_big_endian]
                                                          << 8;
}

static oph_code convert_utf16(line_reader *lines, uint64_t *bytes) {
    uint64_t units = *bytes / 2;
    char *converted = array_create(lines->file->call, units + 1, 3);
    if (!converted) return OPH_OUT_OF_MEMORY;
    char *out = converted;
    for (uint64_t i = 0; i < units; i++) {
        uint32_t point = utf16_unit(lines->text, i);
        uint32_t low = i + 1 < units ? utf16_unit(lines->text, i + 1) : 0;
        if ((point & 0xfc00) == 0xd800 && (low & 0xfc00) == 0xdc00) {
            point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
            i++;
        }
        out = put_utf8(out, point);
    }
    oph_free(lines->file->call, lines->text);
    lines->text = converted;
    *bytes = out - converted;
    return OPH_OK;
}

oph_code lines_open(source *file, const char *expected, line_reader *lines) {
    uint64_t bytes = file->size;
    *lines = (line_reader){.file = file, .text = array_create(file->call, bytes + 1, 1)};
    if (!lines->text) return OPH_OUT_OF_MEMORY;
    TRY(source_read(file, lines->text, bytes, "the text"));
    if (bytes && bytes % 2 == 0 && utf16_unit(lines->text, 0) == 0xfeff) {
        TRY(convert_utf16(lines, &bytes));
    }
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
