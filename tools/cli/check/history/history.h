/* A history is a random sequence of steps: calls of a family's ops on a few live resources and
 * sessions. It depends on the seed and its number alone. Each step draws from a stream of its own,
 * so that leaving some out changes the others little, and a failing history can be shrunk. */
#ifndef OPHOST_CHECK_HISTORY_H
#define OPHOST_CHECK_HISTORY_H

#include "trial.h"

enum {
    MOST_ROLES = 192,
    POOL_SIZE = 8,
    SESSIONS_PER_ROLE = 2,
    MOST_REMEMBERED = 24,
};

/* ---- cast.c: what there is to choose from ---- */

/* An example from which calls are derived. */
struct role {
    const struct example *example;
    int op; /* its place in the family */
    bool is_variant;
    struct axis axes[MOST_AXES];
    bool is_free[MOST_AXES]; /* the op has accepted another size there */
    int axis_count;
};

struct cast {
    const struct subject *subject;
    struct family family;
    struct role roles[MOST_ROLES];
    int role_count;
    bool has_resources, has_state;
};

/* Of the subject's op; NULL if no call can be made. It names the subject after the resource type,
 * and fails the check if it meets a fault. */
const struct cast *cast_find(const struct subject *subject);

/* ---- Steps ---- */

enum step_kind {
    STEP_CALL,
    STEP_DESCRIBE, /* every live resource */
    STEP_RELEASE,  /* one of them */
    STEP_SESSION,  /* creates and releases one, and then releases an older one */
};

struct step {
    enum step_kind kind;
    const struct cast *cast;
    int role, session;
    struct example *example;
    int slots[MOST_OPERANDS]; /* in the pool, of each input that is a handle; or of the release */
    int target;               /* the slot for a handle that it makes, if none is empty */
    int64_t failing;          /* it is tried with each of so many requests failing in turn */
    bool has_large_numbers, has_threads;
    struct feed feed;
    struct trial *shared; /* the history's session; NULL if it makes its own */
    struct trial own;     /* a runner of its own on that, or its own session */
    struct outcome outcome;
    bool has_failed; /* the request, in its last try */
    bool was_refused;
};

/* How one history differs from the next. Faults hide behind different mixes, so each has its own.
 */
struct profile {
    uint64_t seed;
    int weights[MOST_FAMILY_OPS];
    int64_t largest_size;
    int burst; /* so many steps in a row call one op, which fills a resource or drains it */
    /* In percent */
    int focus; /* on one resource, which then grows large */
    int variants, edges, failures;
    bool has_large_numbers;
    bool has_threads; /* in each op's second session */
};

struct history {
    const struct cast *cast;
    struct profile profile;
    int number;
    struct instance {
        oph_value *handle; /* NULL for an empty slot */
        const char *type;
        const struct example *maker;
    } pool[POOL_SIZE];
    struct trial *sessions[MOST_ROLES][SESSIONS_PER_ROLE]; /* each is opened when it is needed */
    /* Keys and other elements of earlier inputs and outputs, for later steps to use again */
    struct remembered {
        const char *name;
        const oph_tensor *tensor;
    } remembered[MOST_REMEMBERED];
    int remembered_count;
    struct step *steps[MOST_STEPS]; /* NULL for one that has not been taken */
    struct step *last_call;
};

/* ---- choose.c ---- */

int choose_length(const struct cast *cast, int number);

/* A mild history has no failures, edge values, large sizes or parallel loops. */
struct profile choose_profile(const struct cast *cast, int number, bool is_mild);

/* Both give a step that is yet to be prepared. The second has the inputs of `model`, and the
 * resources that are now in its slots, perhaps in reverse; it is NULL if one is not there. */
struct step *choose_step(struct history *history, int index);
struct step *choose_copy(const struct history *history, const struct step *model, bool is_mirrored);

void remember_step(struct history *history, const struct step *step);

/* ---- history.c ---- */

/* It lies in kept memory, as its steps do, and starts a new scene. */
struct history *history_open(const struct cast *cast, int number, bool is_mild);

/* Whether the user, or the search for a shorter history, has left this one or a step out. */
bool history_is_wanted(const struct cast *cast, int number);
bool step_is_wanted(const struct cast *cast, int index);

/* A step is taken in three parts. The second alone runs the plugin's kernels, and may be done on
 * any thread, and again; beside another on the same session only if it `runs_beside`. */
void step_prepare(struct history *history, struct step *step, bool runs_beside, const char *words);
void step_perform(struct step *step);
void step_finish(struct history *history, struct step *step);

/* Chooses a step and prepares it; NULL if it is not wanted. */
struct step *history_begin_step(struct history *history, int index, const char *words);

/* Takes steps [from, to). */
void history_advance(struct history *history, int from, int to);

/* Releases its resources and sessions; and then the outcomes of its steps. */
void history_close(struct history *history);
void history_forget(struct history *history);

/* The first step at which two runs of one history gave other results, or -1. */
int history_find_difference(const struct history *first, const struct history *second);

#endif
