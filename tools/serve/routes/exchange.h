/* One request and its reply, as a route's handler sees them: free of any HTTP library. */
#ifndef OPHOST_SERVE_EXCHANGE_H
#define OPHOST_SERVE_EXCHANGE_H

#include <limits.h>

#include "serve/models/repository.h"
#include "serve/protocol/body.h"
#include "serve/protocol/request.h"

/* Of the whole server. */
typedef struct http_counts {
    _Atomic int64_t connections;
    _Atomic int64_t replies[HTTP_STATUS_END];
} http_counts;

typedef struct http_exchange {
    model_repository *repository;
    const http_counts *counts;
    bool is_draining;
    char model[NAME_MAX + 1]; /* from the path, or "" */
    char version[NAME_MAX + 1];
    budget_account account;
    body_reader body;        /* a handler may clear it once it is parsed */
    const char *json_length; /* the value of JSON_LENGTH_HEADER, or NULL */
    int64_t json_depth;      /* the limit */

    FILE *reply;
    long reply_json_length; /* if binary data follows; otherwise zero */
    problem why;
} http_exchange;

/* Writes the reply and returns HTTP_OK, or sets `why` and returns the status that goes with it. */
typedef http_status route_handler(http_exchange *exchange);

/* In inference.c, metrics.c, metadata.c and control.c, in that order. */
route_handler handle_inference;
route_handler handle_metrics;
route_handler handle_server_metadata, handle_model_metadata, handle_model_config;
route_handler handle_model_statistics, handle_all_statistics;
route_handler handle_index, handle_load, handle_unload;

/* The body, as request.h reads it. */
request_body exchange_body(http_exchange *exchange);

/* These give NULL, and set `why`, if the path names no such thing. The caller releases
 * `out_versions`, from which the version is borrowed, whatever the outcome. */
served_model *exchange_find_model(http_exchange *exchange);
const model_version *exchange_find_version(http_exchange *exchange, version_list *out_versions);

#endif
