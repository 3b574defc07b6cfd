/* Collects the body of a request. */
#include "body.h"

#include <stdlib.h>
#include <strings.h>
#define ZLIB_CONST
#include <zlib.h>

enum {
    /* Memory follows what has come, so that a client cannot hold much by announcing it. */
    ANNOUNCED_GROWTH = 16,
    GZIP_OR_ZLIB = MAX_WBITS + 32,
    INFLATED_PART_BYTES = 16384,
};

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static http_status refuse_size(const body_reader *body, const char *verb, problem *why) {
    problem_set(why, "the body %s over the limit of %zu bytes", verb, body->limit);
    return HTTP_TOO_LARGE;
}

http_status body_begin(body_reader *body, size_t limit, const char *length, problem *why) {
    *body = (body_reader){.bytes = {.account = body->bytes.account, .may_wait = true},
                          .limit = limit,
                          .announced = length ? strtoull(length, NULL, 10) : 0};
    return body->announced > limit ? refuse_size(body, "is", why) : HTTP_OK;
}

/* In HTTP, "deflate" means zlib's format. */
http_status body_set_encoding(body_reader *body, const char *encoding, problem *why) {
    if (!encoding || !*encoding || strcasecmp(encoding, "identity") == 0) return HTTP_OK;
    if (strcasecmp(encoding, "gzip") != 0 && strcasecmp(encoding, "x-gzip") != 0 &&
        strcasecmp(encoding, "deflate") != 0) {
        problem_set(why, "the body's encoding may be gzip or deflate, but is \"%.32s\"", encoding);
        return HTTP_UNSUPPORTED_ENCODING;
    }
    body->inflater = calloc(1, sizeof *body->inflater);
    if (body->inflater && inflateInit2(body->inflater, GZIP_OR_ZLIB) == Z_OK) return HTTP_OK;
    problem_set(why, "out of memory");
    return HTTP_UNAVAILABLE;
}

static http_status keep(body_reader *body, const char *data, size_t size, problem *why) {
    byte_buffer *bytes = &body->bytes;
    if (size > body->limit - bytes->length) return refuse_size(body, "unpacks to", why);
    size_t capacity = smaller(buffer_next_capacity(bytes), body->limit);
    if (body->announced && !body->inflater) {
        /* The sizes depend on the length alone, so that the next such body finds them cached. */
        capacity = body->announced;
        while (capacity / ANNOUNCED_GROWTH >= bytes->length + size) capacity /= ANNOUNCED_GROWTH;
    }
    return buffer_append(bytes, data, size, capacity, why) ? HTTP_OK : HTTP_UNAVAILABLE;
}

/* A gzip file may be several members, one after another. */
static http_status unpack(body_reader *body, const char *data, size_t size, problem *why) {
    z_stream *stream = body->inflater;
    stream->next_in = (const Bytef *)data;
    stream->avail_in = (uInt)size;
    http_status status = HTTP_OK;
    do {
        char part[INFLATED_PART_BYTES];
        stream->next_out = (Bytef *)part;
        stream->avail_out = sizeof part;
        int result = inflate(stream, Z_NO_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR) {
            problem_set(why, "cannot unpack the body: %s",
                        stream->msg ? stream->msg : zError(result));
            return result == Z_MEM_ERROR ? HTTP_UNAVAILABLE : HTTP_BAD_REQUEST;
        }
        body->is_unfinished = result != Z_STREAM_END;
        if (!body->is_unfinished) (void)inflateReset(stream);
        size_t length = sizeof part - stream->avail_out;
        if (length) status = keep(body, part, length, why);
    } while (status == HTTP_OK &&
             (stream->avail_in || (body->is_unfinished && !stream->avail_out)));
    return status;
}

http_status body_add(body_reader *body, const char *data, size_t size, problem *why) {
    if ((body->received += size) > body->limit) return refuse_size(body, "is", why);
    return (body->inflater ? unpack : keep)(body, data, size, why);
}

http_status body_end(const body_reader *body, problem *why) {
    if (!body->is_unfinished) return HTTP_OK;
    problem_set(why, "cannot unpack the body: it is cut short");
    return HTTP_BAD_REQUEST;
}

void body_clear(body_reader *body) {
    if (body->inflater) (void)inflateEnd(body->inflater);
    free(body->inflater);
    body->inflater = NULL;
    buffer_clear(&body->bytes);
}
