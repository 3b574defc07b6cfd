/* The body of a reply: a stream whose bytes count against the request's account. */
#ifndef OPHOST_SERVE_REPLY_H
#define OPHOST_SERVE_REPLY_H

#include <stdio.h>

#include "serve/base/buffer.h"

/* A connection keeps one, since opening a stream costs more than a small model's run. */
typedef struct reply_writer {
    FILE *stream;
    byte_buffer bytes; /* whole after reply_end */
    problem failure;
} reply_writer;

/* The writer must not move until it is closed. */
bool reply_open(reply_writer *reply, budget_account *account);
void reply_close(reply_writer *reply);

/* Fails if anything that was written could not be kept. */
bool reply_end(reply_writer *reply, problem *why);

/* Compresses a whole reply if `accepted`, the value of Accept-Encoding or NULL, asks for that and
 * there is room. Returns the name of the encoding, or NULL if the reply is as it was. */
const char *reply_compress(reply_writer *reply, const char *accepted);

/* Frees the bytes, for the next reply. */
void reply_clear(reply_writer *reply);

#endif
