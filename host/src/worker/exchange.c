/* Waiting for a worker, killing one that does not stop, and saying what became of it. */
#include "worker/exchange.h"

#include "base/clock.h"
#include "worker/upcalls.h"

/* How often a wait looks at the process and the deadline: an eighth of the time so far, within
 * these bounds. */
enum { SHORTEST_WAIT_NANOSECONDS = 200000, LONGEST_WAIT_NANOSECONDS = 5000000 };

oph_error *exchange_begin(struct request *request, enum request_kind kind,
                          struct exchange *exchange) {
    *exchange = (struct exchange){.request = request, .kind = kind};
    TRY(process_take_connection(request->process, request->name, request->has_worked,
                                &exchange->connection));
    exchange->message = (struct message){
        .channel = &exchange->connection->channel, .arena = &request->arena, .at = CHANNEL_START};
    put_number(&exchange->message, kind);
    return NULL;
}

/* ---- Death ---- */

static const char no_memory[] = "could not be served for want of memory";

static oph_error *death_error(struct exchange *exchange) {
    struct request *request = exchange->request;
    const struct death *death = &request->process->death;
    worker_retire(request->worker, request->process);
    request->caused_death =
        death->connection != NO_CHANNEL && pthread_equal(death->thread, pthread_self());
    request->was_not_begun =
        !request->caused_death &&
        (!exchange->sequence || exchange->connection->channel.theirs->note != exchange->sequence);
    const char *what = text_add(TEXT(512), "the worker of %s %s", request->plugin, death->cause);
    const char *separator = *death->backtrace ? "; " : "";
    if (exchange->stop_code) {
        request->was_not_begun = false;
        oph_error *stop = stop_error(request_stop(request), exchange->stop_code);
        oph_error *error = error_new(exchange->stop_code, "%s, and %s%s%s", oph_error_message(stop),
                                     what, separator, death->backtrace);
        oph_error_release(stop);
        return error;
    }
    if (request->caused_death && death->kill_reason == no_memory) return error_no_memory();
    if (request->caused_death)
        return error_fault(FAULT_CRASH, OPH_CRASHED, "%s%s%s", what, separator, death->backtrace);
    if (death->connection == NO_CHANNEL)
        return error_new(OPH_CRASHED, "%s%s%s; the run may be tried again", what, separator,
                         death->backtrace);
    return error_new(OPH_UNAVAILABLE, "%s, in another call; this run may be tried again", what);
}

oph_error *exchange_kill(struct exchange *exchange, const char *reason) {
    process_kill(exchange->request->process, exchange->connection, reason, false);
    return death_error(exchange);
}

/* In the middle of a callback the host cannot just give up, since the plugin would go on. */
static oph_error *kill_for_status(struct exchange *exchange) {
    return exchange_kill(exchange, exchange->message.status == OPH_OUT_OF_MEMORY
                                       ? no_memory
                                       : "sent a malformed message");
}

/* ---- Waiting ---- */

static oph_error *check_time(struct exchange *exchange, int64_t now) {
    struct request *request = exchange->request;
    struct stop *stop = request_stop(request);
    if (stop && !exchange->stop_code && (exchange->stop_code = stop_check(stop))) {
        exchange->connection->channel.ours->note = (uint32_t)exchange->stop_code;
        exchange->kill_time = now + request->worker->options.grace_microseconds * 1000;
    }
    if (now < exchange->kill_time) return NULL;
    process_kill(request->process, exchange->connection,
                 exchange->stop_code ? "did not stop" : "did not return", true);
    return death_error(exchange);
}

static oph_error *wait_for_message(struct exchange *exchange) {
    struct message *message = &exchange->message;
    for (int64_t wait = SHORTEST_WAIT_NANOSECONDS;;) {
        enum channel_status status = channel_wait(message->channel, wait, &message->end);
        if (status == CHANNEL_READY) return NULL;
        if (process_has_died(exchange->request->process)) return death_error(exchange);
        if (status == CHANNEL_OVERWRITTEN)
            return exchange_kill(exchange, "found its shared memory overwritten");
        int64_t now = clock_precise();
        TRY(check_time(exchange, now));
        wait = (now - exchange->start_time) / 8;
        if (wait < SHORTEST_WAIT_NANOSECONDS) wait = SHORTEST_WAIT_NANOSECONDS;
        if (wait > LONGEST_WAIT_NANOSECONDS) wait = LONGEST_WAIT_NANOSECONDS;
    }
}

bool exchange_start_answer(struct exchange *exchange) {
    exchange->message.at = exchange->start;
    return !exchange->message.status;
}

static oph_error *converse(struct exchange *exchange) {
    struct request *request = exchange->request;
    struct message *message = &exchange->message;
    if (message->status) return error_no_memory();
    if (request->process->is_dead) return death_error(exchange);
    exchange->start_time = clock_precise();
    exchange->kill_time = request->patience_seconds
                              ? exchange->start_time + request->patience_seconds * 1000000000
                              : INT64_MAX;
    exchange->sequence = message->channel->sent + 1;
    atomic_store_explicit(&message->channel->ours->note, OPH_OK, memory_order_relaxed);
    for (;;) {
        channel_send(message->channel, exchange->start = message->at);
        TRY(wait_for_message(exchange));
        int64_t kind = get_number(message);
        if (kind == UPCALL_REPLY) break;
        upcall_serve(exchange, kind);
        if (message->status) return kill_for_status(exchange);
        TRY(check_time(exchange, clock_precise()));
    }
    exchange->code = (oph_code)get_number(message);
    if (get_number(message) && request->call)
        exchange->code = call_refuse(
            request->call,
            error_new(OPH_OUT_OF_MEMORY, "the worker of %s is out of memory%s", request->plugin,
                      request->worker->options.memory_limit ? ", at its limit" : ""));
    return message->status ? kill_for_status(exchange) : NULL;
}

bool exchange_run(struct exchange *exchange, oph_error **out_error) {
    *out_error = converse(exchange);
    return !*out_error && exchange->code == OPH_OK;
}

oph_error *exchange_end(struct exchange *exchange, oph_error *error) {
    if (!error && exchange->message.status)
        error = exchange->message.status == OPH_OUT_OF_MEMORY ? error_no_memory()
                                                              : kill_for_status(exchange);
    process_return_connection(exchange->request->process, exchange->connection);
    return error;
}

oph_error *exchange_end_checked(struct exchange *exchange, oph_error *error) {
    TRY(exchange_end(exchange, error));
    return call_check(exchange->request->call, exchange->code);
}
