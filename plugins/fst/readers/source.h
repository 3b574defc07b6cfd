/* A file that is read through a small window. A mapping would add the whole file to the process's
 * memory, and would crash if the file shrank meanwhile. */
#ifndef FST_SOURCE_H
#define FST_SOURCE_H

#include "arrays.h"

enum { SOURCE_WINDOW_BYTES = 1 << 16 };

typedef struct source {
    oph_call *call;
    const char *path;
    int descriptor;
    uint64_t size;
    uint64_t position; /* a reader may set it to any earlier one */
    char *window;
    uint64_t window_begin;
    uint64_t window_end;
} source;

/* Call source_close whether or not this succeeds. */
oph_code source_open(oph_call *call, const char *path, source *out_file);
void source_close(source *file);

/* Fails unless `count` items follow the position. `what` names them in the message. */
oph_code source_expect(const source *file, uint64_t count, uint64_t item_bytes, const char *what);

oph_code source_skip(source *file, uint64_t count, uint64_t item_bytes, const char *what);
oph_code source_read(source *file, void *data, uint64_t bytes, const char *what);

/* Passes over at most SOURCE_WINDOW_BYTES, and lends them until the next call. */
oph_code source_take(source *file, uint64_t bytes, const char *what, const char **out_data);

#endif
