/* The table of routes, with the health checks and the token. */
#include "routes.h"

#include <string.h>
#include <strings.h>

#include "common/json_write.h"

enum { SMALL_BODY_BYTES = 16 << 10 };

/* A health check says "no" with a 4xx status. */

static http_status handle_live(http_exchange *exchange) {
    (void)fputs("{\"live\":true}", exchange->reply);
    return HTTP_OK;
}

/* A broken model does not count, or a load balancer would stop the others with it. */
static http_status handle_ready(http_exchange *exchange) {
    (void)fputs("{\"ready\":true", exchange->reply);
    if (*exchange->model) {
        (void)fputs(",\"name\":", exchange->reply);
        write_json_text(exchange->reply, exchange->model);
    }
    (void)fputc('}', exchange->reply);
    if (!exchange->is_draining) return HTTP_OK;
    problem_set(&exchange->why, "the server is stopping");
    return HTTP_BAD_REQUEST;
}

/* The reason is left to the index, since this route needs no token. */
static http_status handle_model_ready(http_exchange *exchange) {
    version_list versions;
    const model_version *version = exchange_find_version(exchange, &versions);
    bool is_ready =
        version && model_check_version(exchange_find_model(exchange), version, &exchange->why);
    versions_release(&versions);
    if (is_ready) return handle_ready(exchange);
    problem_set(&exchange->why, "no such model or version is ready");
    return HTTP_NOT_FOUND;
}

static const http_route routes[] = {
    {"POST", "/v2/models/*/infer", ACCESS_INFERENCE, handle_inference, NULL},
    {"POST", "/v2/models/*/versions/*/infer", ACCESS_INFERENCE, handle_inference, NULL},
    {"GET", "/v2/health/live", ACCESS_HEALTH, handle_live, NULL},
    {"GET", "/v2/health/ready", ACCESS_HEALTH, handle_ready, NULL},
    {"GET", "/v2/models/*/ready", ACCESS_HEALTH, handle_model_ready, NULL},
    {"GET", "/v2/models/*/versions/*/ready", ACCESS_HEALTH, handle_model_ready, NULL},
    {"GET", "/v2", ACCESS_USE, handle_server_metadata, NULL},
    {"GET", "/v2/models/stats", ACCESS_USE, handle_all_statistics, NULL},
    {"GET", "/v2/models/*", ACCESS_USE, handle_model_metadata, NULL},
    {"GET", "/v2/models/*/versions/*", ACCESS_USE, handle_model_metadata, NULL},
    {"GET", "/v2/models/*/config", ACCESS_USE, handle_model_config, NULL},
    {"GET", "/v2/models/*/versions/*/config", ACCESS_USE, handle_model_config, NULL},
    {"GET", "/v2/models/*/stats", ACCESS_USE, handle_model_statistics, NULL},
    {"GET", "/v2/models/*/versions/*/stats", ACCESS_USE, handle_model_statistics, NULL},
    {"POST", "/v2/repository/index", ACCESS_USE, handle_index, NULL},
    {"POST", "/v2/repository/models/*/load", ACCESS_CONTROL, handle_load, NULL},
    {"POST", "/v2/repository/models/*/unload", ACCESS_CONTROL, handle_unload, NULL},
    {"GET", "/metrics", ACCESS_USE, handle_metrics, "text/plain; version=0.0.4; charset=utf-8"},
};

static bool matches(const char *pattern, const char *path, http_exchange *exchange) {
    *exchange->model = *exchange->version = '\0';
    for (; *pattern; pattern++) {
        if (*pattern != '*') {
            if (*path++ != *pattern) return false;
            continue;
        }
        size_t length = strcspn(path, "/");
        if (!length || length > NAME_MAX) return false;
        char *name = *exchange->model ? exchange->version : exchange->model;
        memcpy(name, path, length);
        name[length] = '\0';
        path += length;
    }
    return !*path || strcmp(path, "/") == 0;
}

const http_route *route_find(const char *path, http_exchange *exchange) {
    for (size_t i = 0; i < sizeof routes / sizeof *routes; i++)
        if (matches(routes[i].pattern, path, exchange)) return &routes[i];
    return NULL;
}

/* A body for no route is never kept, and its client should hear of the route rather than the size.
 */
size_t route_body_limit(const http_route *route, const server_settings *settings) {
    bool is_small = route && route->access != ACCESS_INFERENCE;
    return is_small && settings->body_bytes > SMALL_BODY_BYTES ? SMALL_BODY_BYTES
                                                               : (size_t)settings->body_bytes;
}

/* The time that this takes does not depend on how much of the token is right. */
static bool has_token(const char *authorization, const char token[TOKEN_CAPACITY]) {
    static const char scheme[] = "Bearer ";
    if (!authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0) return false;
    const char *given = authorization + strlen(scheme);
    given += strspn(given, " ");
    size_t length = strlen(given);
    if (length >= TOKEN_CAPACITY) return false;
    volatile int difference = 0;
    for (size_t i = 0; i <= length; i++) difference |= given[i] ^ token[i];
    return !difference;
}

http_status route_authorize(const http_route *route, const server_settings *settings,
                            const char *authorization, problem *why) {
    if (route->access == ACCESS_HEALTH) return HTTP_OK;
    if (route->access != ACCESS_CONTROL && !settings->protects_inference) return HTTP_OK;
    if (!*settings->token) {
        problem_set(why, "load and unload are off; start the server with --token-file");
        return HTTP_FORBIDDEN;
    }
    if (has_token(authorization, settings->token)) return HTTP_OK;
    problem_set(why, "%s; send \"Authorization: Bearer TOKEN\"",
                authorization ? "the token is wrong" : "this route needs the token");
    return HTTP_UNAUTHORIZED;
}
