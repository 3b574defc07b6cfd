/* Probes, and the search for an op's limits. */
#include "probe.h"

#include <stdlib.h>

#include "audit.h"
#include "child.h"
#include "keep.h"
#include "scene.h"

enum {
    THREADS = 4,
    PATIENCE_MILLISECONDS = 500,
    ALLOWANCE_BYTES = 64 << 20,
    MOST_BISECTIONS = 2,
};

struct probing {
    const struct subject *subject;
    const struct example *example;
    unsigned flags;
    struct outcome outcomes[2]; /* by layout */
    enum reply reply;
};

static double deadline;

void probe_set_budget(double milliseconds) {
    deadline = milliseconds ? child_clock() + milliseconds : 0;
}

void expect_large_numbers(bool expected) {
    child_excuse(expected ? "a large number kept it busy, so the rest were not tried" : NULL,
                 PATIENCE_MILLISECONDS);
    heap_set_allowance(expected ? ALLOWANCE_BYTES : 0);
}

static enum reply judge(const struct example *example, oph_error *error) {
    const oph_code code = oph_error_code(error);
    if (!is_refusal(example, error)) return REPLY_ACCEPTED;
    return code == OPH_OUT_OF_MEMORY || code == OPH_LIMIT_EXCEEDED ? REPLY_TOO_COSTLY
                                                                   : REPLY_REFUSED;
}

static enum reply run_on_layout(const struct probing *probing, enum layout layout,
                                struct outcome *outcome) {
    heap_set_layout(layout);
    oph_error *error =
        trial_once(probing->subject, probing->example, (struct trial_options){0}, outcome);
    /* What `describe` says of a new resource is all that can be seen of it. */
    if (op_gives(probing->example->op, NULL)) oph_ledger_release(read_ledger(probing->subject));
    heap_set_layout(LAYOUT_FIRST);
    return judge(probing->example, error);
}

bool depends_on_layout(bool (*matches)(void *context, enum layout layout), void *context) {
    for (const char *turn = "10010111001101000110"; *turn; turn++)
        if (!matches(context, *turn == '0' ? LAYOUT_FIRST : LAYOUT_SECOND)) return false;
    return true;
}

static bool matches_first_run(void *context, enum layout layout) {
    const struct probing *probing = context;
    struct outcome outcome;
    run_on_layout(probing, layout, &outcome);
    const bool matches =
        !outcome_difference(&probing->outcomes[layout], &outcome, LAYOUT_TOLERANCE);
    outcome_clear(&outcome);
    return matches;
}

/* An op with an effect may answer otherwise each time, and so may one with a new resource. */
static void compare_layouts(struct probing *probing) {
    const struct outcome *first = &probing->outcomes[0], *second = &probing->outcomes[1];
    const oph_op_info *op = probing->example->op;
    outcome_require_written(first, second);
    if (!outcome_difference(first, second, LAYOUT_TOLERANCE)) return;
    if (depends_on_layout(matches_first_run, probing))
        outcome_require_same(first, second, LAYOUT_TOLERANCE, "between runs, " UNINITIALISED);
    if (op_is_pure(op) && !op_takes(op, NULL))
        outcome_require_same(first, second, LAYOUT_TOLERANCE, "between runs");
}

static enum reply run_on_feed(const struct subject *subject, const struct feed *feed,
                              struct trial_options options, struct outcome *outcome) {
    struct trial trial;
    outcome->count = 0;
    oph_error *error = trial_open(&trial, subject, feed->example, options);
    if (!error) error = trial_run(&trial, feed, outcome);
    trial_close(&trial);
    return judge(feed->example, error);
}

static void compare_options(const struct probing *probing, struct trial_options options,
                            const char *when) {
    const struct subject *subject = probing->subject;
    const bool has_handles = op_takes(probing->example->op, NULL);
    struct feed feed;
    struct outcome plain = {0}, other = {0};
    if (judge(probing->example, feed_open(&feed, subject, probing->example)) == REPLY_ACCEPTED) {
        if (has_handles) run_on_feed(subject, &feed, (struct trial_options){0}, &plain);
        if (run_on_feed(subject, &feed, options, &other) != REPLY_TOO_COSTLY &&
            op_is_pure(probing->example->op))
            outcome_require_same(has_handles ? &plain : &probing->outcomes[0], &other,
                                 ROUNDING_TOLERANCE, when);
    }
    outcome_clear(&plain);
    outcome_clear(&other);
    feed_close(&feed);
}

static void run_probe(void *context) {
    struct probing *probing = context;
    probing->reply = run_on_layout(probing, LAYOUT_FIRST, &probing->outcomes[0]);
    probing->outcomes[1].count = 0;
    if (probing->reply == REPLY_ACCEPTED) {
        if (run_on_layout(probing, LAYOUT_SECOND, &probing->outcomes[1]) != REPLY_TOO_COSTLY)
            compare_layouts(probing);
        if (probing->flags & PROBE_THREADS)
            compare_options(probing, (struct trial_options){.threads = THREADS},
                            "between threads, in a session that has several");
        const bool prepares =
            probing->flags & PROBE_PREPARED && probing->example->op->flags & OPH_OP_PREPARES;
        for (enum constants which = CONSTANTS_BUT_FIRST; prepares && which <= CONSTANTS_BUT_LAST;
             which++)
            compare_options(probing, (struct trial_options){.constants = which},
                            "when inputs are constants, which `prepare` sees");
    }
    outcome_clear(&probing->outcomes[0]);
    outcome_clear(&probing->outcomes[1]);
}

enum reply probe(const struct subject *subject, const struct example *example, unsigned flags) {
    if (!example || example->obstacle || (deadline && child_clock() > deadline))
        return REPLY_TOO_COSTLY;
    struct probing probing = {subject, example, .flags = flags};
    audit(subject, run_probe, &probing, 1);
    return probing.reply;
}

enum reply probe_and_drop(const struct subject *subject, const struct example *example,
                          unsigned flags, const void *mark) {
    const enum reply reply = probe(subject, example, flags);
    scene_clear();
    keep_rewind(mark);
    return reply;
}

static void bisect(enum reply (*attempt)(void *context, int64_t number), void *context,
                   int64_t accepted, int64_t refused) {
    while (llabs(refused - accepted) > 1) {
        const int64_t middle = accepted + (refused - accepted) / 2;
        const enum reply reply = attempt(context, middle);
        if (reply == REPLY_TOO_COSTLY) return;
        *(reply == REPLY_ACCEPTED ? &accepted : &refused) = middle;
    }
}

void climb(enum reply (*attempt)(void *context, int64_t number), void *context,
           const int64_t *ladder, size_t rung_count) {
    enum reply last = REPLY_REFUSED;
    for (size_t i = 0, bisections = 0; i < rung_count && last != REPLY_TOO_COSTLY; i++) {
        const enum reply reply = attempt(context, ladder[i]);
        if (last == REPLY_ACCEPTED && reply == REPLY_REFUSED && bisections++ < MOST_BISECTIONS)
            bisect(attempt, context, ladder[i - 1], ladder[i]);
        last = reply;
    }
}
