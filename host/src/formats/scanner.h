/* The words of ONNX's text syntax. Each function first skips spaces and comments. */
#ifndef OPHOST_FORMATS_SCANNER_H
#define OPHOST_FORMATS_SCANNER_H

#include "base/input.h"

/* To look ahead, scan a copy. */
struct scanner {
    const char *start;
    const char *end; /* where a zero byte stands */
    const char *at;
    const char *token; /* the start of what was last looked at, which an error points to */
    const char *counted;
    int64_t line; /* at `counted` */
};

/* Reads all of the input into its arena, as UTF-8 with plain newlines and no byte order mark. */
MUST_USE oph_error *scanner_open(struct input *input, struct scanner *out_scanner);

/* Puts "line:column: " in front of an error. */
MUST_USE oph_error *scanner_locate(const struct scanner *scanner, oph_error *error);

/* The line of what comes next. */
int64_t scanner_line(struct scanner *scanner);

/* The next character, or zero at the end. */
char scan_peek(struct scanner *scanner);
bool scan_at_end(struct scanner *scanner);

/* Takes the punctuation if it comes next. */
bool scan_accept(struct scanner *scanner, const char *punctuation);
MUST_USE oph_error *scan_expect(struct scanner *scanner, const char *punctuation);

/* "expected <expected>, but found <what comes next>". */
MUST_USE NON_NULL oph_error *scan_unexpected(struct scanner *scanner, const char *expected);

/* The identifier that comes next, with no zero after it, or an empty string. */
oph_string scan_peek_word(struct scanner *scanner);
oph_string scan_word(struct scanner *scanner);

/* A name is an identifier or a quoted string. */
bool scan_sees_name(struct scanner *scanner);
MUST_USE oph_error *scan_name(struct scanner *scanner, struct arena *arena, const char **out_name);
MUST_USE oph_error *scan_string(struct scanner *scanner, struct arena *arena,
                                oph_string *out_string);

/* Passes over a quoted string if one comes next and is closed. */
bool scan_skip_string(struct scanner *scanner);

/* Passes over anything up to one of the characters in `stops` that is outside strings and brackets.
 * Returns false if the text ends, or a bracket closes, before that. */
bool scan_skip_to(struct scanner *scanner, const char *stops);

/* What comes next. inf, infinity and nan, in any case, are real numbers. */
enum number_kind { NOT_A_NUMBER, WHOLE_NUMBER, REAL_NUMBER };
enum number_kind scan_peek_number(struct scanner *scanner);

/* An unsigned number is given as its bits. A whole number will do for a real one. */
MUST_USE oph_error *scan_integer(struct scanner *scanner, bool is_signed, int64_t *out_integer);
MUST_USE oph_error *scan_float(struct scanner *scanner, float *out_float);
MUST_USE oph_error *scan_double(struct scanner *scanner, double *out_double);

#endif
