/* The forms in which a file's contents may have been saved. The host, the tools and the OpenFst
 * plugin all read files, and this folder is one that they all see. It is no part of the ABI. */
#ifndef OPHOST_UNINSTALLED_ENCODING_H
#define OPHOST_UNINSTALLED_ENCODING_H

#include <iconv.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { COMPRESSION_MAGIC_LENGTH = 6 };

static inline bool starts_with_magic(const char *data, size_t length, const char *magic) {
    return length >= strlen(magic) && memcmp(data, magic, strlen(magic)) == 0;
}

/* What to say after the name of a compressed file, given its first bytes. Otherwise NULL. */
static inline const char *compression_advice(const char *start, size_t length) {
    static const struct {
        const char *magic, *advice;
    } formats[] = {
        {"\x1f\x8b", "is compressed (gzipped); unpack it with gunzip"},
        {"\xfd\x37zXZ", "is compressed; unpack it with unxz"},
        {"\x28\xb5\x2f\xfd", "is compressed; unpack it with unzstd"},
        {"BZh91A", "is compressed; unpack it with bunzip2"},
    };
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (starts_with_magic(start, length, formats[i].magic)) return formats[i].advice;
    return NULL;
}

static inline bool starts_with_utf16_mark(const char *text, size_t length) {
    return starts_with_magic(text, length, "\xff\xfe") ||
           starts_with_magic(text, length, "\xfe\xff");
}

/* Converts text that starts with that mark, and leaves the mark out. `to` has room for twice
 * `*length`, which becomes the length of the result. False if the text is not valid UTF-16. */
static inline bool utf16_to_utf8(const char *text, size_t *length, char *to) {
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1) return false;
    char *from = (char *)text, *end = to;
    size_t left = *length, room = 2 * *length;
    bool converted = iconv(converter, &from, &left, &end, &room) != (size_t)-1;
    (void)iconv_close(converter);
    *length = (size_t)(end - to);
    return converted;
}

#endif
