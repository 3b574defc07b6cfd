/* Writing files so that they appear only when whole. Errors name no file, since the caller puts the
 * name in front of all of its own. */
#ifndef OPHOST_BASE_OUTPUT_H
#define OPHOST_BASE_OUTPUT_H

#include "base/arena.h"

/* A file being written. It starts zeroed, and is closed whatever happened. */
struct output {
    struct arena arena;
    const char *path;
    const char *temporary_path; /* NULL for a pipe or a device, and once renamed */
    bool is_open;
    bool replaces;
    int descriptor;
    int failure; /* the first errno */
    char *buffer;
    size_t buffered;
};

MUST_USE oph_error *output_open(oph_host *host, const char *path, struct output *output);

/* A failure is kept for output_finish. NULL writes zeros. */
void output_write(struct output *output, const void *data, uint64_t bytes);

/* The first makes the file whole and the second gives it its name. They are apart so that files
 * which belong together can all be whole before any replaces an old one. */
MUST_USE oph_error *output_finish(struct output *output);
MUST_USE oph_error *output_publish(struct output *output);

/* Removes the file unless it was published. */
void output_close(struct output *output);

#endif
