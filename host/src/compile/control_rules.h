/* What If, Loop and Scan ask of their values. It is checked on inferred types, and again in a run.
 */
#ifndef OPHOST_COMPILE_CONTROL_RULES_H
#define OPHOST_COMPILE_CONTROL_RULES_H

#include "tensor/type.h"

/* Checks an axis of the value `name`, and counts it from the front. */
MUST_USE oph_error *scan_axis_resolve(const char *name, int64_t axis, int32_t rank,
                                      int32_t *out_axis);

/* Checks that two sequences can have as many steps. */
MUST_USE oph_error *scan_check_lengths(const char *name, oph_dim length, const char *other_name,
                                       oph_dim other_length);

/* The error for a condition or a trip count, whose type reads `given`, that is not one `dtype`. */
COLD MUST_USE NON_NULL oph_error *control_not_single(const char *what, const char *name,
                                                     const char *given, oph_dtype dtype);

/* Checks that values of this type can be stacked along a new axis. */
MUST_USE oph_error *stack_check_item(const char *name, oph_dtype dtype, int32_t rank);

#endif
