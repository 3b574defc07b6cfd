/* Buffered writing to a staged file. Errors name no file, since the caller puts the
 * name in front of all of its own. */
#ifndef OPHOST_BASE_OUTPUT_H
#define OPHOST_BASE_OUTPUT_H

#include "base/arena.h"
#include "base/staged_file.h"

/* A file being written. It starts zeroed, and is closed whatever happened. */
struct output {
    struct arena arena;
    struct staged_file file;
    int failure; /* the first errno */
    char *buffer;
    size_t buffered;
};

MUST_USE oph_error *output_open(oph_host *host, const char *path, struct output *output);

/* A failure is kept for output_finish. NULL writes zeros. */
void output_write(struct output *output, const void *data, uint64_t bytes);

/* As staged_file_finish and staged_file_publish. */
MUST_USE oph_error *output_finish(struct output *output);
MUST_USE oph_error *output_publish(struct output *output);

/* Removes the file unless it was published. */
void output_close(struct output *output);

#endif
