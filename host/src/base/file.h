/* Reading files by position, and writing them so that they appear only when whole. Errors name no
 * file unless stated, since the caller puts the name in front of all of its own. */
#ifndef OPHOST_BASE_FILE_H
#define OPHOST_BASE_FILE_H

#include "base/arena.h"

/* Bytes in a file or in memory. A file is never mapped: that would count against the process twice
 * while it is copied, and turn somebody else's truncation into SIGBUS. */
struct input {
    struct arena arena;
    uint64_t size;
    int descriptor;      /* of a regular file, or -1 */
    LIST(char *) blocks; /* of a pipe, which has no size until it has been read to its end */
    bool is_unbuffered;  /* set by a reader that jumps about */
    char *buffer;
    const char *window; /* the bytes from `window_start` that are at hand */
    uint64_t window_start;
    uint64_t window_size;
};

/* An input is closed even if opening it failed. */
struct input input_in_memory(oph_host *host, const void *data, uint64_t bytes);
MUST_USE oph_error *input_open(oph_host *host, const char *path, struct input *out_input);
void input_close(struct input *input);

/* Opens a regular file that lies in or under `folder`, which comes from folder_resolve, once all
 * symbolic links are followed. */
MUST_USE oph_error *input_open_inside(oph_host *host, const char *folder, const char *relative_path,
                                      struct input *out_input);

/* Copies a range that the caller has checked against `size`. Small reads are buffered. */
MUST_USE oph_error *input_read(struct input *input, uint64_t offset, void *to, uint64_t bytes);

/* The absolute path, with no symbolic links, of a folder or of the folder that `path` names a file
 * in. The latter is NULL for a name such as /dev/stdin. */
MUST_USE oph_error *folder_resolve(struct arena *arena, const char *folder,
                                   const char **out_folder);
MUST_USE oph_error *folder_of(struct arena *arena, const char *path, const char **out_folder);

/* What follows the last slash. */
const char *path_file_name(const char *path);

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
