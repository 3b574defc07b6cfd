/* Files that appear only when whole. */
#include "base/staged_file.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/path.h"

static bool fits_path(int length) {
    if (length >= PATH_MAX) errno = ENAMETOOLONG;
    return length < PATH_MAX;
}

/* Not mkstemp, whose mode ignores the umask. The name is short whatever the file's own is. */
static bool create_temporary(struct staged_file *file, mode_t mode) {
    enum { ATTEMPTS = 100 };
    int folder_length = (int)(path_file_name(file->path) - file->path);
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (!fits_path(snprintf(file->temporary_path, PATH_MAX, "%.*s.ophost-%d-%" PRId64 ".tmp",
                                folder_length, file->path, (int)gettid(),
                                clock_precise() + attempt)))
            break;
        file->descriptor =
            open(file->temporary_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if ((file->is_open = file->descriptor >= 0)) return true;
        if (errno != EEXIST) break;
    }
    file->temporary_path[0] = '\0';
    return false;
}

bool staged_file_open(struct staged_file *file, const char *path) {
    assert(!file->is_open && !*file->temporary_path);
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && (!S_ISREG(status.st_mode) || path_names_descriptor(path))) {
        file->descriptor = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
        return file->is_open = file->descriptor >= 0;
    }
    file->replaces = exists;
    bool is_resolved = exists && realpath(path, file->path);
    if (!is_resolved && !fits_path(snprintf(file->path, PATH_MAX, "%s", path))) return false;
    if (!create_temporary(file, exists ? status.st_mode & 0777 : 0666)) return false;
    if (exists) (void)fchmod(file->descriptor, status.st_mode & 0777); /* past the umask */
    return true;
}

bool staged_file_finish(struct staged_file *file) {
    assert(file->is_open);
    /* Waiting for the disk is worth it only where a power cut could cost the old file too. */
    if (file->replaces && fsync(file->descriptor) != 0 && errno != EINVAL) return false;
    file->is_open = false;
    return close(file->descriptor) == 0;
}

bool staged_file_publish(struct staged_file *file) {
    assert(!file->is_open);
    if (*file->temporary_path && rename(file->temporary_path, file->path) != 0) return false;
    file->temporary_path[0] = '\0';
    return true;
}

void staged_file_discard(struct staged_file *file) {
    if (file->is_open) (void)close(file->descriptor);
    if (*file->temporary_path) (void)unlink(file->temporary_path);
    file->is_open = false;
    file->temporary_path[0] = '\0';
}
