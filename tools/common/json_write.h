/* Writes tensors and text as JSON, in the forms that common/json_read.h reads back.
 *
 * A float has the fewest digits that give it back, and always a point or an exponent; the rest are
 * the strings "NaN", "Infinity" and "-Infinity". A handle is the string of oph_tensor_format. In
 * text, each byte that is not UTF-8 becomes U+FFFD. The caller checks ferror. */
#ifndef OPHOST_COMMON_JSON_WRITE_H
#define OPHOST_COMMON_JSON_WRITE_H

#include <stdio.h>

#include <ophost/host.h>

/* The elements, as nested lists. */
void write_json_tensor(FILE *stream, const oph_tensor *tensor);

/* The same for people: the middle of each long axis of a large tensor is left out. */
void write_tensor_summary(FILE *stream, const oph_tensor *tensor);

void write_json_element(FILE *stream, const oph_tensor *tensor, int64_t index);
void write_json_shape(FILE *stream, const oph_tensor *tensor);
void write_json_text(FILE *stream, const char *text);

#endif
