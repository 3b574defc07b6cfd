/* The way out. A thread of its own waits for SIGTERM and SIGINT, so that the end comes in time
 * whatever the others are doing:
 *
 * 1. The port closes, and requests in flight have the drain time to finish.
 * 2. Their runs and waits are cancelled, and they have a moment to say so to their clients.
 * 3. The main thread closes the connections, releases everything and exits.
 *
 * If that is not done soon after the drain time, or a second signal comes, the process ends. */
#ifndef OPHOST_SERVE_SHUTDOWN_H
#define OPHOST_SERVE_SHUTDOWN_H

#include "serve/http/http.h"

/* The functions are for the main thread. It calls this one before there is any other. */
bool shutdown_watch(const server_settings *settings, problem *why);

/* Names what is to be drained and cancelled. Two NULLs take that back. */
void shutdown_attach(http_server *server, model_repository *repository);

/* Returns true for a SIGHUP while the server is up, and false when step 3 is due. */
bool shutdown_wait_for_hangup(void);

#endif
