/* HTTP, by libmicrohttpd. Each connection has a thread, on which its requests are also run: a small
 * one changes no hands, and a slow one holds up nobody else. */
#ifndef OPHOST_SERVE_HTTP_H
#define OPHOST_SERVE_HTTP_H

#include "repository.h"

typedef struct http_server http_server;

/* Serves on a copy of the listening socket. */
bool http_start(const server_settings *settings, model_repository *repository, int listener,
                http_server **out_server, problem *why);

/* Refuses new connections and requests, lets those in flight finish, and frees the server. False
 * means that stuck runs keep it from stopping, so that the process can only exit. */
bool http_stop(http_server *server);

#endif
