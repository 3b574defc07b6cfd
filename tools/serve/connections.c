/* The open connections. */
#include "connections.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "log.h"

#define MILLISECOND INT64_C(1000000)

enum {
    CHECKS_PER_LIMIT = 8,
    LONGEST_CHECK_MILLISECONDS = 1000,
    SYSTEM_TICK_MILLISECONDS = 20, /* the most by which the system's times can be out */
};

static int64_t coarse_now(void) {
    return nanoseconds_on(CLOCK_MONOTONIC_COARSE);
}

/* Wakes the connection's thread, which then ends it. The system drops what was not sent. */
static void close_connection(connection_table *table, open_connection *connection) {
    connection->is_closed = true;
    table->spare_count -= !connection->is_admitted;
    const struct linger none = {.l_onoff = true};
    (void)setsockopt(connection->socket, SOL_SOCKET, SO_LINGER, &none, sizeof none);
    shutdown(connection->socket, SHUT_RDWR);
}

/* ---- Clocks ---- */

static void set_clock(open_connection *connection, int64_t value) {
    atomic_store_explicit(&connection->clock, value, memory_order_relaxed);
}

void connection_pause(open_connection *connection) {
    int64_t clock = connection->clock;
    connection->spent = clock > 0 ? coarse_now() - clock : 0;
    set_clock(connection, 0);
}

void connection_resume(open_connection *connection) {
    set_clock(connection, coarse_now() - connection->spent);
}

void connection_end_request(open_connection *connection) {
    set_clock(connection, -coarse_now());
}

/* The HTTP library tells of a request only once its headers are whole, so the system is asked
 * whether one has begun. */
static void start_clock_if_begun(open_connection *connection, int64_t clock, int64_t now) {
    struct tcp_info info;
    socklen_t size = sizeof info;
    if (getsockopt(connection->socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return;
    int64_t last_byte = now - info.tcpi_last_data_recv * MILLISECOND;
    if (last_byte > -clock + SYSTEM_TICK_MILLISECONDS * MILLISECOND)
        atomic_compare_exchange_strong(&connection->clock, &clock, last_byte);
}

static void check_clock(connection_table *table, open_connection *connection) {
    int64_t allowed = table->settings->request_milliseconds;
    int64_t clock = connection->clock, now = coarse_now();
    if (clock < 0) start_clock_if_begun(connection, clock, now);
    if (clock <= 0 || now - clock <= allowed * MILLISECOND) return;
    close_connection(table, connection);
    log_event(OPH_LOG_WARNING, "closed a connection whose client took over %g s (--request-time)",
              (double)allowed / 1000);
}

static void *keep_time(void *context) {
    connection_table *table = context;
    int64_t period = table->settings->request_milliseconds / CHECKS_PER_LIMIT + 1;
    if (period > LONGEST_CHECK_MILLISECONDS) period = LONGEST_CHECK_MILLISECONDS;
    pthread_mutex_lock(&table->lock);
    while (!table->is_stopped) {
        open_connection *connection = NULL;
        TAILQ_FOREACH(connection, &table->list, link) {
            if (!connection->is_closed) check_clock(table, connection);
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
