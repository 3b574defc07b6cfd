/* Suggestions. */
#include "base/suggestion.h"

#include <string.h>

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
