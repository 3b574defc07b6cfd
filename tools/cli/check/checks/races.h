/* Reads traces: where two calls might race, and whether they have. */
#ifndef OPHOST_CHECK_RACES_H
#define OPHOST_CHECK_RACES_H

#include "history/history.h"
#include "monitor/tracer.h"

/* An empty one in kept memory; and the step, performed on this thread and recorded in it. */
struct trace new_trace(void);
void perform_traced(struct step *step, struct trace *trace);

enum interest {
    INTEREST_NONE,
    INTEREST_IN_MEMORY,     /* the other call touches it too, under no common lock */
    INTEREST_IN_GAP,        /* the call has let go of a lock, and may count on what it saw */
    INTEREST_IN_LOCK_ORDER, /* the call takes one lock inside another */
};

/* Why the call of `trace` might be held before access `at`, while that of `other` runs. */
enum interest find_interest(const struct trace *trace, int at, const struct trace *other);

/* Counts a meeting of this instruction with that kind of step; false once there have been a few. */
bool is_still_new(const struct access *access, const struct step *other, bool is_same_step,
                  enum interest interest);

bool trace_changes_memory(const struct trace *trace);

struct party {
    const struct step *step;
    const struct trace *trace;
};

enum collision {
    COLLISION_NONE,
    COLLISION_DOUBTFUL /* the accesses may be atomic ones, which look like plain loads and stores */
};

/* The first party is held before `held`, which is `alone` in its trace. Fails the check if the
 * second has meanwhile touched the same memory, and one of them writes it in a way that cannot be
 * atomic. Blocks from `first_serial` on belong to the history, and older ones are static. */
enum collision judge_collision(const struct party parties[2], const struct access *alone,
                               const struct access *held, bool second_is_done,
                               int64_t first_serial);

/* Of a call that uses no atomics, and changes several words of static data with no lock of the
 * plugin's: the first such write. Otherwise NULL. */
const struct access *find_unguarded_static_write(const struct trace *trace, int64_t first_serial);

/* Fails the check if a call does that whenever its inputs are new. It is in memos.c. */
void require_guarded_caches(const struct cast *cast);

/* Fails the check for the last doubtful collision, which has made results differ in that way. */
_Noreturn void fail_for_last_collision(const char *difference);

#endif
