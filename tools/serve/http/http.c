/* HTTP, by libmicrohttpd. */
#include "http.h"

#include <fcntl.h>
#include <inttypes.h>
#include <microhttpd.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/json_write.h"
#include "connections.h"
#include "serve/base/log.h"
#include "serve/base/signal_stack.h"
#include "serve/protocol/reply.h"
#include "serve/routes/routes.h"

enum {
    CLOSING_CONNECTIONS = 64,   /* those that were closed to make room, until their threads end */
    LINGER_MILLISECONDS = 2000, /* of silence */
    LONGEST_LINGER_MILLISECONDS = 30000,
    DISCARD_LIMIT = 256 << 20, /* past the limit on a chunked body, before hanging up */
};

struct http_server {
    const server_settings *settings;
    model_repository *repository;
    memory_budget *budget;
    struct MHD_Daemon *daemon;
    int listener;
    connection_table connections;
    http_counts counts;
    _Atomic int64_t in_flight;
    _Atomic bool is_draining;
};

/* What a connection keeps. Its requests come one after another. */
typedef struct http_client {
    http_server *server;
    struct MHD_Connection *connection;
    open_connection entry;

    char label[512]; /* the method and the path, for the log */
    const http_route *route;
    http_status status;    /* so far; the exchange says why */
    size_t discarded;      /* of a body that came after the request had failed */
    bool has_unread_input; /* the request was refused before its body came */
    const char *reply_encoding;
    http_exchange exchange;
    reply_writer reply;
} http_client;

static const char *header(const http_client *client, const char *name) {
    return MHD_lookup_connection_value(client->connection, MHD_HEADER_KIND, name);
}

/* ---- Replying ---- */

