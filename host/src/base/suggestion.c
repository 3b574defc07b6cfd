/* Suggestions. */
#include "base/suggestion.h"

#include <string.h>

enum { LONGEST_SUGGESTION = 64, TWO_EDITS_FROM = 8 };

static bool same_letter(char a, char b) {
    return a == b || (is_letter(a) && is_letter(b) && (a | 0x20) == (b | 0x20));
}

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

/* How many letters must be added, left out, changed or swapped with the next. Case is ignored. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    size_t rows[3][LONGEST_SUGGESTION + 1];
    for (size_t i = 0; i <= a_length; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (size_t j = 0; j <= b_length; j++) {
            row[j] = i + j;
            if (!i || !j) continue;
            row[j] = least(above[j - 1] + !same_letter(a[i - 1], b[j - 1]),
                           least(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                row[j] = least(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate) {
    const char *wanted = suggestion->wanted;
    size_t length = strnlen(candidate, LONGEST_SUGGESTION + 1);
    size_t wanted_length = strnlen(wanted, LONGEST_SUGGESTION + 1);
    if (length > LONGEST_SUGGESTION || wanted_length > LONGEST_SUGGESTION) return;
    size_t allowed = wanted_length < TWO_EDITS_FROM ? 1 : 2;
    bool is_abbreviation = suggestion->may_be_abbreviated && wanted_length &&
                           wanted_length < length && !strncasecmp(wanted, candidate, wanted_length);
    size_t distance = is_abbreviation ? 1 : edit_distance(wanted, wanted_length, candidate, length);
    if (distance > allowed || distance >= length) return;
    if (suggestion->best && distance >= suggestion->distance) return;
    suggestion->best = candidate;
    suggestion->distance = distance;
}

const char *suggestion_text(const struct suggestion *suggestion, struct text *text) {
    if (suggestion->best) text_add(text, " (did you mean \"%s\"?)", suggestion->best);
    return text->data;
}
