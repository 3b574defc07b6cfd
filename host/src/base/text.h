/* Building text in a fixed buffer, and reading it whatever the locale. */
#ifndef OPHOST_BASE_TEXT_H
#define OPHOST_BASE_TEXT_H

#include <stdbool.h>

#include "base/error.h"

/* As with snprintf, `length` counts what did not fit too, and `data` always ends in a zero. */
struct text {
    char *data;
    size_t capacity;
    size_t length;
};

/* An empty text whose buffer lasts until the end of the enclosing block. */
#define TEXT(capacity) (&(struct text){(char[capacity]){0}, capacity, 0})

/* An empty text in the caller's buffer, which may have no capacity. */
struct text text_in(char *buffer, size_t capacity);

/* Appends, and returns the whole text. */
OPH_PRINTF(2, 3) const char *text_add(struct text *text, const char *format, ...);

/* The same for a plain string, many times faster. */
const char *text_append(struct text *text, const char *string);

/* Appends `separator` unless the text is empty. */
void text_separate(struct text *text, const char *separator);

/* strtod and strtof that read a decimal point whatever the embedder's locale. */
double text_to_double(const char *text, char **out_end);
float text_to_float(const char *text, char **out_end);

static inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* As in an identifier, so with the underscore. */
static inline bool is_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

static inline const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}

#endif
