/* A sort that, unlike qsort, is stable and stops at a deadline. */
#ifndef STD_BASIC_SORT_H
#define STD_BASIC_SORT_H

#include "common.h"

typedef struct std_ordering {
    /* Below, at or above zero, as item `a` comes before, with or after item `b`. */
    int (*compare)(const void *context, int64_t a, int64_t b);
    const void *context;
    int64_t work; /* of one comparison */
} std_ordering;

/* Sorts the numbers of `count` items. `spare` has room for as many. */
POLL_RESULT oph_code std_sort(poller *poll, std_ordering by, int64_t *items, int64_t count,
                              int64_t *spare);

#endif