static void add_headers(const http_client *client, struct MHD_Response *response) {
    http_status status = client->status;
    const char *type = "application/json";
    if (status == HTTP_OK && client->route->content_type) type = client->route->content_type;
    if (status == HTTP_OK && client->exchange.reply_json_length) {
        char length[24];
        (void)snprintf(length, sizeof length, "%ld", client->exchange.reply_json_length);
        MHD_add_response_header(response, JSON_LENGTH_HEADER, length);
        type = "application/octet-stream";
    }
    MHD_add_response_header(response, "Content-Type", type);
    if (client->reply_encoding)
        MHD_add_response_header(response, "Content-Encoding", client->reply_encoding);
    if (status == HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (status == HTTP_WRONG_METHOD)
        MHD_add_response_header(response, "Allow", client->route->method);
    if (!client->entry.is_admitted || client->server->is_draining)
        MHD_add_response_header(response, "Connection", "close");
}

static bool write_error(http_client *client) {
    problem *why = &client->exchange.why;
    log_event(OPH_LOG_WARNING, "%s: %d %s", client->label, client->status, why->text);
    reply_clear(&client->reply);
    account_reset(&client->exchange.account); /* so that the message needs none of the budget */
    (void)fputs("{\"error\":", client->reply.stream);
    write_json_text(client->reply.stream, why->text);
    (void)fputc('}', client->reply.stream);
    return reply_end(&client->reply, why);
}

/* The library reads the reply in place, until the request ends. */
static enum MHD_Result send_reply(http_client *client) {
    body_clear(&client->exchange.body);
    account_settle(&client->exchange.account);
    client->server->counts.replies[client->status]++;
    if (client->status != HTTP_OK && !write_error(client)) return MHD_NO;
    if (client->status == HTTP_OK && client->server->settings->logs_requests)
        log_event(OPH_LOG_INFO, "%s: %d", client->label, client->status);

    struct MHD_Response *response = MHD_create_response_from_buffer(
        client->reply.bytes.length, client->reply.bytes.data, MHD_RESPMEM_PERSISTENT);
    if (!response) return MHD_NO;
    add_headers(client, response);
    enum MHD_Result result = MHD_queue_response(client->connection, client->status, response);
    MHD_destroy_response(response);
    return result;
}

/* ---- The three stages of a request: its headers, each part of its body, and its end ---- */

/* Makes the refusals that should not wait for a body. */
static http_status admit(http_client *client) {
    const server_settings *settings = client->server->settings;
    problem *why = &client->exchange.why;
    http_status status =
        body_begin(&client->exchange.body, route_body_limit(client->route, settings),
                   header(client, "Content-Length"), why);
    if (status != HTTP_OK || (client->route && client->route->access == ACCESS_HEALTH))
        return status;
    if (client->exchange.is_draining) {
        problem_set(why, "the server is stopping");
        return HTTP_UNAVAILABLE;
    }
    if (!client->entry.is_admitted) {
        problem_set(why, "the server has its limit of %" PRId64 " connections",
                    settings->connections);
        return HTTP_UNAVAILABLE;
    }
    if (!client->route) return HTTP_OK;
    return route_authorize(client->route, settings, header(client, "Authorization"), why);
}

/* These refusals wait for the body to pass, so that the connection can go on. */
static http_status check_request(http_client *client, const char *method) {
    problem *why = &client->exchange.why;
    if (strcmp(method, "HEAD") == 0) method = "GET";
    if (!client->route) {
        problem_set(why, "there is no such route; the protocol's are under /v2");
        return HTTP_NOT_FOUND;
    }
    if (strcmp(method, client->route->method) != 0) {
        problem_set(why, "this route takes %s", client->route->method);
        return HTTP_WRONG_METHOD;
    }
    return body_set_encoding(&client->exchange.body, header(client, "Content-Encoding"), why);
}

/* Each request does this, so it is spared snprintf. */
static void set_label(http_client *client, const char *method, const char *path) {
    char *end = mempcpy(client->label, method, strnlen(method, sizeof client->label / 16));
    *end++ = ' ';
    size_t room = (size_t)(client->label + sizeof client->label - 1 - end);
    *(char *)mempcpy(end, path, strnlen(path, room)) = '\0';
}

static enum MHD_Result begin(http_client *client, const char *method, const char *path) {
    /* Counted first, so that a request is either waited for or told that the server stops. */
    client->server->in_flight++;
    client->exchange.is_draining = client->server->is_draining;
    client->exchange.reply_json_length = 0;
    client->reply_encoding = NULL;
    client->discarded = 0;
    set_label(client, method, path);
    client->route = route_find(path, &client->exchange);
    client->status = admit(client);
    client->has_unread_input = client->status != HTTP_OK;
    if (client->has_unread_input) return send_reply(client);
    client->status = check_request(client, method);
    return MHD_YES;
}

/* Whatever step it failed, a refusal of the budget decides the status. */
static void set_status(http_client *client, http_status status) {
    const budget_account *account = &client->exchange.account;
    if (status != HTTP_OK && account->refusal)
        status = account->refusal == REFUSED_FOR_GOOD ? HTTP_TOO_LARGE : HTTP_UNAVAILABLE;
    client->status = status;
}

/* The library takes no reply in the middle of a body, so after a failure the rest is dropped. */
static enum MHD_Result receive(http_client *client, const char *data, size_t size) {
    http_exchange *exchange = &client->exchange;
    if (client->status != HTTP_OK) {
        client->discarded += size;
        return client->discarded <= exchange->body.limit + DISCARD_LIMIT ? MHD_YES : MHD_NO;
    }
    set_status(client, body_add(&exchange->body, data, size, &exchange->why));
    if (client->status == HTTP_OK) return MHD_YES;
    body_clear(&exchange->body);
    account_settle(&exchange->account);
    return MHD_YES;
}

static enum MHD_Result finish(http_client *client) {
    http_exchange *exchange = &client->exchange;
    if (client->status == HTTP_OK) client->status = body_end(&exchange->body, &exchange->why);
    if (client->status != HTTP_OK) return send_reply(client);
    exchange->json_length = header(client, JSON_LENGTH_HEADER);
    signal_stack_install();
    set_status(client, client->route->handle(exchange));
    if (!reply_end(&client->reply, &exchange->why)) client->status = HTTP_UNAVAILABLE;
    if (client->status == HTTP_OK && client->route->access == ACCESS_INFERENCE)
        client->reply_encoding = reply_compress(&client->reply, header(client, "Accept-Encoding"));
    return send_reply(client);
}

/* ---- The library's callbacks ---- */

static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *protocol, const char *data,
                                  size_t *size, void **state) {
    (void)server, (void)protocol;
    bool is_new = !*state;
    if (is_new)
        *state =
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    http_client *client = *state;
    if (!client) return MHD_NO;
    connection_pause(&client->entry);
    enum MHD_Result result = is_new  ? begin(client, method, path)
                             : *size ? receive(client, data, *size)
                                     : finish(client);
    connection_resume(&client->entry);
    *size = 0;
    return result;
}

