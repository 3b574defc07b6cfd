/* The open connections: which are within the limit, and how long each client has taken. */
#ifndef OPHOST_SERVE_CONNECTIONS_H
#define OPHOST_SERVE_CONNECTIONS_H

#include <pthread.h>
#include <sys/queue.h>

#include "serve/base/settings.h"

/* Past the limit, for health checks and for saying 503. One more closes the oldest of them. */
enum { SPARE_CONNECTIONS = 64 };

typedef struct open_connection {
    TAILQ_ENTRY(open_connection) link;
    int socket;
    bool is_admitted;       /* it is within the limit */
    _Atomic bool is_closed; /* by the table */
    /* The client's clock, in nanoseconds. If it runs, when it read zero. Between requests, minus
     * the time at which the last one ended. Zero while the server is at work. */
    _Atomic int64_t clock;
    _Atomic int64_t last_work; /* when the server last did something for it */
    int64_t spent;             /* what the clock read when it was paused */
} open_connection;

/* [any thread] */
typedef struct connection_table {
    const server_settings *settings;
    pthread_t timekeeper;
    pthread_mutex_t lock; /* of what follows */
    pthread_cond_t stopped;
    bool is_stopped;
    TAILQ_HEAD(, open_connection) list; /* oldest first */
    int64_t admitted_count, spare_count;
} connection_table;

/* Starts a thread that closes the connections whose clients are silent or out of time. */
bool connections_start(connection_table *table, const server_settings *settings);
void connections_stop(connection_table *table);

/* The socket must stay open until it is removed. */
void connections_add(connection_table *table, open_connection *connection, int socket);
void connections_remove(connection_table *table, open_connection *connection);

/* The clock runs from the first byte of a request until its reply is sent, but is paused while the
 * server works or waits. [the connection's thread] */
void connection_pause(open_connection *connection);
void connection_resume(open_connection *connection);
void connection_end_request(open_connection *connection);

#endif
