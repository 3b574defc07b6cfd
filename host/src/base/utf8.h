/* UTF-8, one character at a time. */
#ifndef OPHOST_BASE_UTF8_H
#define OPHOST_BASE_UTF8_H

#include <ophost/tensor.h>

enum { UTF8_LONGEST = 4 };

/* Writes a character and returns its length, or zero for a surrogate or what is beyond Unicode. */
int utf8_encode(uint32_t character, char *to);

/* Reads the character that a non-empty text starts with and returns its length, or zero if it is
 * not well formed. */
int utf8_decode(const char *text, int64_t length, uint32_t *out_character);

/* The number of characters, or -1 if the text is not well formed. */
int64_t utf8_count(oph_string text);

#endif
