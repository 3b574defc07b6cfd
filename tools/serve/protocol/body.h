/* Collects the body of a request as its parts come, and unpacks it if it is compressed. */
#ifndef OPHOST_SERVE_BODY_H
#define OPHOST_SERVE_BODY_H

#include "serve/base/buffer.h"
#include "status.h"

/* It starts as zero but for its buffer's account. */
typedef struct body_reader {
    byte_buffer bytes;
    size_t limit;     /* of what is sent, and also of what that unpacks to */
    size_t announced; /* or zero */
    size_t received;
    struct z_stream_s *inflater; /* or NULL */
    bool is_unfinished;          /* the inflater needs more */
} body_reader;

/* `length` and `encoding` are the values of Content-Length and Content-Encoding, or NULL. */
http_status body_begin(body_reader *body, size_t limit, const char *length, problem *why);
http_status body_set_encoding(body_reader *body, const char *encoding, problem *why);

/* It may wait for room in the budget. */
http_status body_add(body_reader *body, const char *data, size_t size, problem *why);

http_status body_end(const body_reader *body, problem *why);

void body_clear(body_reader *body);

#endif
