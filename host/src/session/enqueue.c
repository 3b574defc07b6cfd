/* Stream runners: choosing one, and finding out when its work is done. */
#include "session/enqueue.h"

#include "session/flight.h"
#include "session/plan_cache.h"
#include "session/queue.h"
#include "session/session.h"

struct stream_runner {
    /* Under the host's `streams_lock`. Whoever claims it has the rest to itself. */
    struct stream_runner *next_in_host;
    struct stream_runner *next_in_pool;
    bool is_claimed;
    bool is_orphan; /* its caller has gone */

    oph_runner *runner;
    struct device *device;
    struct queue *queue; /* has the stream of its flights */
    uint64_t capture;    /* the one that they are in, or zero */
    struct flight *oldest;
    struct flight *newest;
    struct flight *spares;
};

/* ---- Flights ---- */

static bool is_done(const struct stream_runner *self, const struct flight *flight, bool waits) {
    if (flight->is_captured) return flight->has_ended;
    int64_t is_reached = waits;
    oph_error *error = waits ? device_await_event(self->device, flight->event)
                             : device_query_event(self->device, flight->event, &is_reached);
    oph_error_release(error); /* the stream's owner hears of it */
    return is_reached && (waits || !error);
}

static void retire(struct stream_runner *self, struct flight *flight) {
    arena_free(&flight->kept);
    flight->next = self->spares;
    self->spares = flight;
}

static void retire_done(struct stream_runner *self, bool waits) {
    for (struct flight *flight; (flight = self->oldest) && is_done(self, flight, waits);) {
        self->oldest = flight->next;
        retire(self, flight);
    }
    if (self->oldest) return;
    self->newest = NULL;
    self->queue->is_busy = false;
}

static void append(struct stream_runner *self, struct flight *flight) {
    *(self->newest ? &self->newest->next : &self->oldest) = flight;
    self->newest = flight;
}

static oph_error *add_spare(struct stream_runner *self) {
    struct flight *flight = ARENA_NEW(&self->runner->arena, struct flight, 1);
    NEED(flight);
    TRY(device_create_event(self->device, &flight->event));
    flight->kept.host = self->runner->arena.host;
    self->spares = flight;
    return NULL;
}

static void end_capture(void *flight) {
    ((struct flight *)flight)->has_ended = true;
}

/* The runs in one capture share a flight. */
static oph_error *take_flight(struct stream_runner *self, struct flight **out_flight) {
    void *stream = self->queue->stream;
    if (self->capture && (*out_flight = self->newest)) return NULL;
    /* A stream's address may be a destroyed one's, or mean another stream in each thread. */
    if (self->newest) TRY(device_wait_event(self->device, self->newest->event, stream));
    if (!self->spares) TRY(add_spare(self));
    struct flight *flight = self->spares;
    flight->is_captured = self->capture != 0;
    flight->has_ended = false;
    if (self->capture) TRY(device_watch_capture(self->device, stream, end_capture, flight));
    self->spares = flight->next;
    flight->next = NULL;
    if (self->capture) append(self, flight);
    *out_flight = flight;
    return NULL;
}

/* ---- The host's list ---- */

static bool try_claim(struct stream_runner *self) {
    if (self->is_claimed) return false;
    return self->is_claimed = true;
}

static void destroy(struct stream_runner *self) {
    for (const struct flight *flight = self->spares; flight; flight = flight->next)
        device_destroy_event(self->device, flight->event);
    oph_runner_release(self->runner);
    host_free(self);
}

static void unclaim(struct stream_runner *self) {
    oph_host *host = self->runner->arena.host;
    lock_acquire(&host->streams_lock);
    self->is_claimed = false;
    bool has_gone = self->is_orphan && !self->oldest;
    if (has_gone) {
        struct stream_runner **link = &host->stream_runners;
        while (*link != self) link = &(*link)->next_in_host;
        *link = self->next_in_host;
    }
    lock_release(&host->streams_lock);
    if (has_gone) destroy(self);
}

/* The first after `previous`, or in the list, that can be claimed. A claim keeps it in the list. */
static struct stream_runner *claim_next(oph_host *host, const struct stream_runner *previous) {
    lock_acquire(&host->streams_lock);
    struct stream_runner *next = previous ? previous->next_in_host : host->stream_runners;
    while (next && !try_claim(next)) next = next->next_in_host;
    lock_release(&host->streams_lock);
    return next;
}

static void settle(oph_host *host, enum settling how) {
    for (struct stream_runner *self = claim_next(host, NULL), *next; self; self = next) {
        retire_done(self, how == SETTLE_WAITING);
        if (how == SETTLE_TRIMMING && !self->oldest) runner_trim(self->runner);
        next = claim_next(host, self);
        unclaim(self);
    }
}

/* ---- Pools ---- */

