/* Waiting for a worker, killing one that does not stop, and saying what became of it. */
#include "worker/exchange.h"

#include "base/clock.h"
#include "worker/upcalls.h"

/* How often a wait looks at the process and the deadline: an eighth of the time so far, within
 * these bounds. */
enum { SHORTEST_WAIT_NANOSECONDS = 200000, LONGEST_WAIT_NANOSECONDS = 5000000 };

/* How long a callback that no deadline may cover can go without returning or polling: one that
 * makes an object, and any other that is not a kernel. */
enum { MAKING_PATIENCE_SECONDS = 60, OTHER_PATIENCE_SECONDS = 10 };

/* Making an object may take longer than a run may, and would never be done if each run killed it.
 * So it ignores the deadline for this many times the longest that one has taken before. */
enum { MAKING_TIME_FACTOR = 4 };

oph_error *exchange_begin(struct request *request, enum request_kind kind,
                          struct exchange *exchange) {
    *exchange = (struct exchange){.request = request, .kind = kind};
    TRY(process_take_connection(request->process, request->name, request->has_worked,
                                &exchange->connection));
    exchange->message = (struct message){
        .channel = &exchange->connection->channel, .arena = &request->arena, .at = CHANNEL_START};
    put_number(&exchange->message, kind);
    const struct float_mode mode = float_mode_get();
    put_bytes(&exchange->message, &mode, sizeof mode);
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
    bool was_begun = exchange->sequence &&
                     exchange->connection->channel.theirs->begun_sequence == exchange->sequence;
    request->was_not_begun = !was_begun && !request->caused_death && !exchange->stop_code;
    const char *what = text_add(TEXT(512), "the worker of %s %s", request->plugin, death->cause);
    const char *separator = *death->backtrace ? "; " : "";
    if (exchange->stop_code) {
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

/* Whether the callback makes an object that later runs use. */
static bool is_making(const struct exchange *exchange) {
    if (exchange->kind == REQUEST_COMPUTE)
        return exchange->reloading ||
               op_has(exchange->request->call->site->op, OPH_OP_LOADS_RESOURCE);
    return exchange->kind == REQUEST_LOAD || exchange->kind == REQUEST_CREATE ||
           exchange->kind == REQUEST_PREPARE;
}

static oph_code reason_to_stop(const struct exchange *exchange, int64_t now) {
    struct stop *stop = request_stop(exchange->request);
    oph_code code = stop ? stop_check(stop) : OPH_OK;
    bool is_spared =
        code == OPH_DEADLINE_EXCEEDED && is_making(exchange) &&
        now - exchange->start_time < MAKING_TIME_FACTOR * exchange->request->worker->longest_making;
    return is_spared ? OPH_OK : code;
}

static bool has_outlasted_patience(struct exchange *exchange, int64_t now) {
    int64_t seconds = is_making(exchange)                 ? MAKING_PATIENCE_SECONDS
                      : exchange->kind != REQUEST_COMPUTE ? OTHER_PATIENCE_SECONDS
                                                          : 0;
    if (!seconds) return false;
    if (atomic_exchange(&exchange->connection->channel.theirs->has_polled, 0))
        exchange->progress_time = now;
    return now - exchange->progress_time > seconds * 1000000000;
}

static oph_error *check_time(struct exchange *exchange, int64_t now) {
    struct request *request = exchange->request;
    if (!exchange->stop_code && (exchange->stop_code = reason_to_stop(exchange, now))) {
        exchange->connection->channel.ours->stop_code = exchange->stop_code;
        exchange->kill_time = now + request->worker->options.grace_microseconds * 1000;
    }
    if (exchange->stop_code ? now < exchange->kill_time : !has_outlasted_patience(exchange, now))
        return NULL;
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

/* Sends the request, and answers upcalls until the reply comes. */
static oph_error *await_reply(struct exchange *exchange) {
    struct message *message = &exchange->message;
    exchange->start_time = exchange->progress_time = clock_precise();
    exchange->sequence = message->channel->sent + 1;
    atomic_store_explicit(&message->channel->ours->stop_code, OPH_OK, memory_order_relaxed);
    for (;;) {
        channel_send(message->channel, exchange->start = message->at);
        TRY(wait_for_message(exchange));
        int64_t kind = get_number(message);
        if (kind == UPCALL_REPLY) return NULL;
        upcall_serve(exchange, kind);
        if (message->status) return kill_for_status(exchange);
        int64_t now = clock_precise();
        /* The loading op has had a patience of its own. */
        if (kind == UPCALL_LOAD_RESOURCE) exchange->progress_time = now;
        TRY(check_time(exchange, now));
    }
}

static void note_making_time(const struct exchange *exchange) {
    _Atomic int64_t *longest = &exchange->request->worker->longest_making;
    int64_t time = clock_precise() - exchange->start_time;
    for (int64_t seen = *longest; seen < time;)
        if (atomic_compare_exchange_weak(longest, &seen, time)) return;
}

static oph_error *converse(struct exchange *exchange) {
    struct request *request = exchange->request;
    struct message *message = &exchange->message;
    if (message->status) return error_no_memory();
    if (request->process->is_dead) return death_error(exchange);
    TRY(await_reply(exchange));
    exchange->code = (oph_code)get_number(message);
    bool was_refused_memory = get_number(message);
    if (message->status) return kill_for_status(exchange);
    if (was_refused_memory && request->call)
        exchange->code = call_refuse(
            request->call,
            error_new(OPH_OUT_OF_MEMORY, "the worker of %s is out of memory%s", request->plugin,
                      request->worker->options.memory_limit ? ", at its limit" : ""));
    if (exchange->code == OPH_OK && is_making(exchange)) note_making_time(exchange);
    return NULL;
}

bool exchange_run(struct exchange *exchange, oph_error **out_error) {
    *out_error = converse(exchange);
    return !*out_error && exchange->code == OPH_OK;
}

oph_error *exchange_end(struct exchange *exchange, oph_error *error) {
    if (!error && exchange->message.status)
        error = exchange->message.status == OPH_OUT_OF_MEMORY ? error_no_memory()
                                                              : kill_for_status(exchange);
    const struct message *message = &exchange->message;
    channel_discard(message->channel, message->at > message->end ? message->at : message->end);
    process_return_connection(exchange->request->process, exchange->connection);
    return error;
}

oph_error *exchange_end_checked(struct exchange *exchange, oph_error *error) {
    TRY(exchange_end(exchange, error));
    return call_check(exchange->request->call, exchange->code);
}
