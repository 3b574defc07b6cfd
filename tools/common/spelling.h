/* Finds the name that a mistyped word was meant to be. */
#ifndef OPHOST_COMMON_SPELLING_H
#define OPHOST_COMMON_SPELLING_H

#include <stdbool.h>

/* Whether `typed` is the start of `name`, or is one slip away from it: a letter added, left out,
 * changed or swapped with the next. Case is ignored. */
bool resembles(const char *typed, const char *name);

#endif
