/* A stack of blocks. */
#include "keep.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "child.h"

static struct kept {
    struct kept *older;
    max_align_t memory[];
} * newest;

void *keep(size_t bytes) {
    struct kept *kept = calloc(1, sizeof *kept + bytes);
    if (!kept) child_give_up("out of memory");
    kept->older = newest;
    newest = kept;
    return kept->memory;
}

char *keep_text(const char *format, ...) {
    va_list arguments;
    char *formatted = NULL;
    va_start(arguments, format);
    int length = vasprintf(&formatted, format, arguments);
    va_end(arguments);
    if (length < 0) child_give_up("out of memory");
    char *text = memcpy(keep((size_t)length + 1), formatted, (size_t)length);
    free(formatted);
    return text;
}

const void *keep_mark(void) {
    return newest;
}

void keep_rewind(const void *mark) {
    while (newest != mark) {
        struct kept *older = newest->older;
        free(newest);
        newest = older;
    }
}
