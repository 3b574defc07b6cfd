/* Reading and writing files. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { BLOCK = 64 * 1024 };

/* A pipe may never end. */
#define PIPE_LIMIT (UINT64_C(4) << 30)

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

/* ---- Paths ---- */

const char *path_file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool names_a_descriptor(const char *path) {
    return starts_with(path, "/dev/std") || starts_with(path, "/dev/fd/") ||
           starts_with(path, "/proc/self/fd/");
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
    if (names_a_descriptor(path)) return NULL;
    const char *folder = arena_copy(arena, path, (size_t)(path_file_name(path) - path));
    NEED(folder);
    return folder_resolve(arena, folder, out_folder);
}

/* ---- Reading ---- */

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

static oph_error *drain_pipe(struct input *input) {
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

static oph_error *measure(struct input *input, bool takes_pipes) {
    struct stat status;
    if (input->descriptor < 0 || fstat(input->descriptor, &status) != 0)
        return error_from_errno(errno, "cannot open");
    if (S_ISFIFO(status.st_mode) && takes_pipes) return drain_pipe(input);
    if (!S_ISREG(status.st_mode))
        return error_new(OPH_BAD_FILE, "this is %s, not a file",
                         S_ISDIR(status.st_mode)    ? "a folder"
                         : S_ISFIFO(status.st_mode) ? "a pipe"
                                                    : "a device");
    input->size = (uint64_t)status.st_size;
    return NULL;
}

oph_error *input_open(oph_host *host, const char *path, struct input *out_input) {
    *out_input = input_in_memory(host, NULL, 0);
    out_input->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return measure(out_input, true);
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

/* Judged by the spelling alone, so that the answer says nothing of what exists outside. */
static bool climbs_out(const char *path) {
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

oph_error *input_open_inside(oph_host *host, const char *folder, const char *relative_path,
                             struct input *out_input) {
    *out_input = input_in_memory(host, NULL, 0);
    if (climbs_out(relative_path))
        return error_new(OPH_BAD_FILE, "the path must be relative, and stay inside the folder %s",
                         folder);
    const char *joined = arena_format(&out_input->arena, "%s/%s", folder, relative_path);
    char *resolved = arena_allocate(&out_input->arena, PATH_MAX, 1);
    NEED(joined && resolved);
    if (!realpath(joined, resolved)) return error_from_errno(errno, "cannot open");
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    if (strcmp(resolved, folder) == 0)
        return error_new(OPH_BAD_FILE, "this is a folder, not a file");
    if (strncmp(resolved, folder, length) != 0 || resolved[length] != '/')
        return error_new(OPH_BAD_FILE,
                         "a symbolic link leads outside the folder %s; copy the file into it",
                         folder);
    out_input->descriptor = open_without_links(folder, resolved + length + 1);
    return measure(out_input, false);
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

/* ---- Writing ---- */

/* Not mkstemp, whose mode ignores the umask. The name is short whatever the file's own is. */
static oph_error *create_temporary(struct output *output) {
    enum { ATTEMPTS = 100 };
    int folder_length = (int)(path_file_name(output->path) - output->path);
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        struct timespec now = {0};
        (void)clock_gettime(CLOCK_MONOTONIC, &now);
        const char *name = arena_format(&output->arena, "%.*s.ophost-%d-%ld.tmp", folder_length,
                                        output->path, (int)gettid(), now.tv_nsec + attempt);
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
    if (!S_ISREG(status.st_mode) || names_a_descriptor(path)) {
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
        uint64_t part = least(bytes - done, BLOCK - output->buffered);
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
