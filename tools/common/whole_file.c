/* Streams to staged files, and the folders for them. */
#include "common/whole_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The stream has a descriptor of its own to close. */
static bool open_stream(whole_file *file, const char *path) {
    if (!(file->path = strdup(path)) || !staged_file_open(&file->staged, path)) return false;
    int descriptor = fcntl(file->staged.descriptor, F_DUPFD_CLOEXEC, 0);
    if (descriptor >= 0 && !(file->stream = fdopen(descriptor, "w"))) (void)close(descriptor);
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
    written = written && staged_file_finish(&file->staged) && staged_file_publish(&file->staged);
    if (!written) problem_from_errno(why, "cannot write %s", file->path);
    whole_file_discard(file);
    return written;
}

void whole_file_discard(whole_file *file) {
    if (file->stream) (void)fclose(file->stream);
    staged_file_discard(&file->staged);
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
