/* The listening socket. */
#ifndef OPHOST_SERVE_LISTENER_H
#define OPHOST_SERVE_LISTENER_H

#include "serve/base/settings.h"

typedef struct server_listener {
    int socket;
    char url[128]; /* with the port that it really got */
} server_listener;

/* Connections wait from here on until they are accepted. The caller closes the socket. */
bool listener_open(const server_settings *settings, server_listener *out_listener, problem *why);

#endif
