/* Messages, numbers and spelling. */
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

enum { LONGEST_SUGGESTION = 64 };

/* Levenshtein's distance, ignoring the case of ASCII letters. */
static size_t edit_distance(const char *a, const char *b, size_t b_length) {
    size_t row[LONGEST_SUGGESTION + 1];
    for (size_t j = 0; j <= b_length; j++) row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= b_length; j++) {
            size_t best = diagonal + ((*a | 0x20) != (b[j - 1] | 0x20));
            diagonal = row[j];
            if (row[j] + 1 < best) best = row[j] + 1;
            if (row[j - 1] + 1 < best) best = row[j - 1] + 1;
            row[j] = best;
        }
    }
    return row[b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate) {
    size_t length = strnlen(candidate, LONGEST_SUGGESTION + 1);
    size_t wanted_length = strnlen(suggestion->wanted, LONGEST_SUGGESTION + 1);
    if (length > LONGEST_SUGGESTION || wanted_length > LONGEST_SUGGESTION) return;
    size_t distance = edit_distance(suggestion->wanted, candidate, length);
    if (distance > (wanted_length + 2) / 3 || distance >= length) return;
    if (suggestion->best && distance >= suggestion->distance) return;
    suggestion->best = candidate;
    suggestion->distance = distance;
}

const char *suggestion_text(const struct suggestion *suggestion, struct text *text) {
    if (suggestion->best) text_add(text, " (did you mean \"%s\"?)", suggestion->best);
    return text->data;
}
