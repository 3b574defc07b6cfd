/* numpy.isclose for runs of elements, in the precision in which NumPy works it out. */
#ifndef OPHOST_CLI_COMPARE_CLOSENESS_H
#define OPHOST_CLI_COMPARE_CLOSENESS_H

#include <stdbool.h>

#include <ophost/tensor.h>

enum { LONGEST_RUN = 1024 };

typedef struct tolerance {
    double relative;
    double absolute;
    bool equal_nan;
} tolerance;

/* Elements as oph_npy_read gives them. */
typedef struct element_run {
    oph_dtype dtype;
    int64_t bytes; /* of each */
    char *data;
} element_run;

typedef struct gaps {
    int64_t differing;
    /* The greatest distance between elements that differ, or between any if none does. It is
     * infinite for a NaN, and zero for strings. */
    double worst;
} gaps;

/* Compares at most LONGEST_RUN elements of each side, which are both strings or both numbers. The
 * second side is the reference. */
gaps gaps_between(const element_run sides[2], int64_t first, int64_t count,
                  const tolerance *allowed);

static inline bool is_worse(gaps a, gaps b) {
    return !a.differing != !b.differing ? a.differing != 0 : a.worst > b.worst;
}

#endif
