/* Text. */
#include "base/text.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct text text_in(char *buffer, size_t capacity) {
    if (capacity) buffer[0] = '\0';
    return (struct text){buffer, capacity, 0};
}

const char *text_add(struct text *text, const char *format, ...) {
    size_t room = text->length < text->capacity ? text->capacity - text->length : 0;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(room ? text->data + text->length : NULL, room, format, arguments);
    va_end(arguments);
    if (length > 0) text->length += (size_t)length;
    return text->data;
}

const char *text_append(struct text *text, const char *string) {
    size_t length = strlen(string);
    if (text->length + length >= text->capacity) return text_add(text, "%s", string);
    memcpy(text->data + text->length, string, length + 1);
    text->length += length;
    return text->data;
}

void text_separate(struct text *text, const char *separator) {
    if (text->length) text_append(text, separator);
}

/* glibc answers this with its built-in C locale, so it cannot fail and needs no freeing. */
static locale_t c_locale(void) {
    return newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

double text_to_double(const char *text, char **out_end) {
    return strtod_l(text, out_end, c_locale());
}

float text_to_float(const char *text, char **out_end) {
    return strtof_l(text, out_end, c_locale());
}
