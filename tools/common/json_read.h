/* Makes tensors from JSON.
 *
 * Nothing is narrowed silently. A number with a point or an exponent is rounded to the nearest of a
 * float type, but may not overflow or vanish; every other conversion is exact or an error. What
 * Jansson cannot hold as a number comes as a string: "NaN", "Infinity", "-Infinity", whole
 * numbers beyond int64, and (to be refused) numbers beyond float64. */
#ifndef OPHOST_COMMON_JSON_READ_H
#define OPHOST_COMMON_JSON_READ_H

#include <jansson.h>

#include "common/problem.h"

/* The nesting of `literal` gives the shape, and an empty list takes its further dimensions from
 * `type`. The host checks the shape later. Where `type` is NULL or has no dtype, the elements
 * decide: bool, string, int64, or float32 if any has a point. */
bool tensor_from_json(oph_host *host, const json_t *literal, const oph_type *type,
                      oph_value **out_value, problem *why);

/* The same from text, in which numbers that come as strings may also be left unquoted. */
bool tensor_from_json_text(oph_host *host, const char *text, const oph_type *type,
                           oph_value **out_value, problem *why);

/* As json_loadb, but it takes those unquoted numbers too, as Python writes them, and passes over
 * a UTF-8 byte-order mark. */
json_t *json_load_wide(const char *data, size_t length, json_error_t *error);

#endif
