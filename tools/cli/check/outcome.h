/* The results of a run, and comparisons between them. */
#ifndef OPHOST_CHECK_OUTCOME_H
#define OPHOST_CHECK_OUTCOME_H

#include "examples/example.h"

/* A tensor is a copy in the catalog. A handle belongs to the host under test. A run that failed has
 * no values. */
struct outcome {
    const struct operand *outputs[MOST_OPERANDS];
    oph_value *values[MOST_OPERANDS]; /* NULL for a handle that has been taken */
    int count;
};

void outcome_clear(struct outcome *outcome);

/* Tolerances for floats, as parts of the largest in a tensor. Sums may be taken in another order
 * with more threads, and even on memory that is aligned otherwise. */
#define ROUNDING_TOLERANCE 0.01
#define LAYOUT_TOLERANCE 0.001

/* A tolerance that is not zero, raised for bfloat16 to two units in its last place. */
double tolerance_for(oph_dtype dtype, double tolerance);

double largest_finite(const oph_tensor *tensor);

/* NULL if each float is within its own margin, and all else is the same; or else words, with `link`
 * between the two. An infinite margin allows anything. */
const char *difference_beyond(const char *name, const oph_tensor *first, const oph_tensor *second,
                              const double *margins, const char *link);

/* NULL if they agree; or else words that last until this thread's next call. Handles are not
 * compared. [any thread] */
const char *outcome_difference(const struct outcome *first, const struct outcome *second,
                               double tolerance);

/* Fails the check, saying that results differ `when`, unless they agree. [any thread] */
void outcome_require_same(const struct outcome *first, const struct outcome *second,
                          double tolerance, const char *when);

/* Fails the check if an element still has the first layout's fill in one, and the second's in the
 * other. */
void outcome_require_written(const struct outcome *first, const struct outcome *second);

/* Fails the check unless each element is within `tolerance` * (1 + |expected|). */
void require_expected(const char *name, const oph_tensor *actual, const oph_tensor *expected,
                      double tolerance);

#endif
