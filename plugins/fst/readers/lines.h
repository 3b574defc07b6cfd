/* Splits a text file into lines of fields, however it was saved. */
#ifndef FST_LINES_H
#define FST_LINES_H

#include <locale.h>

#include "../../shared/polling.h"
#include "source.h"

enum { LINE_MAX_BYTES = 1 << 20, FIELD_READABLE_BYTES = 16 };

/* All zeros may be given to lines_close. */
typedef struct line_reader {
    /* The current line, which is never blank. Each field is followed by white space, and
     * FIELD_READABLE_BYTES may be read from its start however short it is. */
    const oph_string *fields;
    int64_t field_count; /* zero at the end of the file */
    int64_t number;      /* from 1 */

    source *file;
    const char *expected;
    list text;          /* UTF-8: a part of the file, or all if it was UTF-16 */
    uint64_t next;      /* in `text`, the start of the next line */
    uint64_t complete;  /* in `text`, the end of the last whole line */
    bool has_read_all;  /* of the file */
    list field_storage; /* of `fields` */
    locale_t locale;    /* the embedder's may have a decimal comma */
    poller poll;
} line_reader;

/* Moves to the first line, or fails if the file is not text or has no line. `expected` says what
 * it should have been. */
oph_code lines_open(source *file, const char *expected, line_reader *lines);
void lines_close(line_reader *lines);

oph_code lines_next(line_reader *lines);

/* Whether the current line is just `text`. */
bool line_is(const line_reader *lines, const char *text);

/* Whether the current line, or another in the first SOURCE_WINDOW_BYTES, is just `text`. */
bool lines_start_with(const line_reader *lines, const char *text);

bool field_is(oph_string field, const char *text);

/* A whole number from 0 to INT32_MAX, or else -1. */
int32_t field_whole_number(oph_string field);

/* Any number that strtod reads, or else NaN. */
double lines_real_number(const line_reader *lines, int64_t column);

/* Records a failure of the current line, after the file's name and the line's number. */
OPH_PRINTF(2, 3) void lines_report(const line_reader *lines, const char *format, ...);
#define FAIL_LINE(lines, ...) (lines_report(lines, __VA_ARGS__), OPH_BAD_FILE)

/* The arguments for "%.*s" that quote a field, or the start of a long one. */
#define QUOTED(field) (int)((field).length < 80 ? (field).length : 80), (field).data

#endif
