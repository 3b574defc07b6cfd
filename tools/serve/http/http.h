/* HTTP, by libmicrohttpd. Each connection has a thread, on which its requests are also run: a small
 * one changes no hands, and a slow one holds up nobody else. */
#ifndef OPHOST_SERVE_HTTP_H
#define OPHOST_SERVE_HTTP_H

#include "serve/base/budget.h"
#include "serve/models/repository.h"

typedef struct http_server http_server;

/* Serves on a copy of the listening socket. */
bool http_start(const server_settings *settings, model_repository *repository,
                memory_budget *budget, int listener, http_server **out_server, problem *why);

/* Closes the port, and refuses new requests on open connections. It may be called again, but by one
 * thread only, and first before http_close_connections. */
void http_refuse_requests(http_server *server);

/* Those in flight. [any thread] */
int64_t http_count_requests(const http_server *server);

/* Fails the requests that wait for memory. [any thread] */
void http_cancel_waits(http_server *server);

/* Returns when their threads have ended. */
void http_close_connections(http_server *server);

void http_free(http_server *server);

#endif
