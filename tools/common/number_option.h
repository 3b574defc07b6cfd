/* Reads an option that is a count, a size or a time. */
#ifndef OPHOST_COMMON_NUMBER_OPTION_H
#define OPHOST_COMMON_NUMBER_OPTION_H

#include "common/options.h"

typedef struct number_option {
    const char *name;
    const char *fallback; /* as it would be typed */
    /* Bytes may end in K, M or G. Seconds may have a fraction, and are kept as milliseconds. */
    enum { NUMBER_COUNT, NUMBER_BYTES, NUMBER_SECONDS } kind;
    int64_t lowest, highest;
    int64_t *value;
} number_option;

bool number_option_read(const arguments *given, const number_option *option, problem *why);

#endif
