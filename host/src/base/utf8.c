/* UTF-8. */
#include "base/utf8.h"

#include <assert.h>

/* Zero for what is not a character. */
static int encoded_length(uint32_t character) {
    if (character > 0x10ffff || (character >= 0xd800 && character <= 0xdfff)) return 0;
    return 1 + (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
}

int utf8_encode(uint32_t character, char *to) {
    static const uint8_t lead_bits[] = {0, 0, 0xc0, 0xe0, 0xf0};
    int length = encoded_length(character);
    for (int i = length - 1; i > 0; i--, character >>= 6) to[i] = (char)(0x80 | (character & 0x3f));
    if (length) to[0] = (char)(lead_bits[length] | character);
    return length;
}

int utf8_decode(const char *text, int64_t length, uint32_t *out_character) {
    assert(length > 0);
    uint8_t lead = (uint8_t)text[0];
    *out_character = lead;
    if (lead < 0x80) return 1;
    int needed = 2 + (lead >= 0xe0) + (lead >= 0xf0);
    if (lead < 0xc0 || lead >= 0xf8 || needed > length) return 0;
    uint32_t character = lead & (0x7fU >> needed);
    for (int i = 1; i < needed; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        character = character << 6 | (text[i] & 0x3f);
    }
    *out_character = character;
    return encoded_length(character) == needed ? needed : 0;
}

int64_t utf8_count(oph_string text) {
    int64_t count = 0;
    for (int64_t at = 0; at < text.length; count++) {
        uint32_t character = 0;
        int length = utf8_decode(text.data + at, text.length - at, &character);
        if (!length) return -1;
        at += length;
    }
    return count;
}
