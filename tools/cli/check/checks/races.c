/* The rules by which traces show a race. */
#include "races.h"

#include <stdio.h>

#include "child.h"
#include "keep.h"

enum { MOST_ACCESSES = 400, MOST_PER_REGION = 80 }; /* of a step */
enum { MOST_COUNTED = 2048, TRIES = 3, TRIES_OF_LOCKS = 6 };

/* NOLINTBEGIN(bugprone-macro-parentheses): `name` is declared */
#define FOR_EACH_ACCESS(name, trace)                                                               \
    for (const struct access *name = (trace)->accesses;                                            \
         (name) < (trace)->accesses + (trace)->count; (name)++)
/* NOLINTEND(bugprone-macro-parentheses) */

struct trace new_trace(void) {
    return (struct trace){keep(MOST_ACCESSES * sizeof(struct access)), .capacity = MOST_ACCESSES,
                          .most_per_region = MOST_PER_REGION};
}

void perform_traced(struct step *step, struct trace *trace) {
    if (trace_is_possible()) trace_start(NULL, NULL, false);
    trace_record(trace);
    step_perform(step);
    trace_stop();
}

static bool is_plain_write(const struct access *access) {
    return access->kind == ACCESS_STORE || access->kind == ACCESS_UPDATE;
}

/* An atomic instruction shows that its variable is an atomic one. */
static bool touch_the_same(const struct access *a, const struct access *b) {
    if (a->kind == ACCESS_LOCK || b->kind == ACCESS_LOCK) return false;
    if (a->kind == ACCESS_FREE || b->kind == ACCESS_FREE) return a->block == b->block;
    return a->address == b->address && a->kind != ACCESS_ATOMIC && b->kind != ACCESS_ATOMIC &&
           (is_plain_write(a) || is_plain_write(b));
}

bool trace_changes_memory(const struct trace *trace) {
    FOR_EACH_ACCESS(access, trace)
    if (access->has_changed) return true;
    return false;
}

/* ---- Where to hold a call ---- */

static bool holds_plugins_lock(const struct access *access) {
    for (int i = 0; i < access->locks.count; i++)
        if (access->locks.locks[i].is_plugins) return true;
    return false;
}

static enum interest find_interest_in_lock(const struct trace *trace, int at,
                                           const struct trace *other) {
    const struct access *lock = &trace->accesses[at];
    bool has_locked = false, is_shared = false, frees = false;
    for (int i = 0; i < at; i++) has_locked |= trace->accesses[i].kind == ACCESS_LOCK;
    if (holds_plugins_lock(lock) && other == trace) return INTEREST_IN_LOCK_ORDER;
    FOR_EACH_ACCESS(theirs, other) {
        frees |= theirs->kind == ACCESS_FREE;
        if (theirs->kind != ACCESS_LOCK) continue;
        if (lock_set_has(&lock->locks, theirs->address) &&
            lock_set_has(&theirs->locks, lock->address))
            return INTEREST_IN_LOCK_ORDER;
        is_shared |= theirs->address == lock->address;
    }
    return has_locked && is_shared && !holds_plugins_lock(lock) && (frees || other == trace)
               ? INTEREST_IN_GAP
               : INTEREST_NONE;
}

static bool may_nest_spin_locks(const struct trace *trace, const struct access *atomic) {
    for (const struct access *outer = trace->accesses; outer < atomic; outer++)
        if (outer->kind == ACCESS_ATOMIC && outer->after_exchange &&
            outer->address != atomic->address)
            return true;
    return false;
}

enum interest find_interest(const struct trace *trace, int at, const struct trace *other) {
    const struct access *access = &trace->accesses[at];
    if (access->kind == ACCESS_LOCK) return find_interest_in_lock(trace, at, other);
    if (access->kind == ACCESS_ATOMIC)
        return other == trace && may_nest_spin_locks(trace, access) ? INTEREST_IN_LOCK_ORDER
                                                                    : INTEREST_NONE;
    /* Of a loop's accesses, the first and the last will do. */
    bool has_earlier = false, has_later = false;
    FOR_EACH_ACCESS(same, trace)
    if (same != access && same->instruction == access->instruction && same->block == access->block)
        *(same < access ? &has_earlier : &has_later) = true;
    if (has_earlier && has_later) return INTEREST_NONE;
    FOR_EACH_ACCESS(theirs, other)
    if (touch_the_same(access, theirs) && (access->has_changed || theirs->has_changed) &&
        !lock_sets_exclude(&access->locks, &theirs->locks) &&
        !(access->after_exchange && theirs->after_exchange)) /* as under one spin lock */
        return INTEREST_IN_MEMORY;
    return INTEREST_NONE;
}

bool is_still_new(const struct access *access, const struct step *other, bool is_same_step,
                  enum interest interest) {
    static struct counted {
        const void *instruction, *op;
        int count;
    } counted[MOST_COUNTED];
    const void *op = is_same_step ? (void *)counted : other->example ? other->example->op : NULL;
    struct counted *entry = counted;
    while (entry < counted + MOST_COUNTED - 1 && entry->count &&
           (entry->instruction != access->instruction || entry->op != op))
        entry++;
    *entry = (struct counted){access->instruction, op, entry->count + 1};
    return entry->count <= (interest == INTEREST_IN_MEMORY ? TRIES : TRIES_OF_LOCKS);
}

/* ---- What a collision shows ---- */

