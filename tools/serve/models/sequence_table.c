/* The open sequences of one model. No plugin's code runs under the table's lock. */
#include "sequence_table.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "serve/base/signal_stack.h"

/* A sweep looks at every entry, so sweeps keep this far apart. */
#define SWEEP_NANOSECONDS INT64_C(20000000)

struct sequence {
    const char *name; /* first, so that the address of a name is a key of the tree */
    LIST_ENTRY(sequence) link;
    TAILQ_HEAD(, sequence_ticket) line;
    int64_t expiry;  /* if the line stays empty */
    bool is_expired; /* the next to have the state must close it */
    sequence_state state;
    char name_text[];
};

static int compare_names(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* ---- Entries; these need the lock, but for destroy_entry ---- */

static void remove_entry(sequence_table *table, struct sequence *sequence) {
    tdelete(sequence, &table->tree, compare_names);
    LIST_REMOVE(sequence, link);
}

/* It counts until its memory is free. */
static void destroy_entry(sequence_table *table, struct sequence *sequence) {
    sequence_state_close(&sequence->state);
    free(sequence);
    table->count--;
}

/* Lets go of the lock to destroy the idle entries that have expired. */
static void sweep(sequence_table *table) {
    LIST_HEAD(, sequence) expired = {NULL};
    int64_t now = monotonic_nanoseconds();
    table->sweep_time = INT64_MAX;
    for (struct sequence *each = LIST_FIRST(&table->entries), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (!TAILQ_EMPTY(&each->line)) continue;
        if (each->is_expired || each->expiry <= now) {
            remove_entry(table, each);
            LIST_INSERT_HEAD(&expired, each, link);
        } else if (each->expiry < table->sweep_time) {
            table->sweep_time = each->expiry;
        }
    }
    if (table->sweep_time < now + SWEEP_NANOSECONDS) table->sweep_time = now + SWEEP_NANOSECONDS;
    pthread_mutex_unlock(&table->lock);
    for (struct sequence *each = LIST_FIRST(&expired), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        destroy_entry(table, each);
    }
    pthread_mutex_lock(&table->lock);
}

static void *keep_sweeping(void *context) {
    sequence_table *table = context;
    signal_stack_install();
    pthread_mutex_lock(&table->lock);
    while (!table->is_closing)
        if (monotonic_nanoseconds() < table->sweep_time)
            wait_until(&table->wake_sweeper, &table->lock, table->sweep_time);
        else
            sweep(table);
    pthread_mutex_unlock(&table->lock);
    return NULL;
}

static struct sequence *add_entry(sequence_table *table, const char *name, problem *why) {
    int64_t limit = table->traffic->settings->sequences;
    if (table->count >= limit) {
        problem_set(why, "the model has its limit of %" PRId64 " open sequences", limit);
        return NULL;
    }
    if (!table->has_sweeper)
        table->has_sweeper = pthread_create(&table->sweeper, NULL, keep_sweeping, table) == 0;
    size_t name_bytes = strlen(name) + 1;
    struct sequence *sequence =
        table->has_sweeper ? calloc(1, sizeof *sequence + name_bytes) : NULL;
    if (sequence) sequence->name = memcpy(sequence->name_text, name, name_bytes);
    if (!sequence || !tsearch(sequence, &table->tree, compare_names)) {
        free(sequence);
        problem_set(why, "out of memory");
        return NULL;
    }
    TAILQ_INIT(&sequence->line);
    LIST_INSERT_HEAD(&table->entries, sequence, link);
    table->count++;
    return sequence;
}

/* ---- Requests ---- */

static bool wait_in_line(sequence_table *table, sequence_ticket *ticket, problem *why) {
    if (!traffic_join_queue(table->traffic, why)) return false;
    int64_t allowed = table->traffic->settings->deadline_milliseconds;
    int64_t end = monotonic_nanoseconds() + allowed * 1000000;
    while (TAILQ_FIRST(&ticket->sequence->line) != ticket && monotonic_nanoseconds() < end)
        wait_until(&ticket->wake, &table->lock, end);
    traffic_leave_queue(table->traffic);
    return TAILQ_FIRST(&ticket->sequence->line) == ticket ||
           problem_set(why,
                       "the request waited for its sequence past its deadline of %" PRId64 " ms",
                       allowed);
}

static oph_code get_in_line(sequence_table *table, const char *name, bool may_add,
                            sequence_ticket *ticket, problem *why) {
    struct sequence *const *found = tfind(&name, &table->tree, compare_names);
    if (!found && !may_add) return OPH_NOT_FOUND;
    struct sequence *sequence = ticket->sequence = found ? *found : add_entry(table, name, why);
    if (!sequence) return OPH_UNAVAILABLE;
    bool is_idle = TAILQ_EMPTY(&sequence->line);
    sequence->is_expired |= is_idle && sequence->expiry <= monotonic_nanoseconds();
    TAILQ_INSERT_TAIL(&sequence->line, ticket, link);
    if (is_idle || wait_in_line(table, ticket, why)) return OPH_OK;
    TAILQ_REMOVE(&sequence->line, ticket, link);
    return OPH_UNAVAILABLE;
}

/* For the first in line, with the lock, which it may let go of. */
static void close_if_expired(sequence_table *table, struct sequence *sequence) {
    if (!sequence->is_expired) return;
    sequence->is_expired = false;
    pthread_mutex_unlock(&table->lock);
    sequence_state_close(&sequence->state);
    pthread_mutex_lock(&table->lock);
}

oph_code sequence_table_enter(sequence_table *table, const char *name, bool may_add,
                              sequence_ticket *out_ticket, problem *why) {
    *out_ticket = (sequence_ticket){.wake = PTHREAD_COND_INITIALIZER};
    pthread_mutex_lock(&table->lock);
    oph_code code = get_in_line(table, name, may_add, out_ticket, why);
    if (code == OPH_OK) {
        out_ticket->state = &out_ticket->sequence->state;
        close_if_expired(table, out_ticket->sequence);
    }
    pthread_mutex_unlock(&table->lock);
    pthread_cond_destroy(&out_ticket->wake); /* only one who waits is woken */
    return code;
}

void sequence_table_leave(sequence_table *table, sequence_ticket *ticket) {
    struct sequence *sequence = ticket->sequence;
    pthread_mutex_lock(&table->lock);
    close_if_expired(table, sequence);
    TAILQ_REMOVE(&sequence->line, ticket, link);
    sequence_ticket *next = TAILQ_FIRST(&sequence->line);
    const model_version *version = sequence->state.version;
    if (next) {
        pthread_cond_signal(&next->wake);
    } else if (version) {
        sequence->expiry = monotonic_nanoseconds() + version->config.idle_microseconds * 1000;
        if (sequence->expiry < table->sweep_time) {
            table->sweep_time = sequence->expiry;
            pthread_cond_signal(&table->wake_sweeper);
        }
    } else {
        remove_entry(table, sequence);
        destroy_entry(table, sequence);
    }
    pthread_mutex_unlock(&table->lock);
}

/* ---- The table ---- */

void sequence_table_init(sequence_table *table, model_traffic *traffic) {
    *table = (sequence_table){.traffic = traffic,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .wake_sweeper = PTHREAD_COND_INITIALIZER,
                              .sweep_time = INT64_MAX};
}

void sequence_table_clear(sequence_table *table) {
    pthread_mutex_lock(&table->lock);
    for (struct sequence *each = LIST_FIRST(&table->entries); each; each = LIST_NEXT(each, link))
        each->is_expired = true;
    sweep(table);
    pthread_mutex_unlock(&table->lock);
}

void sequence_table_destroy(sequence_table *table) {
    pthread_mutex_lock(&table->lock);
    table->is_closing = true;
    pthread_cond_signal(&table->wake_sweeper);
    pthread_mutex_unlock(&table->lock);
    if (table->has_sweeper) pthread_join(table->sweeper, NULL);
    sequence_table_clear(table);
    pthread_cond_destroy(&table->wake_sweeper);
    pthread_mutex_destroy(&table->lock);
}
