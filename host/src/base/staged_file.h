/* A file that is written under a temporary name, and renamed when it is whole. It needs no host, so
 * the tools build it too. A function that fails returns false and sets errno. */
#ifndef OPHOST_BASE_STAGED_FILE_H
#define OPHOST_BASE_STAGED_FILE_H

#include <limits.h>
#include <stdbool.h>

/* It starts zeroed, and is discarded whatever happened. */
struct staged_file {
    bool is_open;
    bool replaces;
    int descriptor;
    char path[PATH_MAX];
    char temporary_path[PATH_MAX]; /* empty for a pipe or a device, and once renamed */
};

/* A file that is replaced keeps its permissions and the symbolic links to it. A pipe or a device is
 * written directly. */
bool staged_file_open(struct staged_file *file, const char *path);

/* The first closes the file and the second gives it its name. They are apart so that files which
 * belong together can all be whole before any replaces an old one. */
bool staged_file_finish(struct staged_file *file);
bool staged_file_publish(struct staged_file *file);

/* Removes the file unless it was published. */
void staged_file_discard(struct staged_file *file);

#endif
