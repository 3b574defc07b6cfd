/* Making and removing hidden copies. */
#include "loader/copy.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"

/* A copy of NAME is called ".NAME.ophost-PID-XXXXXX". */
#define COPY_MARK ".ophost-"

struct copy {
    char *path;
    pid_t maker; /* a forked child leaves the file alone */
};

static void delete_copy(void *context) {
    const struct copy *copy = context;
    if (copy->maker == getpid()) unlink(copy->path);
}

/* Removes the copies of this file that dead processes left behind. */
static void sweep(const char *path, const char *name) {
    const char *prefix = text_add(TEXT(NAME_MAX + 16), ".%s" COPY_MARK, name);
    DIR *folder = opendir(text_add(TEXT(PATH_MAX), "%.*s", (int)(name - path), path));
    if (!folder) return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (strncmp(entry->d_name, prefix, strlen(prefix)) != 0) continue;
        char *end = NULL;
        long process = strtol(entry->d_name + strlen(prefix), &end, 10);
        if (*end == '-' && process > 0 && process <= INT_MAX && kill((pid_t)process, 0) != 0 &&
            errno == ESRCH)
            unlinkat(dirfd(folder), entry->d_name, 0);
    }
    closedir(folder);
}

static oph_error *fill(struct arena *arena, struct copy *copy, int to, int from) {
    NEED(arena_defer(arena, delete_copy, copy));
    off_t offset = 0;
    for (ssize_t sent; (sent = sendfile(to, from, &offset, 1 << 30));)
        if (sent < 0 && errno != EINTR)
            return error_from_errno(errno, "cannot make a copy beside it");
    return NULL;
}

oph_error *copy_create(struct arena *arena, const char *path, int file, const char **out_path,
                       int *out_file) {
    const char *name = path_file_name(path);
    sweep(path, name);
    struct copy *copy = ARENA_NEW(arena, struct copy, 1);
    NEED(copy);
    copy->maker = getpid();
    NEED(*out_path = copy->path = arena_format(arena, "%.*s.%s" COPY_MARK "%d-XXXXXX",
                                               (int)(name - path), path, name, (int)copy->maker));
    if ((*out_file = mkostemp(copy->path, O_CLOEXEC)) < 0)
        return errno == EACCES || errno == EROFS || errno == EPERM
                   ? NULL
                   : error_from_errno(errno, "cannot make a copy beside it");
    oph_error *error = fill(arena, copy, *out_file, file);
    if (error) close(*out_file);
    return error;
}

const char *copy_original_name(const char *name, size_t *out_length) {
    const char *mark = *name == '.' ? strstr(name + 1, COPY_MARK) : NULL;
    *out_length = mark ? (size_t)(mark - name - 1) : strlen(name);
    return mark ? name + 1 : name;
}
