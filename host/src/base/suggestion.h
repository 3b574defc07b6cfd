/* Guessing what a misspelt name was meant to be. It needs no host, so the tools build it too. */
#ifndef OPHOST_BASE_SUGGESTION_H
#define OPHOST_BASE_SUGGESTION_H

#include "base/text.h"

/* Start one as `{.wanted = name}`, and offer it each name that exists. */
struct suggestion {
    const char *wanted;
    bool may_be_abbreviated; /* so the start of a name is close to it */
    const char *best;        /* or NULL */
    size_t distance;
};
void suggestion_offer(struct suggestion *suggestion, const char *candidate);

/* Appends ` (did you mean "best"?)` if a name was close, and returns the whole text. */
const char *suggestion_text(const struct suggestion *suggestion, struct text *text);

#endif
