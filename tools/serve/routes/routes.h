/* The table of routes, and who may use each. */
#ifndef OPHOST_SERVE_ROUTES_H
#define OPHOST_SERVE_ROUTES_H

#include "exchange.h"

typedef enum route_access {
    ACCESS_HEALTH,    /* anyone's, also past the limit on connections and while draining */
    ACCESS_USE,       /* needs the token if that protects inference */
    ACCESS_INFERENCE, /* the same, and it alone takes a large body */
    ACCESS_CONTROL,   /* needs the token, and is off if there is none */
} route_access;

typedef struct http_route {
    const char *method;
    const char *pattern; /* a first * is the model, and a second the version */
    route_access access;
    route_handler *handle;
    const char *content_type; /* NULL means JSON */
} http_route;

/* The route for a path, whatever its method, or NULL. Sets the exchange's model and version. */
const http_route *route_find(const char *path, http_exchange *exchange);

/* The bytes that a body may have. `route` may be NULL. */
size_t route_body_limit(const http_route *route, const server_settings *settings);

/* `authorization` is the value of that header, or NULL. */
http_status route_authorize(const http_route *route, const server_settings *settings,
                            const char *authorization, problem *why);

#endif
