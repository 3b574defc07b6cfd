/* HTTP, by libmicrohttpd. */
#include "http.h"

#include <fcntl.h>
#include <inttypes.h>
#include <microhttpd.h>
#include <poll.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "common/json_write.h"
#include "crash.h"
#include "log.h"
#include "routes.h"

enum {
    SPARE_CONNECTIONS = 64,     /* past the limit, for health checks and for saying 503 */
    LINGER_MILLISECONDS = 2000, /* of silence */
    LONGEST_LINGER_MILLISECONDS = 30000,
    KEPT_REPLY_BYTES = 8192,   /* a stream that grew past this goes with its request */
    DISCARD_LIMIT = 256 << 20, /* of a chunked body that is too large, before hanging up */
    POLL_MICROSECONDS = 10000,
};

struct http_server {
    const server_settings *settings;
    model_repository *repository;
    struct MHD_Daemon *daemon;
    http_counts counts;
    _Atomic int64_t admitted; /* the connections within the limit */
    _Atomic int64_t in_flight;
    _Atomic bool is_draining;
};

/* What a connection keeps. Its requests come one after another. */
typedef struct http_client {
    http_server *server;
    struct MHD_Connection *connection;
    bool is_admitted;

    char label[512]; /* the method and the path, for the log */
    const http_route *route;
    http_exchange exchange;
    char *reply; /* what the exchange's stream holds, once it is flushed */
    size_t reply_length;
    char *body;
    size_t capacity;
    size_t received;       /* more than the capacity if the body could not be kept */
    bool has_unread_input; /* the request was refused before its body came */
} http_client;

static const char *header(const http_client *client, const char *name) {
    return MHD_lookup_connection_value(client->connection, MHD_HEADER_KIND, name);
}

/* ---- Replying ---- */

