/* A file, gzipped or not, that is read through a small window. A mapping would add the whole file
 * to the process's memory, and would crash if the file shrank meanwhile.
 *
 * A reader either streams it once with source_stream, or calls source_make_seekable and then the
 * functions that follow that one. */
#ifndef FST_SOURCE_H
#define FST_SOURCE_H

#include <stdbool.h>

#include "../arrays.h"

enum { SOURCE_WINDOW_BYTES = 1 << 16 };

typedef struct source {
    oph_call *call;
    const char *path;
    int descriptor;
    struct gzFile_s *packed; /* NULL unless there may be more to unpack */
    uint64_t size;           /* while it is `packed`, the size on disk */
    uint64_t position;       /* a reader that seeks may set it to any up to `size` */
    list window;             /* at first, the start of the contents */
    uint64_t window_position;
} source;

/* Call source_close whether or not this succeeds. */
oph_code source_open(oph_call *call, const char *path, source *out_file);
void source_close(source *file);

/* Reads up to SOURCE_WINDOW_BYTES into `data`. The count is zero only at the end. */
oph_code source_stream(source *file, char *data, uint64_t *out_bytes);

/* Reads all that is left, into a list with room for a further byte. */
oph_code source_stream_rest(source *file, list *contents);

/* Unpacks a gzipped file into memory. The position must still be zero. */
oph_code source_make_seekable(source *file);

/* Fails unless `count` items follow the position. `what` names them in the message. */
oph_code source_expect(const source *file, uint64_t count, uint64_t item_bytes, const char *what);

oph_code source_skip(source *file, uint64_t count, uint64_t item_bytes, const char *what);
oph_code source_read(source *file, void *data, uint64_t bytes, const char *what);

/* Passes over at most SOURCE_WINDOW_BYTES, and lends them until the next call. */
oph_code source_take(source *file, uint64_t bytes, const char *what, const char **out_data);

#endif
