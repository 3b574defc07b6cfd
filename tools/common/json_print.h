/* Prints nested JSON for people and programs, with one member or item on a line. */
#ifndef OPHOST_COMMON_JSON_PRINT_H
#define OPHOST_COMMON_JSON_PRINT_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Start one as `{.stream = stdout}`. The caller checks ferror. */
typedef struct json_printer {
    FILE *stream;
    int depth;
    bool has_items; /* in the innermost list or object */
} json_printer;

/* In each, `name` is that of a member, and is NULL in a list and for the root. */

/* `bracket` is one of [ and {, and then of ] and }. */
void json_print_open(json_printer *out, const char *name, char bracket);
void json_print_close(json_printer *out, char bracket);

void json_print_text(json_printer *out, const char *name, const char *text); /* NULL is null */
void json_print_integer(json_printer *out, const char *name, int64_t integer);
void json_print_number(json_printer *out, const char *name, double number); /* to 6 digits */
void json_print_bool(json_printer *out, const char *name, bool value);

#endif
