/* Splits a text file into lines of fields, however it was saved. */
#ifndef FST_LINES_H
#define FST_LINES_H

#include <stdbool.h>

#include "source.h"

enum { LINE_MAX_FIELDS = 5 };

typedef struct line_reader {
    const source *file;
    char *text; /* the whole file as UTF-8; give it to oph_free */
    const char *next;
    int64_t number;                     /* of the current line, from 1 */
    int64_t field_count;                /* may be above LINE_MAX_FIELDS */
    oph_string fields[LINE_MAX_FIELDS]; /* each is followed by white space or a zero */
} line_reader;

/* Reads the file, or fails if it is not text. `expected` says what it should have been. */
oph_code lines_open(source *file, const char *expected, line_reader *lines);

/* Moves to the next line that is not blank; false at the end. */
bool lines_next(line_reader *lines);

/* Records a failure of the current line, after the file's name and the line's number. */
OPH_PRINTF(2, 3) void lines_report(const line_reader *lines, const char *format, ...);
#define FAIL_LINE(lines, ...) (lines_report(lines, __VA_ARGS__), OPH_BAD_FILE)

/* The arguments for "%.*s" that quote a field, or the start of a long one. */
#define QUOTED(field) (int)((field).length < 80 ? (field).length : 80), (field).data

#endif
