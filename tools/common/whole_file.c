/* A file that appears under its name only when it is whole. */
#include "common/whole_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool open_stream(whole_file *file, const char *path) {
    struct stat status;
    bool exists = stat(path, &status) == 0;
    bool in_place = exists && !S_ISREG(status.st_mode);
    /* Replace what a link points to, and not the link. */
    file->path = exists && !in_place ? realpath(path, NULL) : strdup(path);
    if (!file->path) return false;
    if (in_place) {
        file->stream = fopen(path, "we");
        return file->stream;
    }
    char *temporary = NULL;
    if (asprintf(&temporary, "%s.%d.part", file->path, (int)getpid()) < 0) return false;
    file->stream = fopen(temporary, "wxe");
    if (file->stream)
        file->temporary = temporary;
    else
        free(temporary);
    return file->stream;
}

bool whole_file_open(whole_file *file, const char *path, problem *why) {
    *file = (whole_file){0};
    if (open_stream(file, path)) return true;
    problem_from_errno(why, "cannot write %s", path);
    whole_file_discard(file);
    return false;
}

bool whole_file_commit(whole_file *file, problem *why) {
    bool written = !ferror(file->stream);
    written &= fclose(file->stream) == 0;
    file->stream = NULL;
    if (written && file->temporary) written = rename(file->temporary, file->path) == 0;
    if (!written) problem_from_errno(why, "cannot write %s", file->path);
    whole_file_discard(file);
    return written;
}

void whole_file_discard(whole_file *file) {
    if (file->stream) (void)fclose(file->stream);
    if (file->temporary) unlink(file->temporary);
    free(file->temporary);
    free(file->path);
    *file = (whole_file){0};
}

bool make_folders(const char *path, problem *why) {
    char *partial = NULL;
    if (asprintf(&partial, "%s/", path) < 0) return problem_set(why, "out of memory");
    bool made = true;
    for (char *slash = strchr(partial + 1, '/'); made && slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        made = mkdir(partial, 0777) == 0 || errno == EEXIST;
        *slash = '/';
    }
    /* With its last slash, the path fails to resolve if it names a file. */
    made = made && access(partial, F_OK) == 0;
    if (!made) problem_from_errno(why, "cannot make the folder %s", path);
    free(partial);
    return made;
}
