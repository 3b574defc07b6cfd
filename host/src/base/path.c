/* Paths and folders. */
#include "base/path.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

bool path_climbs_out(const char *path) {
    int64_t depth = 0;
    for (const char *name = path; *name && depth >= 0; name += strspn(name, "/")) {
        size_t length = strcspn(name, "/");
        if (length == 2 && strncmp(name, "..", 2) == 0)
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

oph_error *real_folder_of(struct arena *arena, const char *path, const char **out_folder) {
    *out_folder = NULL;
    struct stat status;
    char resolved[PATH_MAX];
    bool is_link = lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
    if (!is_link || path_names_descriptor(path) || !realpath(path, resolved)) return NULL;
    return folder_of(arena, resolved, out_folder);
}
