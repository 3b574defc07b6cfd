/* Reading files and pipes. */
#include "base/input.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"
#include "uninstalled/encoding.h"

enum { BLOCK = 64 * 1024 };

/* A pipe may never end. */
#define PIPE_LIMIT (UINT64_C(4) << 30)

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

struct input input_in_memory(oph_host *host, const void *data, uint64_t bytes) {
    return (struct input){
        .arena = {.host = host},
        .size = bytes,
        .descriptor = -1,
        .window = data,
        .window_size = bytes,
    };
}

void input_close(struct input *input) {
    if (input->descriptor >= 0) (void)close(input->descriptor);
    input->descriptor = -1;
    arena_free(&input->arena);
}

static oph_error *read_whole_pipe(struct input *input) {
    for (;;) {
        if (input->size == (uint64_t)input->blocks.count * BLOCK) {
            if (input->size >= PIPE_LIMIT)
                return error_new(OPH_LIMIT_EXCEEDED,
                                 "the pipe gives more than the limit of 4 GiB; use a file");
            char *block = arena_allocate(&input->arena, BLOCK, 1);
            NEED(block && LIST_APPEND(&input->arena, &input->blocks, block));
        }
        size_t used = input->size % BLOCK;
        char *block = input->blocks.items[input->blocks.count - 1];
        ssize_t got = read(input->descriptor, block + used, BLOCK - used);
        if (got == 0) return NULL;
        if (got < 0 && errno != EINTR) return error_from_errno(errno, "cannot read");
        if (got > 0) input->size += (uint64_t)got;
    }
}

static oph_error *find_size(struct input *input, bool allows_pipes) {
    struct stat status;
    if (input->descriptor < 0 || fstat(input->descriptor, &status) != 0)
        return error_from_errno(errno, "cannot open");
    if (S_ISFIFO(status.st_mode) && allows_pipes) return read_whole_pipe(input);
    if (!S_ISREG(status.st_mode))
        return error_new(OPH_BAD_FILE, "this is %s, not a file",
                         S_ISDIR(status.st_mode)    ? "a folder"
                         : S_ISFIFO(status.st_mode) ? "a pipe"
                                                    : "a device");
    input->size = (uint64_t)status.st_size;
    input->device = status.st_dev;
    input->inode = status.st_ino;
    return NULL;
}

oph_error *input_open(oph_host *host, const char *path, struct input *out_input) {
    *out_input = input_in_memory(host, NULL, 0);
    out_input->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return find_size(out_input, true);
}

/* Follows no link, so one that is swapped in after the path was resolved leads nowhere. */
static int open_without_links(const char *folder, char *relative_path) {
    int descriptor = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (char *rest = relative_path; rest && descriptor >= 0;) {
        const char *name = strsep(&rest, "/");
        int flags = rest ? O_PATH | O_DIRECTORY : O_RDONLY | O_NONBLOCK | O_NOCTTY;
        int inner = openat(descriptor, name, flags | O_NOFOLLOW | O_CLOEXEC);
        int failure = errno;
        (void)close(descriptor);
        errno = failure;
        descriptor = inner;
    }
    return descriptor;
}

/* The rest of `path` if it lies under `folder`, which may be NULL; otherwise NULL. */
static char *path_under(const char *folder, char *path) {
    if (!folder) return NULL;
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && path[length] == '/' ? path + length + 1 : NULL;
}

oph_error *input_open_inside(oph_host *host, const char *folder, const char *other_folder,
                             const char *relative_path, struct input *out_input) {
    *out_input = input_in_memory(host, NULL, 0);
    assert(*folder == '/' && (!other_folder || *other_folder == '/'));
    if (path_climbs_out(relative_path))
        return error_new(OPH_BAD_FILE, "the path must be relative, and stay inside the folder %s",
                         folder);
    const char *joined = arena_format(&out_input->arena, "%s/%s", folder, relative_path);
    char *resolved = arena_allocate(&out_input->arena, PATH_MAX, 1);
    NEED(joined && resolved);
    if (!realpath(joined, resolved)) return error_from_errno(errno, "cannot open");
    if (strcmp(resolved, folder) == 0)
        return error_new(OPH_BAD_FILE, "this is a folder, not a file");
    const char *root = path_under(other_folder, resolved) ? other_folder : folder;
    char *rest = path_under(root, resolved);
    if (!rest)
        return error_new(OPH_BAD_FILE,
                         "a symbolic link leads outside the folder %s; copy the file into it",
                         folder);
    out_input->descriptor = open_without_links(root, rest);
    return find_size(out_input, false);
}

static oph_error *read_file(const struct input *input, uint64_t offset, char *to, uint64_t bytes) {
    for (uint64_t done = 0; done < bytes;) {
        ssize_t got = pread(input->descriptor, to + done, bytes - done, (off_t)(offset + done));
        if (got == 0) return error_new(OPH_IO_ERROR, "the file was truncated while being read");
        if (got < 0 && errno != EINTR) return error_from_errno(errno, "cannot read");
        if (got > 0) done += (uint64_t)got;
    }
    return NULL;
}

static oph_error *move_window(struct input *input, uint64_t offset) {
    assert(offset < input->size && input->descriptor >= 0); /* memory is all one window */
    input->window_size = 0;
    input->window_start = input->blocks.count ? offset - offset % BLOCK : offset;
    uint64_t size = least(input->size - input->window_start, BLOCK);
    if (input->blocks.count) {
        input->window = input->blocks.items[offset / BLOCK];
    } else {
        if (!input->buffer)
            NEED(input->buffer = arena_allocate(&input->arena, least(input->size, BLOCK), 1));
        TRY(read_file(input, offset, input->buffer, size));
        input->window = input->buffer;
    }
    input->window_size = size;
    return NULL;
}

oph_error *input_read(struct input *input, uint64_t offset, void *to, uint64_t bytes) {
    if (offset > input->size || bytes > input->size - offset)
        return error_new(OPH_BAD_FILE, "the file is truncated");
    for (char *next = to; bytes;) {
        if (offset - input->window_start >= input->window_size) {
            if ((bytes >= BLOCK || input->is_unbuffered) && !input->blocks.count)
                return read_file(input, offset, next, bytes);
            TRY(move_window(input, offset));
        }
        uint64_t skipped = offset - input->window_start;
        uint64_t part = least(bytes, input->window_size - skipped);
        memcpy(next, input->window + skipped, part);
        next += part;
        offset += part;
        bytes -= part;
    }
    return NULL;
}

oph_error *input_refuse_compressed(struct input *input) {
    char start[COMPRESSION_MAGIC_LENGTH];
    uint64_t length = least(input->size, sizeof start);
    TRY(input_read(input, 0, start, length));
    const char *advice = compression_advice(start, length);
    return advice ? error_new(OPH_BAD_FILE, "the file %s", advice) : NULL;
}
