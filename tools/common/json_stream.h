/* Reads JSON as a stream of tokens, with yajl.
 *
 * Beyond the standard, a number may be NaN, Infinity or inf, with any sign and case, as Python and
 * C write them. */
#ifndef OPHOST_COMMON_JSON_STREAM_H
#define OPHOST_COMMON_JSON_STREAM_H

#include "common/problem.h"

typedef enum json_kind {
    JSON_NULL,
    JSON_BOOL,
    JSON_NUMBER,
    JSON_STRING,
    JSON_LIST,
    JSON_OBJECT,
    /* These are tokens, and never values. */
    JSON_NAME, /* of the member whose value follows */
    JSON_END   /* of the innermost list or object */
} json_kind;

typedef struct json_token {
    json_kind kind;
    const char *text; /* a string or name as UTF-8; anything else as it is written */
    size_t length;    /* no zero follows */
} json_token;

/* Returns false to stop the stream. The text of a string or name lasts until it returns. */
typedef bool json_handler(void *user_data, const json_token *token, problem *why);

/* Gives each token of one JSON value to `handler`. `text` is written to meanwhile, and left as it
 * was. `out_offset`, which may be NULL, says how far it got. */
bool json_stream(char *text, size_t length, json_handler *handler, void *user_data,
                 size_t *out_offset, problem *why);

/* The same for a list that json_stream has accepted. One of numbers alone goes faster. */
bool json_stream_again(char *text, size_t length, json_handler *handler, void *user_data,
                       problem *why);

#endif