static oph_error *open_runner(const struct stream_pool *pool, struct stream_runner *self) {
    oph_session *session = pool->like->session;
    struct cached_plan *cached = NULL;
    TRY(plan_cache_create_private(session->family, pool->fetched->names, pool->fetched->name_count,
                                  PLAN_RESULTS_ON_DEVICE, NULL, &cached));
    oph_error *error =
        cached->plan->parameters.count
            ? error_new(OPH_UNSUPPORTED, "a model with parameters cannot run on a caller's stream")
            : runner_create(session, cached->plan, &pool->like->options, &self->runner);
    if (error) {
        owner_release(&cached->owner);
        return error;
    }
    self->runner->cached_plan = cached;
    oph_session_retain(session);
    return queue_borrow(&self->runner->thread, self->device, &self->queue);
}

static oph_error *create(struct stream_pool *pool, struct device *device,
                         struct stream_runner **out_borrowed) {
    oph_host *host = pool->like->session->arena.host;
    struct stream_runner *self = host_allocate(host, sizeof *self);
    NEED(self);
    *self = (struct stream_runner){.is_claimed = true, .device = device};
    oph_error *error = open_runner(pool, self);
    if (error) {
        destroy(self);
        return error;
    }
    lock_acquire(&host->streams_lock);
    self->next_in_host = host->stream_runners;
    self->next_in_pool = pool->first;
    host->stream_runners = pool->first = self;
    host->settle = settle;
    lock_release(&host->streams_lock);
    *out_borrowed = self;
    return NULL;
}

static bool serves(const struct stream_runner *self, const void *stream, uint64_t capture) {
    return self->queue->stream == stream && self->capture == capture;
}

/* The runner that last served the stream, or else one whose work is done; or NULL. */
static struct stream_runner *claim_fitting(struct stream_pool *pool, const void *stream,
                                           uint64_t capture) {
    struct lock *lock = &pool->like->session->arena.host->streams_lock;
    lock_acquire(lock);
    struct stream_runner *first = pool->first, *self = first;
    while (self && (self->is_claimed || !serves(self, stream, capture))) self = self->next_in_pool;
    if (self) self->is_claimed = true;
    lock_release(lock);
    if (self) {
        retire_done(self, false);
        return self;
    }
    for (self = first; self; self = self->next_in_pool) {
        lock_acquire(lock);
        bool is_ours = try_claim(self);
        lock_release(lock);
        if (!is_ours) continue;
        retire_done(self, false);
        if (!self->oldest) return self;
        unclaim(self);
    }
    return NULL;
}

oph_error *enqueue_begin(struct stream_pool *pool, void *stream,
                         struct stream_runner **out_borrowed, oph_runner **out_runner) {
    const struct program *program = pool->like->session->family->program;
    if (program->devices.count != 1)
        return error_new(
            OPH_INVALID_ARGUMENT,
            "a call on a stream needs a session with one device, but this has %" PRId64,
            program->devices.count);
    struct device *device = program->devices.items[0];
    uint64_t capture = 0;
    TRY(device_inspect_stream(device, stream, &capture));
    if (capture && program_changes_state(program))
        return graph_error(program->graph, flight_cannot_capture(
                                               "has an effect, or changes a state or a resource"));
    struct stream_runner *self = claim_fitting(pool, stream, capture);
    if (!self) TRY(create(pool, device, &self));
    self->queue->stream = stream;
    self->capture = capture;
    oph_error *error = take_flight(self, &self->runner->thread.flight);
    if (error) {
        unclaim(self);
        return error;
    }
    self->queue->is_busy = true;
    *out_borrowed = self;
    *out_runner = self->runner;
    return NULL;
}

oph_error *enqueue_end(struct stream_runner *borrowed, oph_error *error) {
    oph_runner *runner = borrowed->runner;
    struct flight *flight = runner->thread.flight;
    if (runner->holds_values) runner_release_values(runner);
    if (!flight->is_captured) {
        oph_error *unmarked =
            device_record_event(borrowed->device, flight->event, borrowed->queue->stream);
        if (unmarked) {
            oph_error_release(queue_drain(borrowed->queue));
            retire(borrowed, flight);
        } else {
            append(borrowed, flight);
        }
        if (error) oph_error_release(unmarked);
        error = error ? error : unmarked;
    }
    runner->thread.flight = NULL;
    unclaim(borrowed);
    return error;
}

void stream_pool_free(struct stream_pool *pool) {
    oph_host *host = pool->like->session->arena.host;
    for (struct stream_runner *self = pool->first, *next; self; self = next) {
        lock_acquire(&host->streams_lock);
        next = self->next_in_pool;
        self->is_orphan = true;
        bool is_ours = try_claim(self);
        lock_release(&host->streams_lock);
        if (!is_ours) continue;
        retire_done(self, true);
        unclaim(self);
    }
}
