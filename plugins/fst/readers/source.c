/* A file that is read through a small window. */
#include "source.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static oph_code fail_system(const source *file, const char *action) {
    int number = errno;
    char reason[128];
    oph_code code = number == ENOENT ? OPH_NOT_FOUND : OPH_IO_ERROR;
    return FAIL(file->call, code, "cannot %s %s: %s", action, file->path,
                strerror_r(number, reason, sizeof reason));
}

oph_code source_open(oph_call *call, const char *path, source *out_file) {
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    *out_file = (source){call, path, .descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    struct stat status;
    if (out_file->descriptor < 0 || fstat(out_file->descriptor, &status)) {
        return fail_system(out_file, "open");
    }
    if (!S_ISREG(status.st_mode)) {
        return FAIL(call, OPH_IO_ERROR, "cannot read %s: it is %s", path,
                    S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
    }
    out_file->size = status.st_size;
    out_file->window = oph_allocate(call, SOURCE_WINDOW_BYTES);
    return out_file->window ? OPH_OK : OPH_OUT_OF_MEMORY;
}

void source_close(source *file) {
    if (file->descriptor >= 0) (void)close(file->descriptor);
    oph_free(file->call, file->window);
}

oph_code source_expect(const source *file, uint64_t count, uint64_t item_bytes, const char *what) {
    uint64_t bytes;
    if (!__builtin_mul_overflow(count, item_bytes, &bytes) &&
        bytes <= file->size - file->position) {
        return OPH_OK;
    }
    return FAIL(file->call, OPH_BAD_FILE,
                "%s is truncated or damaged: it ends after %" PRIu64 " bytes, inside %s",
                file->path, file->size, what);
}

oph_code source_skip(source *file, uint64_t count, uint64_t item_bytes, const char *what) {
    TRY(source_expect(file, count, item_bytes, what));
    file->position += count * item_bytes;
    return OPH_OK;
}

/* Reads bytes that the file had when it was opened, without moving the position. */
static oph_code fetch(const source *file, char *data, uint64_t bytes) {
    TRY(oph_cancelled(file->call));
    for (uint64_t done = 0; done < bytes;) {
        ssize_t count =
            pread(file->descriptor, data + done, bytes - done, (off_t)(file->position + done));
        if (count < 0 && errno == EINTR) continue;
        if (count < 0) return fail_system(file, "read");
        if (count == 0) {
            return FAIL(file->call, OPH_IO_ERROR, "%s shrank while it was being read", file->path);
        }
        done += count;
    }
    return OPH_OK;
}

oph_code source_take(source *file, uint64_t bytes, const char *what, const char **out_data) {
    if (file->position < file->window_begin || file->position + bytes > file->window_end) {
        TRY(source_expect(file, bytes, 1, what));
        uint64_t left = file->size - file->position;
        uint64_t wanted = left < SOURCE_WINDOW_BYTES ? left : SOURCE_WINDOW_BYTES;
        TRY(fetch(file, file->window, wanted));
        file->window_begin = file->position;
        file->window_end = file->position + wanted;
    }
    *out_data = file->window + (file->position - file->window_begin);
    file->position += bytes;
    return OPH_OK;
}

oph_code source_read(source *file, void *data, uint64_t bytes, const char *what) {
    if (bytes > SOURCE_WINDOW_BYTES) {
        TRY(source_expect(file, bytes, 1, what));
        TRY(fetch(file, data, bytes));
        file->position += bytes;
        return OPH_OK;
    }
    const char *taken = NULL;
    TRY(source_take(file, bytes, what, &taken));
    memcpy(data, taken, bytes);
    return OPH_OK;
}
