/* Makes tensors from JSON.
 *
 * Nothing is narrowed silently. A number with a point or an exponent is rounded to the nearest of a
 * float type, but may not overflow or vanish; every other conversion is exact or an error. What
 * some writers cannot give as a number may come as a string: "NaN", "Infinity", "-Infinity" and
 * whole numbers beyond int64. */
#ifndef OPHOST_COMMON_JSON_READ_H
#define OPHOST_COMMON_JSON_READ_H

#include "common/json.h"

/* The nesting of `literal` gives the shape, and an empty list takes its further dimensions from
 * `type`. The host checks the shape later. Where `type` is NULL or has no dtype, the elements
 * decide: bool, string, int64, or float32 if any has a point.
 *
 * A list's text is streamed into the tensor, so two threads must not read one literal at once. */
bool tensor_from_json(oph_host *host, const json_value *literal, const oph_type *type,
                      oph_value **out_value, problem *why);

/* The same for what a program wrote, which spells a float as it pleases: each number for a float
 * type is read as a double and rounded to the nearest, and is refused only if it overflows. */
bool tensor_from_json_rounded(oph_host *host, const json_value *literal, oph_dtype dtype,
                              oph_value **out_value, problem *why);

/* The most elements for which reading the literal allocates. */
int64_t json_count_elements(const json_value *literal);

bool tensor_from_json_text(oph_host *host, const char *text, const oph_type *type,
                           oph_value **out_value, problem *why);

#endif
