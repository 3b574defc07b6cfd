/* Paths and folders. */
#include "base/path.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

const char *path_file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool path_names_descriptor(const char *path) {
    return starts_with(path, "/dev/std") || starts_with(path, "/dev/fd/") ||
           starts_with(path, "/proc/self/fd/");
}

bool path_climbs_out(const char *path) {
    int64_t depth = 0;
    for (const char *name = path; *name && depth >= 0; name += strspn(name, "/")) {
        size_t length = strcspn(name, "/");
        if (length == 2 && starts_with(name, ".."))
            depth--;
        else if (length != 1 || *name != '.')
            depth++;
        name += length;
    }
    return depth < 0 || *path == '/';
}

oph_error *folder_resolve(struct arena *arena, const char *folder, const char **out_folder) {
    char resolved[PATH_MAX];
    if (!realpath(*folder ? folder : ".", resolved))
        return error_from_errno(errno, "cannot find the folder \"%s\"", folder);
    NEED(*out_folder = arena_string(arena, resolved));
    return NULL;
}

oph_error *folder_of(struct arena *arena, const char *path, const char **out_folder) {
    *out_folder = NULL;
    if (path_names_descriptor(path)) return NULL;
    const char *folder = arena_copy(arena, path, (size_t)(path_file_name(path) - path));
    NEED(folder);
    return folder_resolve(arena, folder, out_folder);
}
