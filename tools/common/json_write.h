/* Writes tensors and text as JSON, in the forms that common/json_read.h reads back.
 *
 * A float has the fewest digits that give it back, and always a point or an exponent; the rest are
 * the strings "NaN", "Infinity" and "-Infinity". A handle is the string of oph_tensor_format. In
 * text, each byte that is not UTF-8 becomes U+FFFD. Tensors go to a stream, because a tree would
 * take many times their memory and cannot hold a uint64. The caller checks ferror. */
#ifndef OPHOST_COMMON_JSON_WRITE_H
#define OPHOST_COMMON_JSON_WRITE_H

#include <jansson.h>
#include <stdio.h>

#include <ophost/host.h>

/* The elements, as nested lists. */
void write_json_tensor(FILE *stream, const oph_tensor *tensor);

/* The same for people: the middle of each long axis of a large tensor is left out. */
void write_tensor_summary(FILE *stream, const oph_tensor *tensor);

void write_json_element(FILE *stream, const oph_tensor *tensor, int64_t index);
void write_json_shape(FILE *stream, const oph_tensor *tensor);
void write_json_text(FILE *stream, const char *text);

/* As json_string, but for any bytes; null for NULL. */
json_t *json_from_text(const char *text);

#endif