static bool has_atomics(const struct trace *trace) {
    FOR_EACH_ACCESS(access, trace)
    if (access->kind == ACCESS_ATOMIC) return true;
    return false;
}

/* A relaxed atomic store is the same instruction as a plain one, but is used for a flag or a figure
 * that stands alone: it neither fills a buffer nor goes with a load of the same word. */
static bool cannot_be_atomic(const struct trace *trace, const struct access *write,
                             const struct access *other) {
    if (!is_plain_write(write) || write->after_exchange) return false;
    if (write->kind == ACCESS_UPDATE || owner_of(write->instruction) == OWNER_RUNTIME) return true;
    /* What is published under a lock may be meant to be read without it. */
    if (!write->has_changed || (lock_set_guards(&write->locks) && !is_plain_write(other)))
        return false;
    FOR_EACH_ACCESS(access, trace) {
        if (access->kind == ACCESS_READ && access->address == write->address) return true;
        if (is_plain_write(access) && access->has_changed && access->block == write->block &&
            access->address != write->address && !access->after_exchange &&
            lock_set_guards(&access->locks) == lock_set_guards(&write->locks))
            return true;
    }
    return false;
}

static bool is_unguarded_static_write(const struct access *access, int64_t first_serial) {
    return is_plain_write(access) && access->has_changed && !holds_plugins_lock(access) &&
           (!access->block || access->block->serial < first_serial);
}

const struct access *find_unguarded_static_write(const struct trace *trace, int64_t first_serial) {
    const struct access *first = NULL;
    FOR_EACH_ACCESS(access, trace) {
        if (access->after_exchange) break;
        if (!is_unguarded_static_write(access, first_serial)) continue;
        if (!first) first = access;
        if (access->kind == ACCESS_UPDATE || access->address != first->address)
            return has_atomics(trace) ? NULL : first;
    }
    return NULL;
}

static const char *name_party(const struct party *party) {
    return party->step->example ? party->step->example->op->name : "describe";
}

static bool takes_thread_safe_type(const struct step *step) {
    for (int i = 0; step->example && i < step->example->input_count; i++) {
        const char *name = step->example->inputs[i].argument->resource_type;
        if (name && subject_find_type(step->cast->subject, name)->flags & OPH_RESOURCE_THREAD_SAFE)
            return true;
    }
    return false;
}

static const char *find_cause(const struct step *writer, const struct block *block,
                              int64_t first_serial) {
    const uint64_t flags = writer->example ? writer->example->op->flags : 0;
    if (!block || block->serial < first_serial || block->kind == BLOCK_STATIC)
        return "all threads share that static data, so it needs a lock or one copy for each call";
    if (takes_thread_safe_type(writer))
        return "the type has OPH_RESOURCE_THREAD_SAFE, so the plugin must lock for itself";
    if (flags & OPH_OP_THREAD_SAFE && flags & OPH_OP_HAS_STATE)
        return "the op has OPH_OP_THREAD_SAFE, so the plugin must lock its state for itself";
    if (!writer->example || op_takes(writer->example->op, NULL))
        return "it changes a resource that it does not take as `mut`";
    return "the host's lock is on one node alone";
}

static struct {
    char words[400];
    const char *cause;
    struct stack held, other;
    const struct stack *allocated;
} last;

static void note_collision(const struct party parties[2], const struct access *held,
                           const struct access *theirs, int64_t first_serial) {
    const bool first_writes = is_plain_write(held);
    const bool both_write = first_writes && is_plain_write(theirs);
    (void)snprintf(last.words, sizeof last.words, "%s writes %s while %s %s it on another thread",
                   name_party(&parties[!first_writes]),
                   held->block ? block_kind_text(held->block->kind) : "a static variable or buffer",
                   name_party(&parties[first_writes]), both_write ? "writes" : "reads");
    last.cause = find_cause(parties[!first_writes].step, held->block, first_serial);
    stack_capture(&last.held);
    last.other = (struct stack){owner_of(theirs->instruction) == OWNER_PLUGIN,
                                .frames = {(const char *)theirs->instruction}};
    last.allocated = held->block ? held->block->allocated : NULL;
}

void fail_for_last_collision(const char *difference) {
    child_preface(NULL);
    child_cite("one call was held", &last.held);
    child_cite("the other went on", &last.other);
    child_cite("allocated", last.allocated);
    child_advise(last.cause);
    child_fail("data race: %s%s%s", last.words, difference ? ", and results differ: " : "",
               difference ? difference : "");
}

enum collision judge_collision(const struct party parties[2], const struct access *alone,
                               const struct access *held, bool second_is_done,
                               int64_t first_serial) {
    /* A thread that spins on a lock of the plugin's own making does touch that. */
    if (!second_is_done && (has_atomics(parties[0].trace) || has_atomics(parties[1].trace)))
        return COLLISION_NONE;
    enum collision collision = COLLISION_NONE;
    FOR_EACH_ACCESS(theirs, parties[1].trace) {
        /* The held call will find out for itself that a block has gone. */
        if (held->kind == ACCESS_FREE || theirs->kind == ACCESS_FREE ||
            !touch_the_same(held, theirs))
            continue;
        note_collision(parties, held, theirs, first_serial);
        if (cannot_be_atomic(parties[0].trace, alone, theirs) ||
            cannot_be_atomic(parties[1].trace, theirs, held))
            fail_for_last_collision(NULL);
        if (second_is_done && !held->after_exchange && !theirs->after_exchange)
            collision = COLLISION_DOUBTFUL;
    }
    return collision;
}
