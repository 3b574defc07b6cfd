/* The results of a run, and comparisons between them. */
#ifndef OPHOST_CHECK_OUTCOME_H
#define OPHOST_CHECK_OUTCOME_H

#include "example.h"

/* A tensor is a copy in the catalog. A handle belongs to the host under test. */
struct outcome {
    const struct operand *outputs[MOST_OPERANDS];
    oph_value *values[MOST_OPERANDS];
    int count;
};

void outcome_clear(struct outcome *outcome);

/* Another order of summation may change a float by this much of the largest in its tensor. */
#define ROUNDING_TOLERANCE 0.01

/* Fails the check, saying that results differ `when`, unless they agree. Handles are not compared.
 * [any thread] */
void outcome_require_same(const struct outcome *first, const struct outcome *second,
                          double tolerance, const char *when);

/* Fails the check if an element is still FIRST_FILL in one, and SECOND_FILL in the other. */
void outcome_require_written(const struct outcome *first, const struct outcome *second);

#endif
