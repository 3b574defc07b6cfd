/* Paths and folders. */
#ifndef OPHOST_BASE_PATH_H
#define OPHOST_BASE_PATH_H

#include <fnmatch.h>
#include <string.h>

#include "base/arena.h"

/* The absolute path, with no symbolic links, of a folder or of the folder that `path` names a file
 * in. The latter is NULL for a name such as /dev/stdin. */
MUST_USE oph_error *folder_resolve(struct arena *arena, const char *folder,
                                   const char **out_folder);
MUST_USE oph_error *folder_of(struct arena *arena, const char *path, const char **out_folder);

/* The folder of the file itself, where `path` is a symbolic link to it; otherwise NULL. */
MUST_USE oph_error *real_folder_of(struct arena *arena, const char *path, const char **out_folder);

/* What follows the last slash. */
static inline const char *path_file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Whether it is a name such as /dev/stdin. */
static inline bool path_names_descriptor(const char *path) {
    return fnmatch("/dev/std*", path, 0) == 0 || fnmatch("/dev/fd/*", path, 0) == 0 ||
           fnmatch("/proc/self/fd/*", path, 0) == 0;
}

/* Whether it is absolute, or leaves its folder by "..". That is judged by the spelling alone, so
 * the answer says nothing of what exists outside. */
bool path_climbs_out(const char *path);

#endif
