/* Comparing attributes and constants by value, whatever their kinds and element types. A constant
 * is given as a tensor attribute, and what is absent as an attribute of kind zero. */
#ifndef OPHOST_COMPILE_REWRITE_VALUES_H
#define OPHOST_COMPILE_REWRITE_VALUES_H

#include "tensor/attribute.h"

/* Whether `actual` has the elements of `expected`, rounded to its own type. If `rank` is not zero
 * they are axes, which may be counted from either end. */
bool values_equal(const oph_attribute *expected, const oph_attribute *actual, int32_t rank);

/* A copy as an attribute that an op takes, or NULL if that would change the value. */
MUST_USE oph_error *values_convert(struct arena *arena, const oph_attribute *value,
                                   const oph_attribute_info *wanted, oph_attribute **out_attribute);

#endif
