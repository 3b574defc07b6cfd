/* The open connections. */
#include "connections.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "serve/base/log.h"

#define MILLISECOND INT64_C(1000000)

enum {
    CHECKS_PER_LIMIT = 8,
    LONGEST_CHECK_MILLISECONDS = 1000,
    SYSTEM_TICK_MILLISECONDS = 20, /* the most by which the system's times can be out */
};

static int64_t coarse_now(void) {
    return nanoseconds_on(CLOCK_MONOTONIC_COARSE);
}

/* Wakes the connection's thread, which then ends it. */
static void close_connection(connection_table *table, open_connection *connection) {
    connection->is_closed = true;
    table->spare_count -= !connection->is_admitted;
    shutdown(connection->socket, SHUT_RDWR);
}

/* ---- Clocks ---- */

static void set_clock(open_connection *connection, int64_t now, int64_t value) {
    atomic_store_explicit(&connection->last_work, now, memory_order_relaxed);
    atomic_store_explicit(&connection->clock, value, memory_order_release);
}

void connection_pause(open_connection *connection) {
    int64_t clock = connection->clock, now = coarse_now();
    connection->spent = clock > 0 ? now - clock : 0;
    set_clock(connection, now, 0);
}

void connection_resume(open_connection *connection) {
    int64_t now = coarse_now();
    set_clock(connection, now, now - connection->spent);
}

void connection_end_request(open_connection *connection) {
    int64_t now = coarse_now();
    set_clock(connection, now, -now);
}

/* ---- Keeping time ---- */

/* The system drops what was not sent, instead of going on at the client's pace. */
static void cut_off(connection_table *table, open_connection *connection) {
    const struct linger none = {.l_onoff = true};
    (void)setsockopt(connection->socket, SOL_SOCKET, SO_LINGER, &none, sizeof none);
    close_connection(table, connection);
    log_event(OPH_LOG_WARNING,
              "closed a connection whose client took over the request time of %g s",
              (double)table->settings->request_milliseconds / 1000);
}

/* The HTTP library tells of a request only once its headers are whole, and its own timeout would
 * set a timer for each. So the system is asked when bytes last came and went. */
static void check_connection(connection_table *table, open_connection *connection) {
    const server_settings *settings = table->settings;
    int64_t now = coarse_now(), clock = connection->clock;
    struct tcp_info info;
    socklen_t size = sizeof info;
    if (!clock || getsockopt(connection->socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return;
    int64_t last_byte = now - info.tcpi_last_data_recv * MILLISECOND;
    if (clock > 0 && now - clock > settings->request_milliseconds * MILLISECOND)
        cut_off(table, connection);
    else if (info.tcpi_last_data_recv > settings->idle_milliseconds &&
             info.tcpi_last_data_sent > settings->idle_milliseconds &&
             now - connection->last_work > settings->idle_milliseconds * MILLISECOND)
        close_connection(table, connection);
    else if (clock < 0 && last_byte > -clock + SYSTEM_TICK_MILLISECONDS * MILLISECOND)
        atomic_compare_exchange_strong(&connection->clock, &clock, last_byte);
}

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static void *keep_time(void *context) {
    connection_table *table = context;
    int64_t limit =
        smaller(table->settings->request_milliseconds, table->settings->idle_milliseconds);
    int64_t period = smaller(limit / CHECKS_PER_LIMIT + 1, LONGEST_CHECK_MILLISECONDS);
    pthread_mutex_lock(&table->lock);
    while (!table->is_stopped) {
        open_connection *connection = NULL;
        TAILQ_FOREACH(connection, &table->list, link) {
            if (!connection->is_closed) check_connection(table, connection);
        }
        const struct timespec next =
            timespec_from_nanoseconds(monotonic_nanoseconds() + period * MILLISECOND);
        pthread_cond_clockwait(&table->stopped, &table->lock, CLOCK_MONOTONIC, &next);
    }
    pthread_mutex_unlock(&table->lock);
    return NULL;
}

/* ---- The table ---- */

bool connections_start(connection_table *table, const server_settings *settings) {
    *table = (connection_table){.settings = settings,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .stopped = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&table->list);
    return pthread_create(&table->timekeeper, NULL, keep_time, table) == 0;
}

void connections_stop(connection_table *table) {
    pthread_mutex_lock(&table->lock);
    table->is_stopped = true;
    pthread_cond_signal(&table->stopped);
    pthread_mutex_unlock(&table->lock);
    pthread_join(table->timekeeper, NULL);
}

/* A health check is quick, so the oldest spare connection is the least likely to be one. */
void connections_add(connection_table *table, open_connection *connection, int socket) {
    pthread_mutex_lock(&table->lock);
    *connection = (open_connection){
        .socket = socket, .is_admitted = table->admitted_count < table->settings->connections};
    connection_end_request(connection);
    TAILQ_INSERT_TAIL(&table->list, connection, link);
    ++*(connection->is_admitted ? &table->admitted_count : &table->spare_count);
    for (open_connection *oldest = TAILQ_FIRST(&table->list);
         oldest && table->spare_count > SPARE_CONNECTIONS; oldest = TAILQ_NEXT(oldest, link))
        if (!oldest->is_admitted && !oldest->is_closed) close_connection(table, oldest);
    pthread_mutex_unlock(&table->lock);
}

void connections_remove(connection_table *table, open_connection *connection) {
    pthread_mutex_lock(&table->lock);
    TAILQ_REMOVE(&table->list, connection, link);
    table->admitted_count -= connection->is_admitted;
    table->spare_count -= !connection->is_admitted && !connection->is_closed;
    pthread_mutex_unlock(&table->lock);
}
