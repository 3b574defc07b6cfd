/* Writing files. */
#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/path.h"

enum { BLOCK = 64 * 1024 };

/* Not mkstemp, whose mode ignores the umask. The name is short whatever the file's own is. */
static oph_error *create_temporary(struct output *output) {
    enum { ATTEMPTS = 100 };
    int folder_length = (int)(path_file_name(output->path) - output->path);
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        const char *name =
            arena_format(&output->arena, "%.*s.ophost-%d-%" PRId64 ".tmp", folder_length,
                         output->path, (int)gettid(), clock_precise() + attempt);
        NEED(name);
        output->descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (output->descriptor >= 0) {
            output->temporary_path = name;
            output->is_open = true;
            return NULL;
        }
        if (errno != EEXIST) break;
    }
    return error_from_errno(errno, "cannot create the file");
}

oph_error *output_open(oph_host *host, const char *path, struct output *output) {
    *output = (struct output){.arena = {.host = host}, .path = path};
    NEED(output->buffer = arena_allocate(&output->arena, BLOCK, 1));
    struct stat status;
    if (stat(path, &status) != 0) return create_temporary(output);
    if (!S_ISREG(status.st_mode) || path_names_descriptor(path)) {
        output->descriptor = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
        output->is_open = output->descriptor >= 0;
        return output->is_open ? NULL : error_from_errno(errno, "cannot open for writing");
    }
    /* A link keeps pointing at the file, and a private file stays private. */
    char *resolved = arena_allocate(&output->arena, PATH_MAX, 1);
    NEED(resolved);
    if (realpath(path, resolved)) output->path = resolved;
    output->replaces = true;
    TRY(create_temporary(output));
    (void)fchmod(output->descriptor, status.st_mode & 0777);
    return NULL;
}

static void write_through(struct output *output, const char *data, uint64_t bytes) {
    for (uint64_t done = 0; done < bytes && !output->failure;) {
        ssize_t written = write(output->descriptor, data + done, bytes - done);
        if (written > 0)
            done += (uint64_t)written;
        else if (written == 0 || errno != EINTR)
            output->failure = written ? errno : EIO;
    }
}

static void flush(struct output *output) {
    write_through(output, output->buffer, output->buffered);
    output->buffered = 0;
}

void output_write(struct output *output, const void *data, uint64_t bytes) {
    if (data && bytes >= BLOCK) {
        flush(output);
        write_through(output, data, bytes);
        return;
    }
    for (uint64_t done = 0; done < bytes && !output->failure;) {
        uint64_t room = BLOCK - output->buffered;
        uint64_t part = bytes - done < room ? bytes - done : room;
        if (data)
            memcpy(output->buffer + output->buffered, (const char *)data + done, part);
        else
            memset(output->buffer + output->buffered, 0, part);
        done += part;
        output->buffered += part;
        if (output->buffered == BLOCK) flush(output);
    }
}

oph_error *output_finish(struct output *output) {
    flush(output);
    /* Waiting for the disk is worth it only where a power cut could cost the old file too. */
    if (output->replaces && !output->failure && fsync(output->descriptor) != 0 && errno != EINVAL)
        output->failure = errno;
    output->is_open = false;
    if (close(output->descriptor) != 0 && !output->failure) output->failure = errno;
    return output->failure ? error_from_errno(output->failure, "cannot write") : NULL;
}

oph_error *output_publish(struct output *output) {
    if (output->temporary_path && rename(output->temporary_path, output->path) != 0)
        return error_from_errno(errno, "cannot give the file its name");
    output->temporary_path = NULL;
    return NULL;
}

void output_close(struct output *output) {
    if (output->is_open) (void)close(output->descriptor);
    if (output->temporary_path) (void)unlink(output->temporary_path);
    arena_free(&output->arena);
    *output = (struct output){0};
}
