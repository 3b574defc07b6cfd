/* Writing files. */
#include "base/output.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { BLOCK = 64 * 1024 };

oph_error *output_open(oph_host *host, const char *path, struct output *output) {
    *output = (struct output){.arena = {.host = host}};
    NEED(output->buffer = arena_allocate(&output->arena, BLOCK, 1));
    if (staged_file_open(&output->file, path)) return NULL;
    return error_from_errno(errno, *output->file.path ? "cannot create the file"
                                                      : "cannot open for writing");
}

static void write_unbuffered(struct output *output, const char *data, uint64_t bytes) {
    for (uint64_t done = 0; done < bytes && !output->failure;) {
        ssize_t written = write(output->file.descriptor, data + done, bytes - done);
        if (written > 0)
            done += (uint64_t)written;
        else if (written == 0 || errno != EINTR)
            output->failure = written ? errno : EIO;
    }
}

static void flush(struct output *output) {
    write_unbuffered(output, output->buffer, output->buffered);
    output->buffered = 0;
}

void output_write(struct output *output, const void *data, uint64_t bytes) {
    assert(output->file.is_open && output->buffered < BLOCK);
    if (data && bytes >= BLOCK) {
        flush(output);
        write_unbuffered(output, data, bytes);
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
    if (!output->failure && !staged_file_finish(&output->file)) output->failure = errno;
    return output->failure ? error_from_errno(output->failure, "cannot write") : NULL;
}

oph_error *output_publish(struct output *output) {
    if (staged_file_publish(&output->file)) return NULL;
    return error_from_errno(errno, "cannot give the file its name");
}

void output_close(struct output *output) {
    staged_file_discard(&output->file);
    arena_free(&output->arena);
    *output = (struct output){0};
}