static void add_headers(const http_client *client, http_status status,
                        struct MHD_Response *response) {
    const char *type = "application/json";
    if (status == HTTP_OK && client->route->content_type) type = client->route->content_type;
    if (status == HTTP_OK && client->exchange.reply_json_length) {
        char length[24];
        (void)snprintf(length, sizeof length, "%ld", client->exchange.reply_json_length);
        MHD_add_response_header(response, JSON_LENGTH_HEADER, length);
        type = "application/octet-stream";
    }
    MHD_add_response_header(response, "Content-Type", type);
    if (status == HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (status == HTTP_WRONG_METHOD)
        MHD_add_response_header(response, "Allow", client->route->method);
    if (!client->is_admitted || client->server->is_draining)
        MHD_add_response_header(response, "Connection", "close");
}

/* A connection keeps its stream, since opening one costs more than a small model's run. */
static bool start_reply(http_client *client) {
    FILE **stream = &client->exchange.reply;
    if (*stream)
        rewind(*stream);
    else if ((*stream = open_memstream(&client->reply, &client->reply_length)))
        __fsetlocking(*stream, FSETLOCKING_BYCALLER);
    return *stream != NULL;
}

static bool end_reply(http_client *client) {
    return fflush(client->exchange.reply) == 0 && !ferror(client->exchange.reply);
}

static void free_reply(http_client *client) {
    if (client->exchange.reply) (void)fclose(client->exchange.reply);
    free(client->reply);
    client->exchange.reply = NULL;
    client->reply = NULL;
}

/* The library reads the reply in place, until the request ends. */
static enum MHD_Result send_reply(http_client *client, http_status status) {
    client->server->counts.replies[status]++;
    if (status != HTTP_OK)
        log_event(OPH_LOG_WARNING, "%s: %d %s", client->label, status, client->exchange.why.text);
    else if (client->server->settings->logs_requests)
        log_event(OPH_LOG_INFO, "%s: %d", client->label, status);

    struct MHD_Response *response = MHD_create_response_from_buffer(
        client->reply_length, client->reply, MHD_RESPMEM_PERSISTENT);
    if (!response) return MHD_NO;
    add_headers(client, status, response);
    enum MHD_Result result = MHD_queue_response(client->connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result send_error(http_client *client, http_status status) {
    free_reply(client);
    if (!start_reply(client)) return MHD_NO;
    (void)fputs("{\"error\":", client->exchange.reply);
    write_json_text(client->exchange.reply, client->exchange.why.text);
    (void)fputc('}', client->exchange.reply);
    return end_reply(client) ? send_reply(client, status) : MHD_NO;
}

/* ---- The three stages of a request: its headers, each part of its body, and its end ---- */

static http_status refuse_size(http_client *client) {
    problem_set(&client->exchange.why, "the body is over the limit of %" PRId64 " bytes",
                client->server->settings->body_bytes);
    return HTTP_TOO_LARGE;
}

/* Makes the refusals that should not wait for a body. */
static http_status admit(http_client *client) {
    const server_settings *settings = client->server->settings;
    problem *why = &client->exchange.why;
    const char *length = header(client, "Content-Length");
    if (length && strtoull(length, NULL, 10) > (uint64_t)settings->body_bytes)
        return refuse_size(client);
    if (client->route && client->route->access == ACCESS_HEALTH) return HTTP_OK;
    if (client->exchange.is_draining) {
        problem_set(why, "the server is stopping");
        return HTTP_UNAVAILABLE;
    }
    if (!client->is_admitted) {
        problem_set(why, "the server has its limit of %" PRId64 " connections",
                    settings->connections);
        return HTTP_UNAVAILABLE;
    }
    if (!client->route) return HTTP_OK;
    return route_authorize(client->route, settings, header(client, "Authorization"), why);
}

static enum MHD_Result begin(http_client *client, const char *method, const char *path) {
    /* Counted first, so that a request is either waited for or told that the server stops. */
    client->server->in_flight++;
    client->exchange.is_draining = client->server->is_draining;
    client->exchange.reply_json_length = 0;
    (void)snprintf(client->label, sizeof client->label, "%s %s", method, path);
    client->route = route_find(path, &client->exchange);
    http_status status = admit(client);
    client->has_unread_input = status != HTTP_OK;
    return status == HTTP_OK ? MHD_YES : send_error(client, status);
}

/* Memory follows what has come, not what was announced. The library takes no reply in the middle
 * of a body, so the rest of one that cannot be kept is dropped. */
static enum MHD_Result receive(http_client *client, const char *data, size_t size) {
    size_t limit = (size_t)client->server->settings->body_bytes;
    size_t total = client->received + size;
    if (total > client->capacity && client->received <= client->capacity && total <= limit) {
        size_t capacity = total < limit / 2 ? 2 * total : limit;
        char *body = realloc(client->body, capacity);
        if (body) {
            client->body = body;
            client->capacity = capacity;
        }
    }
    if (total <= client->capacity) memcpy(client->body + client->received, data, size);
    client->received = total;
    return total <= limit + DISCARD_LIMIT ? MHD_YES : MHD_NO;
}

static http_status check_request(http_client *client, const char *method) {
    problem *why = &client->exchange.why;
    const char *encoding = header(client, "Content-Encoding");
    if (strcmp(method, "HEAD") == 0) method = "GET";
    if (client->received > (size_t)client->server->settings->body_bytes) return refuse_size(client);
    if (client->received > client->capacity) {
        problem_set(why, "out of memory");
        return HTTP_UNAVAILABLE;
    }
    if (!client->route) {
        problem_set(why, "there is no such route; the protocol's are under /v2");
        return HTTP_NOT_FOUND;
    }
    if (strcmp(method, client->route->method) != 0) {
        problem_set(why, "this route takes %s", client->route->method);
        return HTTP_WRONG_METHOD;
    }
    if (!encoding || strcasecmp(encoding, "identity") == 0) return HTTP_OK;
    problem_set(why, "the body must not be compressed, but its encoding is \"%.32s\"", encoding);
    return HTTP_UNSUPPORTED_ENCODING;
}

static enum MHD_Result finish(http_client *client, const char *method) {
    http_status status = check_request(client, method);
    if (status != HTTP_OK) return send_error(client, status);
    http_exchange *exchange = &client->exchange;
    exchange->body =
        (request_body){client->body ? client->body : (char *)"", client->received,
                       header(client, JSON_LENGTH_HEADER), client->server->settings->json_depth};
    if (!start_reply(client)) return MHD_NO;
    crash_watch_thread();
    status = client->route->handle(exchange);
    if (!end_reply(client)) {
        problem_set(&exchange->why, "out of memory for the reply");
        status = HTTP_UNAVAILABLE;
    }
    return status == HTTP_OK ? send_reply(client, status) : send_error(client, status);
}

/* ---- The library's callbacks ---- */

static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *protocol, const char *data,
                                  size_t *size, void **state) {
    (void)server, (void)protocol;
    if (!*state) {
        *state =
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
        return *state ? begin(*state, method, path) : MHD_NO;
    }
    if (!*size) return finish(*state, method);
    enum MHD_Result result = receive(*state, data, *size);
    *size = 0;
    return result;
}

/* Closing a socket with input unread resets it, and a client that is still sending would never
 * see the refusal. One that is past the limit on connections must soon make room. */
static void linger(const http_client *client) {
    int socket =
        MHD_get_connection_info(client->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    shutdown(socket, SHUT_WR);
    int64_t allowed = client->is_admitted ? LONGEST_LINGER_MILLISECONDS : LINGER_MILLISECONDS;
    int64_t end = monotonic_nanoseconds() + allowed * 1000000;
    char dropped[16384];
    while (monotonic_nanoseconds() < end)
        if (poll(&(struct pollfd){socket, POLLIN, 0}, 1, LINGER_MILLISECONDS) <= 0 ||
            recv(socket, dropped, sizeof dropped, MSG_DONTWAIT) <= 0)
            break;
}

static void on_request_end(void *unused, struct MHD_Connection *connection, void **state,
                           enum MHD_RequestTerminationCode code) {
    (void)unused, (void)connection;
    http_client *client = *state;
    if (!client) return;
    *state = NULL;
    if (code != MHD_REQUEST_TERMINATED_COMPLETED_OK)
        log_event(OPH_LOG_WARNING, "%s: the connection %s", client->label,
                  code == MHD_REQUEST_TERMINATED_TIMEOUT_REACHED ? "fell silent" : "was dropped");
    if (client->reply_length > KEPT_REPLY_BYTES) free_reply(client);
    free(client->body);
    client->body = NULL;
    client->received = client->capacity = 0;
    client->server->in_flight--;
    if (client->has_unread_input && code == MHD_REQUEST_TERMINATED_COMPLETED_OK) linger(client);
}

/* The library calls this on its one accepting thread. */
static void on_connection(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode code) {
    http_server *server = context;
    http_client *client = *state;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        if (!(*state = client = malloc(sizeof *client))) return;
        *client = (http_client){
            .server = server,
            .connection = connection,
            .is_admitted = server->admitted < server->settings->connections,
            .exchange = {.repository = server->repository, .counts = &server->counts}};
        server->admitted += client->is_admitted;
        server->counts.connections++;
    } else if (client) {
        server->admitted -= client->is_admitted;
        server->counts.connections--;
        free_reply(client);
        free(client);
    }
}

/* ---- Starting and stopping ---- */

bool http_start(const server_settings *settings, model_repository *repository, int listener,
                http_server **out_server, problem *why) {
    http_server *server = calloc(1, sizeof *server);
    if (!server) return problem_set(why, "out of memory");
    server->settings = settings;
    server->repository = repository;
    int copy = fcntl(listener, F_DUPFD_CLOEXEC, 0);
    /* clang-format off */
    if (copy >= 0)
        server->daemon = MHD_start_daemon(
            MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC,
            0, NULL, NULL, on_request, server,
            MHD_OPTION_LISTEN_SOCKET, copy,
            MHD_OPTION_CONNECTION_LIMIT, (unsigned)(settings->connections + SPARE_CONNECTIONS),
            MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)(settings->idle_milliseconds + 999) / 1000,
            MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
            MHD_OPTION_NOTIFY_COMPLETED, on_request_end, server,
            MHD_OPTION_END);
    /* clang-format on */
    if (!server->daemon) {
        free(server);
        return problem_from_errno(why, "cannot start the HTTP server");
    }
    *out_server = server;
    return true;
}

static bool has_only_stuck_runs(const http_server *server) {
    int64_t stuck = repository_count_stuck_runs(server->repository);
    return stuck && stuck >= server->in_flight;
}

static void *stop_daemon(void *daemon) {
    MHD_stop_daemon(daemon);
    return NULL;
}

/* Stopping the daemon closes the connections, and then waits for their threads. */
static bool stop_unless_stuck(http_server *server) {
    pthread_t stopper;
    if (!server->in_flight || pthread_create(&stopper, NULL, stop_daemon, server->daemon) != 0) {
        MHD_stop_daemon(server->daemon);
        return true;
    }
    for (; pthread_tryjoin_np(stopper, NULL) != 0; usleep(POLL_MICROSECONDS))
        if (has_only_stuck_runs(server)) return false;
    return true;
}

bool http_stop(http_server *server) {
    server->is_draining = true;
    int listener = MHD_quiesce_daemon(server->daemon);
    shutdown(listener, SHUT_RDWR); /* it may not be closed before the daemon has stopped */
    int64_t end = monotonic_nanoseconds() + server->settings->drain_milliseconds * 1000000;
    while (server->in_flight && !has_only_stuck_runs(server) && monotonic_nanoseconds() < end)
        usleep(POLL_MICROSECONDS);
    if (!stop_unless_stuck(server)) return false;
    close(listener);
    free(server);
    return true;
}
