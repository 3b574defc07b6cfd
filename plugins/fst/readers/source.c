/* A file, gzipped or not, that is read through a small window. */
#include "source.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

/* At each point, what has been unpacked may be this much, plus so many times what has been read.
 * Real FSTs and language models pack to between a third and a tenth. */
enum { UNPACKED_MEBIBYTES = 64, UNPACKED_RATIO = 50 };

static oph_code fail_system(const source *file, const char *action) {
    int number = errno;
    char reason[128];
    oph_code code = number == ENOENT ? OPH_NOT_FOUND : OPH_IO_ERROR;
    return FAIL(file->call, code, "cannot %s %s: %s", action, file->path,
                strerror_r(number, reason, sizeof reason));
}

static uint64_t smaller(uint64_t first, uint64_t second) {
    return first < second ? first : second;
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

static oph_code fail_unpacking(const source *file, int problem) {
    switch (problem) {
    case Z_ERRNO: return fail_system(file, "read");
    case Z_MEM_ERROR:
        return FAIL(file->call, OPH_OUT_OF_MEMORY, "no memory is left to unpack %s", file->path);
    case Z_BUF_ERROR:
        return FAIL(file->call, OPH_BAD_FILE,
                    "%s is truncated: it ends after %" PRIu64 " bytes, inside its gzipped data",
                    file->path, file->size);
    default:
        return FAIL(file->call, OPH_BAD_FILE, "%s is damaged: its gzipped data is not valid",
                    file->path);
    }
}

/* Unpacks the next SOURCE_WINDOW_BYTES, or as many as are left. */
static oph_code unpack(const source *file, char *data, uint64_t *out_bytes) {
    TRY(oph_cancelled(file->call));
    int problem, bytes = gzread(file->packed, data, SOURCE_WINDOW_BYTES);
    (void)gzerror(file->packed, &problem);
    if (problem != Z_OK) return fail_unpacking(file, problem);
    *out_bytes = bytes;
    int64_t allowed = ((int64_t)UNPACKED_MEBIBYTES << 20) + UNPACKED_RATIO * gzoffset(file->packed);
    if (gztell(file->packed) <= allowed) return OPH_OK;
    return FAIL(file->call, OPH_LIMIT_EXCEEDED,
                "%s unpacks to more than the limit of %d MiB plus %d times its size; if you trust "
                "it, unpack it with gunzip",
                file->path, UNPACKED_MEBIBYTES, UNPACKED_RATIO);
}

static oph_code fill_window(source *file) {
    file->window_position = file->position;
    file->window.bytes = smaller(file->size - file->position, SOURCE_WINDOW_BYTES);
    return fetch(file, file->window.items, file->window.bytes);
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
    list *window = &out_file->window;
    TRY(list_reserve(call, window, SOURCE_WINDOW_BYTES));
    TRY(fill_window(out_file));
    if (window->bytes < 2 || memcmp(window->items, "\x1f\x8b", 2) != 0) return OPH_OK;
    out_file->packed = gzdopen(out_file->descriptor, "rb");
    if (!out_file->packed) return fail_unpacking(out_file, Z_MEM_ERROR);
    out_file->descriptor = -1; /* zlib closes it */
    return unpack(out_file, window->items, &window->bytes);
}

void source_close(source *file) {
    if (file->packed) (void)gzclose(file->packed);
    if (file->descriptor >= 0) (void)close(file->descriptor);
    oph_free(file->call, file->window.items);
}

oph_code source_stream(source *file, char *data, uint64_t *out_bytes) {
    if (file->position == 0) {
        *out_bytes = file->window.bytes;
        memcpy(data, file->window.items, *out_bytes);
    } else if (file->packed) {
        TRY(unpack(file, data, out_bytes));
    } else {
        *out_bytes = smaller(file->size - file->position, SOURCE_WINDOW_BYTES);
        TRY(fetch(file, data, *out_bytes));
    }
    file->position += *out_bytes;
    return OPH_OK;
}

oph_code source_stream_rest(source *file, list *contents) {
    for (uint64_t bytes = 1; bytes; contents->bytes += bytes) {
        TRY(list_reserve(file->call, contents, SOURCE_WINDOW_BYTES));
        TRY(source_stream(file, (char *)contents->items + contents->bytes, &bytes));
    }
    return OPH_OK;
}

oph_code source_make_seekable(source *file) {
    if (!file->packed) return OPH_OK;
    list contents = {0};
    oph_code code = source_stream_rest(file, &contents);
    source_close(file);
    *file = (source){file->call, file->path, -1, .size = contents.bytes, .window = contents};
    return code;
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

static bool is_in_window(const source *file, uint64_t bytes) {
    return file->position >= file->window_position &&
           file->position + bytes <= file->window_position + file->window.bytes;
}

oph_code source_take(source *file, uint64_t bytes, const char *what, const char **out_data) {
    if (!is_in_window(file, bytes)) {
        TRY(source_expect(file, bytes, 1, what));
        TRY(fill_window(file));
    }
    *out_data = (const char *)file->window.items + (file->position - file->window_position);
    file->position += bytes;
    return OPH_OK;
}

oph_code source_read(source *file, void *data, uint64_t bytes, const char *what) {
    for (uint64_t done = 0; done < bytes; done += SOURCE_WINDOW_BYTES) {
        uint64_t part = smaller(bytes - done, SOURCE_WINDOW_BYTES);
        const char *taken = NULL;
        TRY(source_take(file, part, what, &taken));
        memcpy((char *)data + done, taken, part);
    }
    return OPH_OK;
}
