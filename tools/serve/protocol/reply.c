/* The body of a reply. */
#include "reply.h"

#include <limits.h>
#include <stdio_ext.h>
#include <strings.h>
#include <zlib.h>

enum {
    GZIP_WINDOW = MAX_WBITS + 16,
    DEFLATER_LEVEL = 8,         /* of memory; zlib's default */
    DEFLATER_BYTES = 272 << 10, /* what that takes, by zconf.h */
    DEFLATED_PART_BYTES = 16384,
};

/* ---- The stream ---- */

/* The stream passes on most of a large tensor at once, and holds the rest back. So that rest gets
 * its room now, or it would make the buffer grow by half. */
static ssize_t write_bytes(void *context, const char *data, size_t size) {
    reply_writer *reply = context;
    byte_buffer *bytes = &reply->bytes;
    size_t capacity = bytes->length + size + (size > BUFSIZ ? 2 * BUFSIZ : 0);
    if (capacity < buffer_next_capacity(bytes)) capacity = buffer_next_capacity(bytes);
    if (*reply->failure.text || !buffer_append(bytes, data, size, capacity, &reply->failure))
        return 0;
    return (ssize_t)size;
}

/* For ftell. */
static int tell(void *context, off64_t *offset, int whence) {
    if (whence != SEEK_CUR || *offset) return -1;
    *offset = (off64_t)((reply_writer *)context)->bytes.length;
    return 0;
}

bool reply_open(reply_writer *reply, budget_account *account) {
    reply->bytes = (byte_buffer){.account = account};
    *reply->failure.text = '\0';
    reply->stream =
        fopencookie(reply, "w", (cookie_io_functions_t){.write = write_bytes, .seek = tell});
    if (reply->stream) __fsetlocking(reply->stream, FSETLOCKING_BYCALLER);
    return reply->stream != NULL;
}

void reply_close(reply_writer *reply) {
    reply_clear(reply);
    (void)fclose(reply->stream);
}

bool reply_end(reply_writer *reply, problem *why) {
    return (fflush(reply->stream) == 0 && !ferror(reply->stream)) ||
           problem_set(why, "the reply cannot be kept: %s", reply->failure.text);
}

void reply_clear(reply_writer *reply) {
    __fpurge(reply->stream);
    clearerr(reply->stream);
    *reply->failure.text = '\0';
    buffer_clear(&reply->bytes);
}

/* ---- Compression ---- */

static bool deflate_all(z_stream *stream, const byte_buffer *plain, byte_buffer *packed,
                        problem *why) {
    stream->next_in = (Bytef *)plain->data;
    for (int result = Z_OK; result != Z_STREAM_END;) {
        size_t left = plain->length - stream->total_in;
        char part[DEFLATED_PART_BYTES];
        stream->avail_in = left < UINT_MAX ? (uInt)left : UINT_MAX;
        stream->next_out = (Bytef *)part;
        stream->avail_out = sizeof part;
        result = deflate(stream, left < UINT_MAX ? Z_FINISH : Z_NO_FLUSH);
        if (result < 0 || !buffer_append(packed, part, sizeof part - stream->avail_out,
                                         buffer_next_capacity(packed), why))
            return false;
    }
    return true;
}

/* Most HTTP libraries send a list of encodings unasked. Floats shrink little and slowly, so only a
 * client that names a single one is taken to want it. */
const char *reply_compress(reply_writer *reply, const char *accepted) {
    if (!accepted) return NULL;
    bool is_gzip = strcasecmp(accepted, "gzip") == 0;
    budget_account *account = reply->bytes.account;
    problem ignored;
    if ((!is_gzip && strcasecmp(accepted, "deflate") != 0) ||
        !account_take(account, DEFLATER_BYTES, &ignored))
        return NULL;
    z_stream stream = {0};
    byte_buffer packed = {.account = account};
    bool is_packed =
        deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, is_gzip ? GZIP_WINDOW : MAX_WBITS,
                     DEFLATER_LEVEL, Z_DEFAULT_STRATEGY) == Z_OK &&
        deflate_all(&stream, &reply->bytes, &packed, &ignored);
    (void)deflateEnd(&stream);
    account_give(account, DEFLATER_BYTES);
    buffer_clear(is_packed ? &reply->bytes : &packed);
    if (!is_packed) return NULL;
    reply->bytes = packed;
    return is_gzip ? "gzip" : "deflate";
}