/* Closing a socket with input unread resets it, and a client that is still sending would never
 * see the refusal. One that is past the limit on connections must soon make room. */
static void linger(const open_connection *entry) {
    shutdown(entry->socket, SHUT_WR);
    int64_t allowed = entry->is_admitted ? LONGEST_LINGER_MILLISECONDS : LINGER_MILLISECONDS;
    int64_t end = monotonic_nanoseconds() + allowed * 1000000;
    char dropped[16384];
    while (monotonic_nanoseconds() < end)
        if (poll(&(struct pollfd){entry->socket, POLLIN, 0}, 1, LINGER_MILLISECONDS) <= 0 ||
            recv(entry->socket, dropped, sizeof dropped, MSG_DONTWAIT) <= 0)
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
                  client->entry.is_closed ? "was too slow, and was closed" : "was dropped");
    reply_clear(&client->reply);
    body_clear(&client->exchange.body);
    account_reset(&client->exchange.account);
    client->server->in_flight--;
    if (client->has_unread_input && code == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        linger(&client->entry);
    connection_end_request(&client->entry);
}

static http_client *create_client(http_server *server, struct MHD_Connection *connection) {
    http_client *client = malloc(sizeof *client);
    if (!client) return NULL;
    http_exchange *exchange = &client->exchange;
    *client = (http_client){.server = server,
                            .connection = connection,
                            .exchange = {.repository = server->repository,
                                         .counts = &server->counts,
                                         .json_depth = server->settings->json_depth,
                                         .account = {.budget = server->budget},
                                         .body = {.bytes = {.account = &exchange->account}}}};
    if (!reply_open(&client->reply, &exchange->account)) {
        free(client);
        return NULL;
    }
    exchange->reply = client->reply.stream;
    connections_add(
        &server->connections, &client->entry,
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    server->counts.connections++;
    return client;
}

/* The library calls this on its one accepting thread, and closes the socket only afterwards. */
static void on_connection(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode code) {
    http_server *server = context;
    http_client *client = *state;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *state = create_client(server, connection);
    } else if (client) {
        connections_remove(&server->connections, &client->entry);
        server->counts.connections--;
        reply_close(&client->reply);
        free(client);
    }
}

/* ---- Starting and stopping ---- */

static struct MHD_Daemon *start_daemon(http_server *server) {
    const server_settings *settings = server->settings;
    int64_t connections = settings->connections + SPARE_CONNECTIONS + CLOSING_CONNECTIONS;
    /* clang-format off */
    return MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC |
            MHD_USE_SUPPRESS_DATE_NO_CLOCK,
        0, NULL, NULL, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, server->listener,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)connections,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_NOTIFY_COMPLETED, on_request_end, server,
        MHD_OPTION_END);
    /* clang-format on */
}

bool http_start(const server_settings *settings, model_repository *repository,
                memory_budget *budget, int listener, http_server **out_server, problem *why) {
    http_server *server = calloc(1, sizeof *server);
    if (!server) return problem_set(why, "out of memory");
    server->settings = settings;
    server->repository = repository;
    server->budget = budget;
    bool keeps_time = connections_start(&server->connections, settings);
    if (keeps_time && (server->listener = fcntl(listener, F_DUPFD_CLOEXEC, 0)) >= 0 &&
        (server->daemon = start_daemon(server))) {
        *out_server = server;
        return true;
    }
    problem_from_errno(why, "cannot start the HTTP server");
    if (keeps_time) connections_stop(&server->connections);
    free(server);
    return false;
}

void http_refuse_requests(http_server *server) {
    if (server->is_draining) return;
    server->is_draining = true;
    MHD_quiesce_daemon(server->daemon);
    shutdown(server->listener, SHUT_RDWR); /* it may not be closed before the daemon has stopped */
}

int64_t http_count_requests(const http_server *server) {
    return server->in_flight;
}

void http_cancel_waits(http_server *server) {
    budget_cancel(server->budget);
}

void http_close_connections(http_server *server) {
    MHD_stop_daemon(server->daemon);
}

void http_free(http_server *server) {
    connections_stop(&server->connections);
    close(server->listener);
    free(server);
}
