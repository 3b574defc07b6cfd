/* Reading files by position. Errors name no file, since the caller puts the name in front of all of
 * its own. */
#ifndef OPHOST_BASE_INPUT_H
#define OPHOST_BASE_INPUT_H

#include "base/arena.h"

/* Bytes in a file or in memory. A file is never mapped: that would count against the process twice
 * while it is copied, and turn somebody else's truncation into SIGBUS. */
struct input {
    struct arena arena;
    uint64_t size;
    int descriptor;         /* of a regular file, or -1 */
    uint64_t device, inode; /* which tell one regular file from another */
    LIST(char *) blocks;    /* of a pipe, which has no size until it has been read to its end */
    bool is_unbuffered;     /* set by a reader that jumps about */
    char *buffer;
    const char *window; /* the bytes from `window_start` that are at hand */
    uint64_t window_start;
    uint64_t window_size;
};

/* An input is closed even if opening it failed. */
struct input input_in_memory(oph_host *host, const void *data, uint64_t bytes);
MUST_USE oph_error *input_open(oph_host *host, const char *path, struct input *out_input);
void input_close(struct input *input);

/* Opens a regular file by its path from `folder`. Once all symbolic links are followed, it must lie
 * in or under that folder or `other_folder`, which may be NULL. Both come from folder_resolve. */
MUST_USE oph_error *input_open_inside(oph_host *host, const char *folder, const char *other_folder,
                                      const char *relative_path, struct input *out_input);

/* Fails, and says how to unpack it, if it starts as a file of gzip or the like does. */
MUST_USE oph_error *input_refuse_compressed(struct input *input);

/* Copies a range that the caller has checked against `size`. Small reads are buffered. */
MUST_USE oph_error *input_read(struct input *input, uint64_t offset, void *to, uint64_t bytes);

#endif
